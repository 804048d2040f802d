// Package migrate is the provider that moves pods from one pool to its successor. It knows both only by the labels of their
// nodes, so it fits any cloud.
//
// Begin with Provider.Read, and then migration.group. A drained node is retired, which leaves it cordoned, or gets a node
// action that removes its machine. A rollback is the same migration the other way, with no action.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/nodes/action"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
)

// Provider implements pool.Provider.
type Provider struct{ actions action.Set }

var (
	_ pool.Preparer = (*Provider)(nil)
	_ pool.Cleaner  = (*Provider)(nil)
)

// New returns the provider for the settings' node actions.
func New(actions action.Set) *Provider { return &Provider{actions} }

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.Migrate != nil }

// Check implements pool.Provider.
func (p *Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	m, err := p.read(ctx, scope)
	switch {
	case err != nil:
		return nil, err
	case len(m.from.nodes)+len(m.to.nodes) == 0:
		return []string{fmt.Sprintf("pool %s: neither %q nor %q matches a node", scope.Pool.Name, m.from.selector, m.to.selector)}, nil
	case m.action == nil, len(m.from.nodes) == 0:
		return nil, nil
	}
	return m.action.Check(ctx, m.from.nodes[0], memberID)
}

// Read implements pool.Provider.
func (p *Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	m, err := p.read(ctx, scope)
	if err != nil {
		return nil, err
	}
	members := m.members()
	for i := range members {
		if err := m.observe(ctx, &members[i]); err != nil {
			return nil, err
		}
	}
	return []pool.Group{m.group(members, time.Now())}, nil
}

// observe adds to a member of the old pool what shows of its action. That is not done until the node is gone, whatever the goal.
func (m migration) observe(ctx context.Context, member *pool.Member) error {
	if m.action == nil || !m.from.has(member.Node) {
		return nil
	}
	seen := pool.Member{Node: member.Node, Outdated: true}
	err := m.action.Observe(ctx, &seen, member.ID)
	member.Asked, member.Trouble, member.Hopeless = seen.Asked, seen.Trouble, seen.Hopeless
	member.Lost, member.Recheck = seen.Lost, seen.Recheck
	return err
}

// Prepare implements pool.Preparer. It uncordons the nodes that a migration in the other direction has retired.
func (p *Provider) Prepare(ctx context.Context, scope pool.Scope, _ string) error {
	m, err := p.read(ctx, scope)
	for _, node := range m.target().retired() {
		_, editErr := pool.EditNode(ctx, scope.Cluster, node, pool.Reinstate)
		err = errors.Join(err, editErr)
	}
	return err
}

// Replace implements pool.Provider.
func (p *Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	m, err := p.read(ctx, scope)
	nodes := m.source().nodes
	i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return memberID(node) == order.Member })
	switch {
	case err != nil, i < 0:
		return err
	case m.actsOn(nodes[i]):
		return m.action.Start(ctx, nodes[i], memberID)
	}
	_, err = pool.EditNode(ctx, scope.Cluster, nodes[i], pool.Retire)
	return err
}

// Cleanup implements pool.Cleaner. It lists the nodes that stay cordoned.
func (p *Provider) Cleanup(ctx context.Context, scope pool.Scope) ([]string, error) {
	m, err := p.read(ctx, scope)
	if err != nil || m.action == nil {
		return m.leftCordoned(scope.Pool.Name), err
	}
	ofAction, err := m.action.Cleanup(ctx)
	return slices.Concat(m.leftCordoned(scope.Pool.Name), ofAction), err
}

func (p *Provider) read(ctx context.Context, scope pool.Scope) (migration, error) {
	wanted := scope.Pool.Migrate
	m, err := newMigration(*wanted, scope.Nodes, scope.Request.Goal.Undo)
	if err != nil {
		return migration{}, err
	}
	if wanted.Action != "" {
		found, err := p.actions.Find(wanted.Action, scope)
		if err != nil {
			return migration{}, err
		}
		m.action = &found
	}
	baseline, err := scope.Baseline(ctx, m.id())
	if baseline == nil {
		return m, err
	}
	if err := m.recall(baseline); err != nil || !m.back {
		return m, err
	}
	m.podsMoved, err = hasPodsSince(ctx, scope.Cluster, m.to.nodes, m.earlier.At)
	return m, err
}

// hasPodsSince reports whether one of the nodes has a pod that could have come from another node since a time.
func hasPodsSince(ctx context.Context, cluster *kube.Cluster, nodes []*corev1.Node, since time.Time) (bool, error) {
	hasMoved := func(pod *corev1.Pod) bool {
		controller := metav1.GetControllerOfNoCopy(pod)
		movable := controller != nil && controller.Kind != apps.DaemonSet && pod.Labels[kube.ManagedByLabel] != kube.FieldManager
		return movable && !pod.CreationTimestamp.Time.Before(since.Truncate(time.Second))
	}
	for _, node := range nodes {
		pods, err := cluster.Pods("").OnNode(ctx, node.Name)
		if err != nil || slices.ContainsFunc(pods, hasMoved) {
			return err == nil, err
		}
	}
	return false, nil
}
