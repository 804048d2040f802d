// Package inplace is the provider for nodes that stay, and get a node action from the settings.
//
// Begin with Provider.Read. member.go says how a node shows that it has had its action.
package inplace

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/nodes/action"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Provider implements pool.Provider.
type Provider struct{ actions action.Set }

var _ pool.Cleaner = (*Provider)(nil)

// New returns the provider for the settings' node actions.
func New(actions action.Set) *Provider { return &Provider{actions} }

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.InPlace != nil }

// Check implements pool.Provider.
func (p *Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	act, nodes, err := p.resolve(scope)
	switch {
	case err != nil:
		return nil, err
	case len(nodes) == 0:
		return []string{fmt.Sprintf("pool %s: the selector %q matches no node", scope.Pool.Name, scope.Pool.InPlace.Selector)}, nil
	}
	return act.Check(ctx, nodes[0], idUnder(act.DoneWhen))
}

// Read implements pool.Provider.
func (p *Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	act, nodes, err := p.resolve(scope)
	if err != nil {
		return nil, err
	}
	group := pool.Group{
		ID:           "nodes/" + scope.Pool.InPlace.Selector,
		Mode:         pool.InPlace,
		Version:      act.Name,
		WhyNoSurge:   "its nodes are changed in place",
		Irreversible: "the node action " + act.Name + " can't be undone",
	}
	baseline, err := scope.Baseline(ctx, group.ID)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		member := memberOf(node, act.DoneWhen, baseline)
		if err := act.Observe(ctx, &member, askedAs(member, act.DoneWhen)); err != nil {
			return nil, err
		}
		group.Members = append(group.Members, member)
	}
	return []pool.Group{group}, nil
}

// Replace implements pool.Provider.
func (p *Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	act, nodes, err := p.resolve(scope)
	for _, node := range nodes {
		if memberID(node, act.DoneWhen) == order.Member {
			return act.Start(ctx, node, idUnder(act.DoneWhen))
		}
	}
	return err
}

// Cleanup implements pool.Cleaner.
func (p *Provider) Cleanup(ctx context.Context, scope pool.Scope) ([]string, error) {
	act, _, err := p.resolve(scope)
	if err != nil {
		return nil, err
	}
	return act.Cleanup(ctx)
}

// resolve returns the pool's node action and its nodes.
func (p *Provider) resolve(scope pool.Scope) (action.Action, []*corev1.Node, error) {
	act, err := p.actions.Find(scope.Pool.InPlace.Action, scope)
	if err != nil {
		return action.Action{}, nil, err
	}
	selector, err := labels.Parse(scope.Pool.InPlace.Selector)
	if err != nil {
		return action.Action{}, nil, rollout.Fail("pool "+scope.Pool.Name, "%v", err)
	}
	return act, scope.Nodes.Select(selector), nil
}
