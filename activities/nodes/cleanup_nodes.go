package nodes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
)

// giveBackSurplus removes machines that a surge has added, or that have been drained, if no pod would miss them.
func (v *view) giveBackSurplus(ctx context.Context, g *group) error {
	surplus := g.freeSurplus() - g.Missing
	// Nodes with a mark go first: the others are likelier to be up to date.
	units := slices.Clone(g.units)
	slices.SortStableFunc(units, func(a, b *unit) int { return falseFirst(a.mark == nil, b.mark == nil) })
	for _, u := range units {
		if surplus <= 0 || g.baseline != nil && g.baseline.UID != g.UID {
			return nil
		}
		if u.asked() || u.original && u.mark == nil || u.Traffic == pool.Draining {
			continue
		}
		gone, err := v.removeIfIdle(ctx, g, u)
		if err != nil {
			return err
		}
		if gone {
			surplus--
		}
	}
	return nil
}

func (v *view) removeIfIdle(ctx context.Context, g *group, u *unit) (gone bool, err error) {
	if u.Node != nil {
		if idle, err := v.drain.Idle(ctx, u.name); !idle {
			return false, err
		}
		if err := v.cordon(ctx, u.name, u.ID); err != nil {
			return false, err
		}
		if waitsFor, err := v.drain.Confirm(ctx, drain.Target{Node: u.Node}); waitsFor != "" || err != nil {
			return false, err
		}
	}
	err = g.provider.Replace(ctx, g.scope, pool.Order{Group: g.ID, Member: u.ID, Shrink: true})
	u.Leaving = err == nil
	if kube.Permanent(err) != nil {
		// The provider's cleanup lists the surplus that is left.
		return false, nil
	}
	return u.Leaving, err
}

// unmark removes the tier's marks from every node, in its pools or not.
func (v *view) unmark(ctx context.Context) (left []string, err error) {
	units := map[string]*unit{}
	inPlace := map[string]bool{}
	for _, g := range v.groups {
		for _, u := range g.units {
			units[u.name], inPlace[u.name] = u, g.InPlace
		}
	}
	if v.nodes, err = pool.ReadNodes(ctx, v.cluster); err != nil {
		return nil, err
	}
	for _, node := range v.nodes.All {
		if m := markOn(node); m == nil || m.By != v.owner {
			continue
		}
		edit := handBack
		switch u := units[node.Name]; {
		case u == nil && !kube.NodeReady(node), u != nil && u.Leaving:
			edit = forget
		case u != nil && inPlace[node.Name] && u.asked() && (!u.Hopeless || !kube.NodeReady(node)):
			left = append(left, fmt.Sprintf("node %s stays cordoned, since its action may still be under way; "+
				"the next rollout of its pool takes it from there, or uncordon it and remove its label %s and its stagger.dev/ annotations",
				node.Name, corev1.LabelNodeExcludeBalancers))
			continue
		}
		err = errors.Join(err, v.edit(ctx, node, edit))
	}
	return left, errors.Join(err, v.removeHints(ctx))
}

func (v *view) removeHints(ctx context.Context) error {
	const atOnce = 10
	var writes contain.Group
	writes.SetLimit(atOnce)
	for _, node := range v.nodes.All {
		if (hints{}).lackedBy(node, v.owner) {
			writes.Go(func() error {
				return v.edit(ctx, node, func(node *corev1.Node) { hints{}.apply(node, v.owner) })
			})
		}
	}
	return writes.Wait()
}
