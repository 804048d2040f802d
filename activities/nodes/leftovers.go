package nodes

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
)

// changed describes the groups that carry the rollout's change.
func (v *view) changed() (groups []string) {
	undo := v.request.Goal.Undo
	for _, g := range v.groups {
		rolledBack := undo && g.reversible() && g.unasked() == 0
		switch {
		case g.replaced > 0 && !rolledBack:
			groups = append(groups, fmt.Sprintf("%s (%d of %d nodes)", g.name, g.replaced, len(g.baseline.Outdated)))
		case g.Changed && !undo:
			groups = append(groups, fmt.Sprintf("%s (launches %s)", g.name, g.Version))
		}
	}
	return groups
}

// outcomeUnknown reports whether a request to a provider may yet take effect, so that a cleanup can't tell what to undo.
// The launch of a surge's machines is waited for only until launchBy.
func (v *view) outcomeUnknown(launchBy time.Time) bool {
	return slices.ContainsFunc(v.groups, func(g *group) bool {
		launching := g.Surplus > 0 && g.Missing > 0 && g.Trouble == "" && v.now.Before(launchBy)
		return launching || g.has(func(u *unit) bool { return v.underWay(g, u) })
	})
}

// underWay reports whether a cleanup waits to learn what became of the request to replace a unit.
func (v *view) underWay(g *group, u *unit) bool {
	switch {
	case !u.asked(), u.Leaving, u.Hopeless, u.Lost:
		return false
	case !g.Mode.RunsAction():
		// The provider stops saying Asked once it knows.
		return true
	}
	return v.ours(u.mark) && v.now.Sub(u.Asked) < v.actionPatience()
}

// removable returns how many machines a cleanup should give back, and those that it may take if they are idle: the ones
// that a surge has added, and the ones that were being drained.
func (g *group) removable() (surplus int, candidates []*unit) {
	if g.madeAnew() {
		return 0, nil
	}
	candidates = g.where(func(u *unit) bool {
		addedOrDrained := !u.original || u.mark != nil
		return addedOrDrained && !u.asked() && u.Traffic != pool.Draining
	})
	// Nodes with a mark go first: the others are likelier to be up to date.
	slices.SortStableFunc(candidates, func(a, b *unit) int { return falseFirst(a.mark == nil, b.mark == nil) })
	return g.freeSurplus() - g.Missing, candidates
}

// A release is what a cleanup does with a node that has the tier's mark.
type release int

const (
	// uncordon hands the node back.
	uncordon release = iota
	// unmarkOnly leaves the cordon, on a node that is on its way out.
	unmarkOnly
	// keepMarked leaves the node as it is, since its action may still reboot it, or has left it unfit for pods.
	keepMarked
)

// releaseOf decides on a marked node, which need not be in one of the tier's pools.
func (v *view) releaseOf(node *corev1.Node) release {
	g, u := v.unitOn(node.Name)
	ready := kube.NodeReady(node)
	switch {
	case u == nil && v.removedByProvider(markOn(node)):
		// Its Node may still read Ready.
		return unmarkOnly
	case u == nil && ready:
		return uncordon
	case u == nil, u.Leaving:
		return unmarkOnly
	}
	failedHarmlessly := u.Hopeless && ready
	if g.Mode.RunsAction() && u.asked() && !failedHarmlessly {
		return keepMarked
	}
	if hasHadAction(u.Member) && u.flaw.Why != "" {
		return keepMarked
	}
	return uncordon
}

// removedByProvider reports whether a mark whose member is no longer listed is on a machine of a cloud's or a controller's.
func (v *view) removedByProvider(m *mark) bool {
	return m != nil && slices.ContainsFunc(v.groups, func(g *group) bool {
		return !g.Mode.RunsAction() && g.baseline != nil && !g.madeAnew() && g.baseline.WasOutdated(m.Member)
	})
}

// unitOn returns the unit of a node and its group, or nil.
func (v *view) unitOn(node string) (*group, *unit) {
	for _, g := range slices.Backward(v.groups) {
		if u := g.first(func(u *unit) bool { return u.name == node }); u != nil {
			return g, u
		}
	}
	return nil, nil
}

func (v *view) staysCordoned(node string) string {
	why := "its action may still be under way"
	if _, u := v.unitOn(node); !u.asked() {
		why = "it " + u.flaw.Why
	}
	return fmt.Sprintf("node %s stays cordoned, since %s; "+
		"the next rollout of its pool takes it from there, or uncordon it and remove its label %s and its stagger.dev/ annotations",
		node, why, corev1.LabelNodeExcludeBalancers)
}
