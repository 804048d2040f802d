package sandbox

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// A Fleet is several sandboxes.
type Fleet struct {
	Clusters []*Cluster
	// Kubeconfig has a context per cluster, named after it, for StaggerUser. The first is the current one.
	Kubeconfig string
}

// StartFleet starts a sandbox for each name, all at once.
func StartFleet(ctx context.Context, options Options, names ...string) (*Fleet, error) {
	if len(names) == 0 {
		return nil, errors.New("a fleet needs at least one cluster")
	}
	fleet := &Fleet{Clusters: make([]*Cluster, len(names))}
	group, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		named := options
		named.Name = name
		group.Go(func() (err error) {
			fleet.Clusters[i], err = Start(ctx, named)
			return err
		})
	}
	err := group.Wait()
	if err == nil {
		fleet.Kubeconfig = fleet.Clusters[0].path("fleet.kubeconfig")
		err = MergeKubeconfigs(fleet.Kubeconfig, fleet.Clusters...)
	}
	if err != nil {
		fleet.Stop()
		return nil, err
	}
	return fleet, nil
}

// Stop stops every cluster.
func (f *Fleet) Stop() {
	for _, cluster := range f.Clusters {
		if cluster != nil {
			cluster.Stop()
		}
	}
}

// MergeKubeconfigs writes a kubeconfig with a context per cluster, for StaggerUser. The first is the current one.
func MergeKubeconfigs(path string, clusters ...*Cluster) error {
	config := api.NewConfig()
	for _, c := range clusters {
		if config.Contexts[c.Name] != nil {
			return fmt.Errorf("two sandboxes are named %q: set Options.Name", c.Name)
		}
		c.addContext(config, &api.AuthInfo{Token: c.token})
	}
	return clientcmd.WriteToFile(*config, path)
}
