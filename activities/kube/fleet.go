package kube

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"golang.org/x/sync/singleflight"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// Fleet is the clusters that one process can reach. It is safe for concurrent use, and a slow cluster delays no other:
// mu is never kept during a request, and each cluster is connected to on its own.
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
		closing.Add(1)
		inBackground(func() {
			defer closing.Done()
			cluster.close()
		})
	}
	closing.Wait()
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
		if cluster, err = f.awaitConnection(ctx, entry, access); err != nil {
			return nil, err
		}
	}
	if pinned.Identity != "" && pinned.Identity != cluster.identity {
		return nil, rollout.Fail("cluster/"+pinned.Name,
			"%s is not the cluster in which this rollout began (kube-system has the UID %s, not %s): "+
				"point the kubeconfig back at it, then resume",
			cluster.transport.address, cluster.identity, pinned.Identity)
	}
	return cluster, nil
}

// awaitConnection joins the attempt to connect to a cluster, which it begins if there is none.
func (f *Fleet) awaitConnection(ctx context.Context, entry config.Cluster, access access) (*Cluster, error) {
	attempt := f.connecting.DoChan(entry.Name, func() (_ any, err error) {
		// singleflight would end the process for a panic.
		defer contain.Panic(&err)
		// The attempt is shared, so it must outlive the caller that began it.
		return f.connect(context.WithoutCancel(ctx), entry, access)
	})
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("connect to cluster %s: %w", entry.Name, ctx.Err())
	case result := <-attempt:
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Val.(*Cluster), nil
	}
}

// connected returns the connection to a cluster, or nil if there is none with this access.
func (f *Fleet) connected(name string, access access) *Cluster {
	f.mu.Lock()
	defer f.mu.Unlock()
	if cluster := f.clusters[name]; cluster != nil && reflect.DeepEqual(cluster.access, access) {
		return cluster
	}
	return nil
}

// connect verifies the connection to a cluster, or makes a new one if there is none or another cluster answers.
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
		inBackground(cluster.close)
		return nil, fmt.Errorf("cluster %s: %w", entry.Name, errClosed)
	}
	if old := f.clusters[entry.Name]; old != nil {
		inBackground(old.close)
	}
	f.clusters[entry.Name] = cluster
	return cluster, nil
}
