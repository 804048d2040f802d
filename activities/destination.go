package activities

import (
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file has a rollout go to the cluster that its command has picked with --context, whatever the worker's default is.

// defaultCluster returns the destination, if there is one, and else this worker's default cluster. Only a destination is pinned.
func (a *Activities) defaultCluster(destination *plan.Destination) (rollout.Cluster, error) {
	if destination != nil {
		return a.Fleet.Destination(*destination)
	}
	name, err := a.Fleet.Default()
	return rollout.Cluster{Name: name}, err
}

// keepTo pins a plan's one cluster to the destination. It returns a problem if the plan's steps lead anywhere else.
func keepTo(destination rollout.Cluster, itineraries []rollout.Itinerary) (problems []string) {
	const maxNamed = 5
	var others []string
	for i := range itineraries {
		cluster := &itineraries[i].Cluster
		if cluster.Name == destination.Name {
			cluster.Identity = destination.Identity
		} else {
			others = append(others, cluster.Name)
		}
	}
	if len(others) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("--context picks cluster %s, but the plan's steps also reach %s; leave the flag out, or change the steps",
		destination.Name, rollout.Enumerate(others, maxNamed))}
}

// strayed says so if this worker reaches another cluster than the command did, or returns "". It only words that better:
// a cluster that it can't reach is left to the preflight, which compares the identities again.
func (a *Activities) strayed(ctx context.Context, pinned rollout.Cluster) string {
	const patience = 10 * time.Second
	if pinned.Identity == "" || pinned.TaskQueue != "" {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cluster, err := a.Fleet.Connect(ctx, rollout.Cluster{Name: pinned.Name})
	if err != nil || cluster.Identity() == pinned.Identity {
		return ""
	}
	return fmt.Sprintf("--context leads the command to another cluster than the worker's cluster %s (kube-system has the UID %s, not %s); "+
		"use a worker that reaches that cluster, or another context", pinned.Name, pinned.Identity, cluster.Identity())
}
