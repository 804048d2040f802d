package vitess

import (
	"slices"

	"stagger.dev/stagger/activities/vitess/shard"
)

// This file has the planner's phases for the gates and the control components.

// pauseGates keeps the gates still while tablets roll, and reports whether that is yet to be achieved. Not releasing a cell is
// not enough: a changed Secret, a new MySQL version or a new operator rewrites the Deployment regardless.
func (p *planner) pauseGates() bool {
	for _, gates := range p.snap.gates {
		switch {
		case !gates.Paused():
			p.offer(preparation(detail{Act: actPauseGates}, "Hold the gates while tablets roll"))
			return true
		case !gates.Observed:
			p.wait("the controller to observe " + gates.Target.String())
			return true
		case gates.surging():
			p.wait("the new gates of " + gates.Target.String() + " to settle")
			return true
		}
	}
	if i := slices.IndexFunc(p.snap.gatePods, terminating); i >= 0 {
		p.wait("the gate " + p.snap.gatePods[i].Name + " to stop")
		return true
	}
	return p.flies(actPauseGates)
}

// rollEarlyGates rolls the gates ahead of the tablets, one cell at a time.
func (p *planner) rollEarlyGates() bool {
	due := p.dueBeforeTablets(p.snap.gates)
	if len(due) == 0 {
		return false
	}
	inTheWay := func(pod shard.Pod) bool {
		// A broken tablet that is yet to be rolled, or rolled back, is repaired after the gates. So they can't wait for it.
		repairedLater := pod.Outdated || p.Goal.Undo
		comingBack := isDown(pod) && !repairedLater
		return pod.Leaving || comingBack
	}
	if !p.waitForPods(inTheWay) {
		p.offerComponents(due[:1])
	}
	return true
}

func (p *planner) rollEarlyControl() bool {
	return p.offerComponents(p.dueBeforeTablets(p.snap.control))
}

func (p *planner) rollControl() bool { return p.offerComponents(p.due(p.snap.control)) }

// rollGates rolls the gates after the tablets, one cell at a time, once every shard is healthy.
func (p *planner) rollGates() bool {
	switch {
	case len(p.due(p.snap.gates)) == 0:
		return false
	case len(p.flying) > 0:
	case p.waitForPods(isDown):
	case p.Goal.Undo:
		// Gates that are being taken back may be the very reason why no shard looks healthy.
		p.offerNextGates()
	default:
		p.question = mayGatesRoll
	}
	return true
}

func (p *planner) offerNextGates() { p.offerComponents(p.due(p.snap.gates)[:1]) }

// due lists the components that have work or a move in flight.
func (p *planner) due(components []*component) []*component {
	return slices.DeleteFunc(slices.Clone(components), func(c *component) bool { return !c.hasWork() && !p.rolling(c) })
}

// dueBeforeTablets is due, less the components that have to follow the tablets.
func (p *planner) dueBeforeTablets(components []*component) []*component {
	return slices.DeleteFunc(p.due(components), func(c *component) bool { return c.followsTablets() && !p.rolling(c) })
}

func (p *planner) rolling(c *component) bool {
	return slices.Contains(p.flying, detail{Act: actRoll, Name: c.Target.Name})
}

// offerComponents offers the roll of each component that is ready for it, and reports whether any is due.
func (p *planner) offerComponents(due []*component) bool {
	for _, c := range due {
		p.survey.Due = c.wave()
		// There is a VTOrc for each shard, and the claims admit no more than this.
		offeredEnough := len(p.survey.Moves) > p.maxShards()
		switch {
		case p.rolling(c), offeredEnough:
		case !c.Observed || c.settling != "":
			p.wait(c.waitsFor())
		default:
			p.offer(p.rollMove(c))
		}
	}
	return len(due) > 0
}
