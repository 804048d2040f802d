// Package inplace is the provider for nodes that stay, and get a node action from the settings.
//
// Begin with Provider.Read. An action is a command on the worker (command.go) or a Job on the node (job.go), and is
// started at most once for a node. member.go says how a node shows that it has had its action.
package inplace

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
	"stagger.dev/stagger/rollout"
)

// Provider implements pool.Provider.
type Provider struct{ actions []config.NodeAction }

var _ pool.Cleaner = (*Provider)(nil)

// New returns the provider for the settings' node actions.
func New(actions []config.NodeAction) *Provider { return &Provider{actions} }

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.InPlace != nil }

// Check implements pool.Provider.
func (p *Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	action, nodes, err := p.resolve(scope)
	switch {
	case err != nil:
		return nil, err
	case len(nodes) == 0:
		return []string{fmt.Sprintf("pool %s: the selector %q matches no node", scope.Pool.Name, scope.Pool.InPlace.Selector)}, nil
	case action.Job != nil:
		return checkJob(ctx, scope, action, nodes[0])
	}
	if _, err := exec.LookPath(action.Command[0]); err != nil {
		return []string{fmt.Sprintf("node action %s can't run on the worker: %v", action.Name, err)}, nil
	}
	output, err := outputFile(action)
	if err != nil {
		return nil, err
	}
	return nil, output.Close()
}

// Read implements pool.Provider.
func (p *Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	action, nodes, err := p.resolve(scope)
	if err != nil {
		return nil, err
	}
	group := pool.Group{
		ID:           "nodes/" + scope.Pool.InPlace.Selector,
		Mode:         pool.InPlace,
		Version:      action.Name,
		WhyNoSurge:   "its nodes are changed in place",
		Irreversible: "the node action " + action.Name + " can't be undone",
	}
	baseline, err := scope.Baseline(ctx, group.ID)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		member := memberOf(node, action.DoneWhen, baseline)
		if action.Job == nil {
			noteCommand(&member, action)
		} else if err := readJob(ctx, scope, &member, action); err != nil {
			return nil, err
		}
		group.Members = append(group.Members, member)
	}
	return []pool.Group{group}, nil
}

// Replace implements pool.Provider.
func (p *Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	action, nodes, err := p.resolve(scope)
	for _, node := range nodes {
		if memberID(node, action.DoneWhen) != order.Member {
			continue
		}
		if action.Job != nil {
			return createJob(ctx, scope, action, node, metav1.CreateOptions{})
		}
		return runCommand(ctx, scope, action, node)
	}
	return err
}

// Cleanup implements pool.Cleaner.
func (p *Provider) Cleanup(ctx context.Context, scope pool.Scope) ([]string, error) {
	action, _, err := p.resolve(scope)
	if err != nil || action.Job == nil {
		return nil, err
	}
	return deleteJobs(ctx, scope, action)
}

// resolve returns the pool's node action and its nodes.
func (p *Provider) resolve(scope pool.Scope) (config.NodeAction, []*corev1.Node, error) {
	var names []string
	for _, action := range p.actions {
		names = append(names, action.Name)
	}
	wanted := scope.Pool.InPlace
	i := slices.Index(names, wanted.Action)
	if i < 0 {
		hint := "add it under nodeActions"
		if len(names) > 0 {
			hint = strict.Hint(wanted.Action, names)
		}
		return config.NodeAction{}, nil, rollout.Fail("pool "+scope.Pool.Name, "the settings have no node action %q; %s", wanted.Action, hint)
	}
	selector, err := labels.Parse(wanted.Selector)
	if err != nil {
		return config.NodeAction{}, nil, rollout.Fail("pool "+scope.Pool.Name, "%v", err)
	}
	unselected := func(node *corev1.Node) bool { return !selector.Matches(labels.Set(node.Labels)) }
	return p.actions[i], slices.DeleteFunc(slices.Clone(scope.Nodes.All), unselected), nil
}

// bootVariable tells an action the boot in which it was started.
const bootVariable = "STAGGER_BOOT_ID"

// environment is what an action is told about its node.
func environment(scope pool.Scope, node *corev1.Node) []corev1.EnvVar {
	return []corev1.EnvVar{
		{Name: "STAGGER_CLUSTER", Value: scope.Request.Cluster.Name},
		{Name: "STAGGER_NODE", Value: node.Name},
		{Name: bootVariable, Value: node.Status.NodeInfo.BootID},
		{Name: "STAGGER_PROVIDER_ID", Value: node.Spec.ProviderID},
		{Name: "STAGGER_ZONE", Value: node.Labels[cmp.Or(scope.Request.Tier.NodePools.ZoneLabel, plan.DefaultZoneLabel)]},
	}
}
