package nodes

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// editsAtOnce bounds the nodes that are written side by side.
const editsAtOnce = 10

// tidyMove brings the nodes' hints up to date, and finishes what skipped units have left half done.
func tidyMove() rollout.Move {
	return rollout.Move{
		ID:      string(tidyStage),
		Summary: "Mark the nodes for the scheduler and the autoscaler",
		Detail:  rollout.Pack(detail{Stage: tidyStage}),
	}
}

// untidy reports whether tidyMove has anything to do.
func (v *view) untidy() bool {
	hasOrphans := len(v.orphanedStops())+len(v.orphanedPlaceholders()) > 0
	return hasOrphans || slices.ContainsFunc(v.groups, func(g *group) bool {
		return g.has(func(u *unit) bool { return v.needsTidying(g, u) })
	})
}

func (v *view) needsTidying(g *group, u *unit) bool {
	if u.Node == nil || u.Leaving || u.flight != nil {
		return false
	}
	return v.hintsFor(g, u).wouldChange(u.Node, v.owner) || v.abandoned(u)
}

// abandoned reports whether a unit was skipped in the middle of its drain, and can go back into service.
func (v *view) abandoned(u *unit) bool {
	return u.skipped && v.ours(u.mark) && !u.asked() && kube.NodeReady(u.Node)
}

// ours reports whether there is a mark, and this tier has made it or taken it over.
func (v *view) ours(m *mark) bool { return m != nil && m.By == v.owner }

// orphanedStops are the Deployments to scale back that no flight takes care of.
func (v *view) orphanedStops() (orphans []drain.Stopped) {
	for _, stopped := range v.stopped {
		takesCare := func(f *flight) bool { return stopped.On(f.Node) && !f.Failed }
		if stopped.Due && !slices.ContainsFunc(v.flights, takesCare) {
			orphans = append(orphans, stopped)
		}
	}
	return orphans
}

// tidy carries out tidyMove for a batch of nodes. The move is started again while any are left.
func (s *session) tidy(ctx context.Context) error {
	const batch = 100
	var writes contain.Group
	writes.SetLimit(editsAtOnce)
	started := 0
	for _, g := range s.groups {
		for _, u := range g.units {
			if started < batch && s.needsTidying(g, u) {
				started++
				writes.Go(func() error { return s.tidyNode(ctx, g, u) })
			}
		}
	}
	err := errors.Join(writes.Wait(), s.release(ctx, s.orphanedPlaceholders()))
	for _, stopped := range s.orphanedStops() {
		err = errors.Join(err, s.drain.Restart(ctx, stopped))
	}
	return err
}

func (s *session) tidyNode(ctx context.Context, g *group, u *unit) error {
	if s.abandoned(u) {
		return s.handBack(ctx, g, u.Node)
	}
	return s.edit(ctx, u.Node, func(node *corev1.Node) { s.hintsFor(g, u).apply(node, s.owner) })
}
