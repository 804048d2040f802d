package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file finds the cluster that --context means: in the command's own settings, and in those of a worker.

// maxContextsNamed bounds the contexts that an error lists.
const maxContextsNamed = 20

// ofContext names the cluster that a kubeconfig context leads to. If the settings list clusters, it must be one of those.
func (f *Fleet) ofContext(context string) (string, error) {
	file, err := f.kubeconfig.load()
	if err != nil {
		return "", err
	}
	if file.Contexts[context] == nil {
		known := rollout.Enumerate(slices.Sorted(maps.Keys(file.Contexts)), maxContextsNamed)
		return "", fmt.Errorf("--context: the kubeconfig has no context %q; it has %s", context, cmp.Or(known, "none"))
	}
	entries, err := f.entries()
	if err != nil {
		return "", err
	}
	if name, found := withContext(entries, context); found {
		return name, nil
	}
	return "", fmt.Errorf("--context: no cluster in the settings has the context %q; they have %s", context, contextsOf(entries))
}

// Destination returns the cluster that a command has picked with --context, pinned to the identity that the command saw.
// A worker's kubeconfig may have another cluster under that context's name, which the pin then refuses.
func (f *Fleet) Destination(destination plan.Destination) (rollout.Cluster, error) {
	entries, err := f.entries()
	if err != nil {
		return rollout.Cluster{}, err
	}
	name, found := withContext(entries, destination.Context)
	// A worker with one cluster, such as its pod's own, need not call it what the command does. The pin shows whether it is.
	if !found && len(entries) == 1 && destination.Identity != "" {
		name, found = entries[0].Name, true
	}
	if !found {
		return rollout.Cluster{}, fmt.Errorf("--context: the worker has no cluster with the context %q; it has %s; "+
			"leave the flag out, and name one of those in the plan's steps", destination.Context, cmp.Or(names(entries), "none"))
	}
	return rollout.Cluster{Name: name, Identity: destination.Identity}, nil
}

func withContext(entries []config.Cluster, context string) (name string, found bool) {
	for _, entry := range entries {
		if !entry.InCluster && contextOf(entry) == context {
			return entry.Name, true
		}
	}
	return "", false
}

func contextsOf(entries []config.Cluster) string {
	var contexts []string
	for _, entry := range entries {
		if !entry.InCluster {
			contexts = append(contexts, contextOf(entry))
		}
	}
	return cmp.Or(rollout.Enumerate(contexts, maxContextsNamed), "none")
}
