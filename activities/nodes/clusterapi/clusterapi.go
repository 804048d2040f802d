// Package clusterapi is the provider for Cluster API's MachineDeployments under the strategy OnDelete.
//
// Begin with Provider.Read, and then state.group. A node is replaced by deleting its Machine, and the newest MachineSet
// makes another. Stagger never writes the template, so a rollback waits for somebody to put that back.
package clusterapi

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

// Check implements pool.Provider.
func (p *Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	management, err := p.management(ctx, scope)
	if err != nil {
		return nil, err
	}
	namespace, _, _ := strings.Cut(scope.Pool.ClusterAPI.MachineDeployment, "/")
	return management.Missing(ctx,
		kube.Need{Verbs: "list watch", Resource: "machinedeployments." + apiGroup, Namespace: namespace},
		kube.Need{Verbs: "list watch", Resource: "machinesets." + apiGroup, Namespace: namespace},
		kube.Need{Verbs: "list watch delete", Resource: "machines." + apiGroup, Namespace: namespace})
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
	group := found.group(scope.Nodes)
	if !scope.Request.Goal.Undo {
		return []pool.Group{group}, nil
	}
	baseline, err := scope.Baseline(ctx, group.ID)
	if baseline != nil {
		err = judgeRollback(&group, baseline)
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

// read takes a MachineDeployment, named as namespace/name, and what it owns from the caches.
func read(ctx context.Context, management *kube.Cluster, key string) (state, error) {
	mapping, err := management.Resolve(schema.GroupKind{Group: apiGroup, Kind: "MachineDeployment"}, "v1beta2", "v1beta1")
	if err != nil {
		return state{}, err
	}
	namespace, name, _ := strings.Cut(key, "/")
	object, err := management.Custom(mapping.Resource, namespace).Get(ctx, name)
	if err != nil {
		return state{}, err
	}
	if object == nil {
		return state{}, rollout.Fail("", "there is no MachineDeployment %s/%s in cluster %s", namespace, name, management.Settings.Name)
	}
	found := state{key: key, api: mapping.Resource.GroupVersion()}
	found.deployment, err = pool.Decode[machineDeployment](object)
	if err != nil {
		return state{}, err
	}
	owned := labels.Set{deploymentLabel: name}
	found.sets, err = pool.Select[machineSet](ctx, management.Custom(found.api.WithResource("machinesets"), namespace), owned)
	if err != nil {
		return state{}, err
	}
	found.machines, err = pool.Select[machine](ctx, management.Custom(found.api.WithResource("machines"), namespace), owned)
	return found, err
}
