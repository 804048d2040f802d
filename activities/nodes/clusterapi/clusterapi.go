// Package clusterapi is the provider for Cluster API's MachineDeployments under the strategy OnDelete.
//
// Begin with Provider.Read, and then state.judge. A node is replaced by deleting its Machine, and the newest MachineSet
// makes another. Stagger never writes the template, so a rollback waits for somebody to put that back.
package clusterapi

import (
	"context"
	"strings"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Provider implements pool.Provider.
type Provider struct{ fleet *kube.Fleet }

// New returns the provider.
func New(fleet *kube.Fleet) *Provider { return &Provider{fleet} }

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.ClusterAPI != nil }

// Check implements pool.Provider. The right to read the control plane is left to Read, which learns its kind.
func (p *Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	management, err := p.management(ctx, scope)
	if err != nil {
		return nil, err
	}
	namespace, _, _ := strings.Cut(scope.Pool.ClusterAPI.MachineDeployment, "/")
	need := func(verbs, resource string) kube.Need {
		return kube.Need{Verbs: verbs, Resource: resource + "." + apiGroup, Namespace: namespace}
	}
	needs := []kube.Need{
		need("list watch", "clusters"), need("list watch", "machinedeployments"), need("list watch", "machinesets"),
		need("list watch delete", "machines"),
	}
	if !scope.Pool.ClusterAPI.IgnoreDrainRules {
		needs = append(needs, need("list watch", "machinedrainrules"))
	}
	return management.Missing(ctx, needs...)
}

// Read implements pool.Provider.
func (p *Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	management, err := p.management(ctx, scope)
	if err != nil {
		return nil, err
	}
	found, err := read(ctx, management, scope.Pool.ClusterAPI.MachineDeployment)
	if err != nil {
		return nil, err
	}
	found.cluster, found.controlPlane, err = readCluster(ctx, management, found)
	if err != nil {
		return nil, err
	}
	baseline, err := scope.Baseline(ctx, found.id())
	if err != nil {
		return nil, err
	}
	group, due, err := found.judge(goalOf(scope, baseline), scope.Nodes)
	if err == nil && group.Refusal == "" {
		group.Refusal, err = drainRefusal(ctx, management, scope, found, due)
	}
	return []pool.Group{group}, err
}

// Replace implements pool.Provider. Deleting a Machine twice does no more than deleting it once.
func (p *Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	management, err := p.management(ctx, scope)
	if err != nil {
		return err
	}
	found, err := read(ctx, management, scope.Pool.ClusterAPI.MachineDeployment)
	for _, m := range found.machines {
		if m.Metadata.Name == order.Member {
			machines := management.Dynamic.Resource(found.api.WithResource("machines")).Namespace(m.Metadata.Namespace)
			return pool.Delete(ctx, machines, order.Member, m.Metadata.UID)
		}
	}
	return err
}

// management returns the cluster that has the MachineDeployment. Its identity needs no pin of its own, since the
// baseline has the MachineDeployment's UID.
func (p *Provider) management(ctx context.Context, scope pool.Scope) (*kube.Cluster, error) {
	if name := scope.Pool.ClusterAPI.ManagementCluster; name != "" && name != scope.Request.Cluster.Name {
		return p.fleet.Connect(ctx, rollout.Cluster{Name: name})
	}
	return scope.Cluster, nil
}
