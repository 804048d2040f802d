// Package clusterapi is the provider for Cluster API's MachineDeployments under the strategy OnDelete.
package clusterapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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

// state is a MachineDeployment with what it owns.
type state struct {
	management *kube.Cluster
	api        schema.GroupVersion
	deployment machineDeployment
	sets       []machineSet
	machines   []machine
}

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
	s, err := p.read(ctx, scope)
	if err != nil {
		return nil, err
	}
	group := s.group(scope)
	if scope.Request.Goal.Undo {
		err = s.awaitRevert(ctx, scope, &group)
	}
	return []pool.Group{group}, err
}

// Replace implements pool.Provider. Deleting a Machine twice does no more than deleting it once.
func (p *Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	s, err := p.read(ctx, scope)
	for _, m := range s.machines {
		if m.Metadata.Name == order.Member {
			machines := s.management.Dynamic.Resource(s.api.WithResource("machines")).Namespace(m.Metadata.Namespace)
			return pool.Delete(ctx, machines, order.Member, m.Metadata.UID)
		}
	}
	return err
}

// management needs no pin of its own: the baseline holds the MachineDeployment's UID.
func (p *Provider) management(ctx context.Context, scope pool.Scope) (*kube.Cluster, error) {
	if name := scope.Pool.ClusterAPI.ManagementCluster; name != "" && name != scope.Request.Cluster.Name {
		return p.fleet.Connect(ctx, rollout.Cluster{Name: name})
	}
	return scope.Cluster, nil
}

func (p *Provider) read(ctx context.Context, scope pool.Scope) (s state, err error) {
	if s.management, err = p.management(ctx, scope); err != nil {
		return state{}, err
	}
	mapping, err := s.management.Resolve(schema.GroupKind{Group: apiGroup, Kind: "MachineDeployment"}, "v1beta2", "v1beta1")
	if err != nil {
		return state{}, err
	}
	s.api = mapping.Resource.GroupVersion()
	namespace, name, _ := strings.Cut(scope.Pool.ClusterAPI.MachineDeployment, "/")
	object, err := s.management.Custom(mapping.Resource, namespace).Get(ctx, name)
	if err != nil {
		return state{}, err
	}
	if object == nil {
		return state{}, rollout.Fail("", "there is no MachineDeployment %s/%s in cluster %s", namespace, name, s.management.Settings.Name)
	}
	if s.deployment, err = pool.Decode[machineDeployment](object); err != nil {
		return state{}, err
	}
	owned := labels.Set{deploymentLabel: name}
	if s.sets, err = pool.Select[machineSet](ctx, s.management.Custom(s.api.WithResource("machinesets"), namespace), owned); err != nil {
		return state{}, err
	}
	s.machines, err = pool.Select[machine](ctx, s.management.Custom(s.api.WithResource("machines"), namespace), owned)
	return s, err
}

func (s state) group(scope pool.Scope) pool.Group {
	d := s.deployment
	group := pool.Group{
		ID: "machinedeployment/" + scope.Pool.ClusterAPI.MachineDeployment, UID: string(d.Metadata.UID),
		Version: d.Spec.Template.String(), Refusal: d.refusal(s.api.Version), Missing: d.Spec.Replicas,
		NoSurge: "under OnDelete, Cluster API creates a machine only once the old one is gone",
	}
	if d.Status.ObservedGeneration < d.Metadata.Generation {
		group.MayResend = "Cluster API to see the change to " + group.ID
	}
	var earlier, zones []string
	for _, m := range s.machines {
		var set *machineSet
		if i := slices.IndexFunc(s.sets, func(set machineSet) bool { return set.Metadata.Name == m.setName() }); i >= 0 {
			set = &s.sets[i]
		}
		member := m.member(d, set, scope.Nodes)
		// A failure domain need not be spelled like a zone, so the zone is learnt from the nodes.
		if member.Node != nil {
			zones = append(zones, member.Node.Labels[plan.DefaultZoneLabel])
		}
		if !member.Leaving {
			group.Missing = max(0, group.Missing-1)
		}
		if member.Outdated && set != nil {
			earlier = append(earlier, set.Spec.Template.String())
		}
		group.Members = append(group.Members, member)
	}
	if zones = distinct(zones); len(zones) == 1 && d.Spec.Template.Spec.FailureDomain != "" {
		group.Zone = zones[0]
	}
	for _, set := range s.sets {
		group.Trouble = cmp.Or(group.Trouble, set.trouble())
	}
	group.Earlier = rollout.Pack(distinct(earlier))
	return group
}

// awaitRevert leaves the template to whoever changed it, which may be a topology controller or a GitOps tool.
func (s state) awaitRevert(ctx context.Context, scope pool.Scope, group *pool.Group) error {
	baseline, err := scope.Baseline(ctx, group.ID)
	if baseline == nil {
		return err
	}
	earlier, err := rollout.Unpack[[]string](baseline.Earlier)
	switch {
	case len(earlier) > 1:
		group.Irreversible = "its machines were at several versions before the rollout: " + strings.Join(earlier, "; ")
	case len(earlier) == 1 && earlier[0] != group.Version:
		group.Revert = fmt.Sprintf("somebody to put the template of %s back to %s", group.ID, earlier[0])
	}
	return err
}

func (s machineSet) trouble() string {
	if scaling := s.Status.all().Find("ScalingUp"); scaling.Status == "True" {
		return scaling.Message
	}
	return s.Status.all().Trouble("MachinesCreated")
}

func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }
