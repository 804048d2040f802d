package nodes

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
)

// giveBackSurplus removes machines that a surge has added, or that have been drained, if no pod would miss them.
func (s *session) giveBackSurplus(ctx context.Context, g *group) error {
	surplus, candidates := g.removable()
	for _, u := range candidates {
		if surplus <= 0 {
			break
		}
		removed, err := s.removeIfIdle(ctx, g, u)
		if err != nil {
			return err
		}
		if removed {
			// This keeps unmark from uncordoning its node.
			u.Leaving = true
			surplus--
		}
	}
	return nil
}

func (s *session) removeIfIdle(ctx context.Context, g *group, u *unit) (removed bool, err error) {
	if u.Node != nil {
		if idle, err := s.cordonIfIdle(ctx, g, u); !idle {
			return false, err
		}
	}
	err = s.askProvider(ctx, g, pool.Order{Group: g.ID, Member: u.ID, Shrink: true})
	if kube.Permanent(err) != nil {
		// The provider's cleanup lists the surplus that is left.
		return false, nil
	}
	return err == nil, err
}

// cordonIfIdle cordons a node that has no pod to lose, and reports whether it still has none after the cordon.
func (s *session) cordonIfIdle(ctx context.Context, g *group, u *unit) (idle bool, err error) {
	if idle, err := s.drain.Idle(ctx, u.name); !idle {
		return false, err
	}
	if err := s.cordon(ctx, g, u.name, u.ID); err != nil {
		return false, err
	}
	waitsFor, err := s.drain.Confirm(ctx, drain.Target{Node: u.Node})
	return waitsFor == "" && err == nil, err
}

// unmark removes the tier's marks from every node, in its pools or not. It describes those that have to stay.
func (s *session) unmark(ctx context.Context) (left []string, err error) {
	if err := s.readNodes(ctx); err != nil {
		return nil, err
	}
	for _, node := range s.nodes.All {
		if !s.ours(markOn(node)) {
			continue
		}
		switch s.releaseOf(node) {
		case uncordon:
			err = errors.Join(err, s.edit(ctx, node, handBack))
		case unmarkOnly:
			err = errors.Join(err, s.edit(ctx, node, forget))
		case keepMarked:
			left = append(left, s.staysCordoned(node.Name))
		}
	}
	return left, errors.Join(err, s.removeHints(ctx))
}

// removeHints removes the tier's placeholders, and its hints from every node.
func (s *session) removeHints(ctx context.Context) error {
	var none hints
	var writes contain.Group
	writes.SetLimit(editsAtOnce)
	for _, node := range s.nodes.All {
		if none.wouldChange(node, s.owner) {
			writes.Go(func() error {
				return s.edit(ctx, node, func(live *corev1.Node) { none.apply(live, s.owner) })
			})
		}
	}
	return errors.Join(writes.Wait(), s.release(ctx, s.placeholders))
}
