package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// ownCluster names the cluster of the worker's own pod, when neither the settings nor a kubeconfig list any.
const ownCluster = "in-cluster"

// Fleet is the clusters that one process can reach. It is safe for concurrent use.
type Fleet struct {
	settings   config.Settings
	kubeconfig *kubeconfig
	connecting singleflight.Group

	mu       sync.Mutex
	clusters map[string]*Cluster
	closed   bool
}

// NewFleet returns the fleet of the settings. It reads no file and makes no request yet.
func NewFleet(settings config.Settings) *Fleet {
	return &Fleet{settings: settings, kubeconfig: newKubeconfig(settings.Kubeconfig), clusters: map[string]*Cluster{}}
}

// Close stops every cache, and gives Events that are on their way a moment to arrive.
func (f *Fleet) Close() {
	f.mu.Lock()
	clusters := f.clusters
	f.clusters, f.closed = nil, true
	f.mu.Unlock()
	var closing sync.WaitGroup
	for _, cluster := range clusters {
		closing.Go(cluster.close)
	}
	closing.Wait()
}

// List returns the clusters of the settings, or else one for each kubeconfig context. It needs no credentials.
func (f *Fleet) List() ([]rollout.Cluster, error) {
	entries, err := f.entries()
	var clusters []rollout.Cluster
	for _, entry := range entries {
		clusters = append(clusters, rollout.Cluster{Name: entry.Name, Labels: entry.Labels, TaskQueue: entry.TaskQueue})
	}
	return clusters, err
}

// Default names the cluster of a plan with no steps: the only one, else the current context, else the pod's own.
func (f *Fleet) Default() (string, error) {
	entries, err := f.entries()
	switch {
	case err != nil:
		return "", err
	case len(entries) == 0:
		return "", errors.New("no cluster is known: set KUBECONFIG, or list clusters in the settings")
	case len(entries) == 1:
		return entries[0].Name, nil
	}
	file, err := f.kubeconfig.load()
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if !entry.InCluster && contextOf(entry) == file.CurrentContext {
			return entry.Name, nil
		}
	}
	for _, entry := range entries {
		if entry.InCluster {
			return entry.Name, nil
		}
	}
	return "", fmt.Errorf("none of the clusters %s is the kubeconfig's current context: name one, or switch to one", names(entries))
}

// Connect returns the cluster of that name, if it is the one that was pinned. Once connected it makes no request until
// the cluster's part of the kubeconfig changes or the connection fails, so call it for each survey and keep no Cluster.
func (f *Fleet) Connect(ctx context.Context, pinned rollout.Cluster) (*Cluster, error) {
	entry, access, err := f.find(pinned.Name)
	if err != nil {
		// A kubeconfig lacks the context for a moment while a login tool rewrites it. That must not halt a rollout.
		if pinned.Identity != "" {
			return nil, fmt.Errorf("cluster %s: %w", pinned.Name, err)
		}
		return nil, rollout.Fail("cluster/"+pinned.Name, "%v", err)
	}
	cluster := f.connected(entry.Name, access)
	if cluster == nil || cluster.transport.doubted() {
		// The attempt is shared, so it must outlive the caller that began it.
		attempt := f.connecting.DoChan(entry.Name, func() (any, error) { return f.connect(context.WithoutCancel(ctx), entry, access) })
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("connect to cluster %s: %w", entry.Name, ctx.Err())
		case result := <-attempt:
			if result.Err != nil {
				return nil, result.Err
			}
			cluster = result.Val.(*Cluster)
		}
	}
	if pinned.Identity != "" && pinned.Identity != cluster.identity {
		return nil, rollout.Fail("cluster/"+pinned.Name,
			"%s is not the cluster in which this rollout began (kube-system has the UID %s, not %s): point the kubeconfig back at it, then resume",
			cluster.transport.address, cluster.identity, pinned.Identity)
	}
	return cluster, nil
}

func (f *Fleet) connected(name string, access access) *Cluster {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cluster := f.clusters[name]; cluster != nil && reflect.DeepEqual(cluster.access, access) {
		return cluster
	}
	return nil
}

func (f *Fleet) connect(ctx context.Context, entry config.Cluster, access access) (*Cluster, error) {
	if known := f.connected(entry.Name, access); known != nil {
		if err := known.verify(ctx); !errors.Is(err, errOtherCluster) {
			return known, err
		}
	}
	cluster, err := newCluster(ctx, entry, access, f.settings)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		go cluster.close()
		return nil, fmt.Errorf("cluster %s: %w", entry.Name, errClosed)
	}
	if old := f.clusters[entry.Name]; old != nil {
		go old.close()
	}
	f.clusters[entry.Name] = cluster
	return cluster, nil
}

func (f *Fleet) find(name string) (config.Cluster, access, error) {
	entries, err := f.entries()
	if err != nil {
		return config.Cluster{}, access{}, err
	}
	for _, entry := range entries {
		if entry.Name == name {
			access, err := f.kubeconfig.access(entry)
			return entry, access, err
		}
	}
	return config.Cluster{}, access{}, fmt.Errorf("the settings and the kubeconfig name no such cluster (known: %s)", cmp.Or(names(entries), "none"))
}

func (f *Fleet) entries() ([]config.Cluster, error) {
	if len(f.settings.Clusters) > 0 {
		return f.settings.Clusters, nil
	}
	file, err := f.kubeconfig.load()
	if err != nil {
		return nil, err
	}
	var entries []config.Cluster
	for _, name := range slices.Sorted(maps.Keys(file.Contexts)) {
		entries = append(entries, config.Cluster{Name: name})
	}
	if len(entries) == 0 && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		entries = append(entries, config.Cluster{Name: ownCluster, InCluster: true})
	}
	return entries, nil
}

func contextOf(entry config.Cluster) string { return cmp.Or(entry.Context, entry.Name) }

func names(entries []config.Cluster) string {
	var all []string
	for _, entry := range entries {
		all = append(all, entry.Name)
	}
	return rollout.Enumerate(all, 10)
}
