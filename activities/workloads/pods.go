package workloads

import (
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// podTally counts the pods of one workload, each as a unit.
type podTally struct {
	survey *survey
	*member
	// pinnedZone is the one zone that the template allows, or "".
	pinnedZone string
	groups     []*podGroup
	bySite     map[site]*podGroup
	// lowest is the first place that keeps the controller from creating later ones.
	lowest int
	// down counts the pods that are down and that no eviction in flight accounts for.
	down int
	// evicting and repairing count the pods that have a move in flight.
	evicting, repairing int
	// uncreated is the flight of a pod that has not been created again yet.
	uncreated *flight
	// unfinished says that some pod is not yet as the goal has it.
	unfinished bool
}

// podGroup is the pods of one workload in one wave.
type podGroup struct {
	tally          *podTally
	wave           *wave
	pods, outdated int
	// healthy and broken index the outdated pods that a move could replace, best first.
	healthy, broken []int
}

// tallyPods counts a workload pod by pod and offers its moves. It reports whether the workload is at the goal.
func (s *survey) tallyPods(m *member) bool {
	t := &podTally{
		survey: s, member: m, pinnedZone: m.state.PinnedZone(s.zoneLabel()),
		bySite: map[site]*podGroup{}, lowest: lowestDown(m.state),
	}
	flights := map[string]*flight{}
	for _, f := range s.flying[m.Target.Key()] {
		flights[f.Own.Place] = f
	}
	// From the highest ordinal down, as Kubernetes goes.
	for at := len(m.state.Places) - 1; at >= 0; at-- {
		p := &m.state.Places[at]
		if f := flights[p.Key]; f != nil {
			t.countFlight(p, f)
		} else if !s.skipsPod(m.Target, p) {
			t.count(p, at)
		}
	}
	for _, f := range flights {
		group := t.bySite[f.Own.Site]
		if f.Own.Act == evict && group != nil && t.down+t.evicting > s.budget(group.pods) {
			s.overspent[m.Target.Key()] = true
		}
	}
	controllerAtWork := !m.state.Observed || len(m.state.Leaving) > 0
	if controllerAtWork && !m.untouched && !t.unfinished {
		t.await(m.state.WaitsFor(m.since()))
	}
	t.await(m.awaits)
	t.offer()
	return !t.unfinished && m.due == nil
}

// lowestDown returns the first place of an OrderedReady set that is not available. Otherwise it is past the last.
func lowestDown(state *apps.State) int {
	if state.Ordered() {
		if at := slices.IndexFunc(state.Places, func(p apps.Place) bool { return !p.Available }); at >= 0 {
			return at
		}
	}
	return len(state.Places)
}

// siteOf puts a pod that has no node in no zone, unless its template allows only one. That holds up every other wave.
func (t *podTally) siteOf(p *apps.Place) site {
	if p.Node == nil {
		return site{Zone: t.pinnedZone}
	}
	return site{Zone: p.Node.Labels[t.survey.zoneLabel()], Last: t.leaders[p.Key]}
}

// join adds a pod to the group of its wave. Several sites share a wave unless the order is by zone.
func (t *podTally) join(at site) *podGroup {
	group := t.bySite[at]
	if group == nil {
		w := t.survey.waves.of(t.member, at)
		if i := slices.IndexFunc(t.groups, func(g *podGroup) bool { return g.wave == w }); i >= 0 {
			group = t.groups[i]
		} else {
			group = &podGroup{tally: t, wave: w}
			t.groups = append(t.groups, group)
		}
		t.bySite[at] = group
	}
	group.pods++
	return group
}

// countFlight counts a pod as down whatever the cache says, which may not show its eviction yet.
func (t *podTally) countFlight(p *apps.Place, f *flight) {
	w := t.join(f.Own.Site).wave
	w.Count(rollout.UnitUnderWay)
	w.NoteDown(t.survey.unitOf(t.Target, p.Key) + " is being replaced")
	preparesRepair := f.Own.Act == prepare && f.Mends
	if f.Own.Act == repair || preparesRepair {
		t.down++
		t.repairing++
	} else {
		t.evicting++
	}
	if p.Pod == nil || p.Pod.UID == f.Own.UID {
		t.uncreated = f
	}
	t.unfinished = true
}

// count counts a pod that has no move in flight.
func (t *podTally) count(p *apps.Place, at int) {
	group := t.join(t.siteOf(p))
	outdated := t.outdated(p)
	switch {
	case !outdated && t.countsAsUp(p):
		group.wave.Count(rollout.UnitDone)
		return
	case p.Available:
		group.healthy = append(group.healthy, at)
	default:
		t.countDown(p, at, group, outdated)
	}
	// A terminating pod comes back with the template, if that is the goal's by then.
	replacesItself := p.Terminating() && !t.templateToCome
	if !outdated || replacesItself {
		group.wave.Count(rollout.UnitUnderWay)
		return
	}
	group.wave.Count(rollout.UnitOutdated)
	group.outdated++
	group.wave.pods = append(group.wave.pods, t.state.Name(p))
	if !t.unfinished {
		t.await(t.state.Name(p) + " to be replaced")
	}
}

// countDown counts a pod that is not available against the budget, and says whether it is hopeless or can be repaired.
func (t *podTally) countDown(p *apps.Place, at int, group *podGroup, outdated bool) {
	t.down++
	t.survey.recheckIn(p.In)
	if w := group.wave; !w.downByItself {
		// Such a pod says more than one that is being replaced, so it takes that one's place.
		w.downByItself = true
		w.Down = t.state.Name(p) + " " + p.Why
		if p.Unreachable() {
			w.Down += ", and its node " + p.Node.Name + " is not ready"
		}
	}
	// A rollback leaves a pod that was behind before the rollout, whether or not it is down.
	leftAsItIs := !outdated && !p.Updated
	if !t.untouched && !leftAsItIs {
		t.await(fmt.Sprintf("%s to be available; it %s", t.state.Name(p), p.Why))
	}
	// Under OrderedReady a pod above the lowest one that is down would not be created again.
	comesBack := at <= t.lowest
	switch {
	case !outdated && p.Updated && p.Hopeless != "" && t.createsGoalPods():
		t.survey.fail(hopelessPod(t.member, p, t.survey.unitOf(t.Target, p.Key)))
	case outdated && t.awaits == "" && comesBack && t.survey.broken(t.member, p):
		group.broken = append(group.broken, at)
		group.wave.Broken++
	}
}

// await notes something that keeps the workload from the goal, unless it is "".
func (t *podTally) await(waitsFor string) {
	if waitsFor != "" {
		t.unfinished = true
		t.survey.await(waitsFor)
	}
}
