package vitess

import (
	"slices"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// waveOf puts all shards but the first in one wave, so that a slow shard delays no other.
func (p *planner) waveOf(name shard.Name) string {
	switch p.first {
	case shard.Name{}:
		return "all shards"
	case name:
		return "shard " + name.String()
	default:
		return "the other shards"
	}
}

// waves counts the units of each wave. It names no unit as down: the failure domain is the shard, which has a claim.
func (p *planner) waves() []rollout.Wave {
	list := waveList{tally: rollout.Tally{}, ranks: map[string]int{}}
	if p.gatesFirst() {
		p.countComponents(list, p.snap.gates)
		p.countComponents(list, p.snap.control)
		p.countTablets(list)
	} else {
		p.countTablets(list)
		p.countComponents(list, p.snap.control)
		p.countComponents(list, p.snap.gates)
	}
	return list.tally.Waves()
}

func (p *planner) countTablets(list waveList) {
	if p.first != (shard.Name{}) {
		// The first shard's wave comes first, wherever the shard is among the others.
		list.wave(p.waveOf(p.first))
	}
	for _, g := range p.snap.groups {
		name := p.waveOf(g.name)
		for _, pod := range g.pods {
			list.wave(name).Count(p.stateOfTablet(pod))
		}
	}
}

func (p *planner) stateOfTablet(pod shard.Pod) rollout.UnitState {
	switch {
	case slices.ContainsFunc(p.flying, func(d detail) bool { return d.Name == pod.Name }):
		return rollout.UnitUnderWay
	case pod.Skipped:
		return rollout.UnitDone
	case pod.Outdated:
		return rollout.UnitOutdated
	case isDown(pod):
		return rollout.UnitUnderWay
	}
	return rollout.UnitDone
}

func (p *planner) countComponents(list waveList, components []*component) {
	for _, c := range components {
		state := rollout.UnitDone
		if p.rolling(c) {
			state = rollout.UnitUnderWay
		} else if c.hasWork() {
			state = rollout.UnitOutdated
		}
		list.wave(c.wave()).Count(state)
	}
}

// waveList keeps waves in the order in which they are first named.
type waveList struct {
	tally rollout.Tally
	ranks map[string]int
}

func (l waveList) wave(name string) *rollout.Wave {
	rank, known := l.ranks[name]
	if !known {
		rank = len(l.ranks)
		l.ranks[name] = rank
	}
	return l.tally.Of(rollout.SlotAt(rank, name))
}
