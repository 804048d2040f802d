package workloads

import (
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const pausedAdvice = "is paused, so Kubernetes replaces no pod; run `kubectl rollout resume` on it"

// podCount sums up the pods of a workload that is one unit.
type podCount struct {
	site site
	// up counts the pods that are not down, outdated those that have to be replaced, and atGoal those that are up and don't.
	up, outdated, atGoal int
	// down is a pod that is not available, slow one that is also at the goal, and hopeless one that never will be.
	down, slow, hopeless *apps.Place
	// broken is the index of the first outdated pod that is broken, or -1.
	broken int
}

func (c podCount) hasBroken() bool { return c.broken >= 0 }

func (s *survey) countPods(m *member) podCount {
	count := podCount{broken: -1, site: site{Spread: true}}
	if m.state == nil {
		return count
	}
	count.site = siteOfWhole(m.state, s.zoneLabel())
	for at := range m.state.Places {
		s.countPod(m, at, &count)
	}
	if count.up >= m.state.Desired {
		// Only pods of a surge are down, which cost nothing.
		count.down = nil
		count.broken = -1
	}
	return count
}

// siteOfWhole is the zone that all pods of a workload are in. It is spread if they are in several, or if neither they nor
// the template name one. A Deployment's pods may land anywhere with each roll, so it is also spread unless its template
// pins it to a zone. That keeps the order of Deployments the same from run to run.
func siteOfWhole(state *apps.State, zoneLabel string) site {
	at := site{Zone: state.PinnedZone(zoneLabel)}
	placed := at.Zone != ""
	if !placed && state.Target.Kind == apps.Deployment {
		return site{Spread: true}
	}
	for i := range state.Places {
		node := state.Places[i].Node
		if node == nil {
			continue
		}
		zone := node.Labels[zoneLabel]
		if placed && zone != at.Zone {
			at.Spread = true
		}
		at.Zone = zone
		placed = true
	}
	at.Spread = at.Spread || !placed
	return at
}

func (s *survey) countPod(m *member, at int, count *podCount) {
	p := &m.state.Places[at]
	outdated := m.outdated(p)
	if outdated {
		count.outdated++
	}
	if m.countsAsUp(p) {
		count.up++
		if !outdated {
			count.atGoal++
		}
		return
	}
	s.recheckIn(p.In)
	if count.down == nil {
		count.down = p
	}
	switch {
	case outdated && !count.hasBroken() && s.broken(m, p):
		count.broken = at
	case outdated:
	case p.Hopeless != "" && p.Updated:
		count.hopeless = p
		count.slow = p
	case count.slow == nil || count.slow.Pod == nil:
		count.slow = p
	}
}

// remaining says what a workload that has the goal's template still waits for, or "".
func (t *task) remaining(m *member, count podCount) string {
	switch {
	case m.deleting():
		return m.name + " to be deleted"
	case m.untouched:
		return ""
	case !m.state.Observed:
		return m.state.WaitsFor(m.since())
	}
	required, partial := t.required(m.state)
	onDelete := m.state.Strategy == apps.OnDelete
	switch {
	case partial && count.atGoal >= required:
		return ""
	case onDelete && len(m.kept) > 0 && count.atGoal >= m.state.Desired:
		// The pods that a rollback keeps lack the template, so the workload's state would wait for them.
		return ""
	case onDelete && count.outdated > 0 && count.down == nil:
		return fmt.Sprintf("something else to delete %s of %s: it is under OnDelete, and strategy Watch replaces none",
			rollout.Count(count.outdated, "outdated pod"), m.name)
	}
	return m.state.WaitsFor(m.since())
}

// tallyWhole counts a workload as one unit and offers its move. It reports whether the workload is at the goal.
func (s *survey) tallyWhole(m *member) bool {
	count := s.countPods(m)
	flights := s.flying[m.Target.Key()]
	if at := slices.IndexFunc(flights, func(f *flight) bool { return f.Own.Act == roll }); at >= 0 {
		w := s.waves.of(m, flights[at].Own.Site)
		w.Count(rollout.UnitUnderWay)
		w.Down = m.name + " is being rolled"
		return false
	}
	waitsFor := m.awaits
	if m.due != nil {
		waitsFor = m.name + " to be written"
	} else if waitsFor == "" {
		waitsFor = s.remaining(m, count)
	}
	w := s.waves.of(m, count.site)
	if count.down != nil && !w.downByItself {
		w.Down = m.state.Name(count.down) + " " + count.down.Why
		// A broken pod must not stand in the way of the roll that mends it.
		rollMendsIt := count.hasBroken() && waitsFor != ""
		w.downByItself = !rollMendsIt
	}
	s.await(waitsFor)
	switch {
	case waitsFor == "":
		w.Count(rollout.UnitDone)
	case m.due != nil || m.awaits != "" || count.outdated > 0:
		w.Count(rollout.UnitOutdated)
		s.offerRoll(m, count, w)
	default:
		w.Count(rollout.UnitUnderWay)
		if count.hopeless != nil && m.createsGoalPods() {
			s.fail(hopelessPod(m, count.hopeless, m.name))
		}
	}
	return waitsFor == ""
}

// offerRoll offers the move of an outdated workload, or says what that waits for.
func (s *survey) offerRoll(m *member, count podCount, w *wave) {
	if m.awaits != "" {
		w.blockBy(s.awaited(m))
		return
	}
	if count.hasBroken() {
		w.Broken++
	}
	if !m.readyToRoll() || s.writing(m) {
		return
	}
	move := s.rollMove(m, count)
	var waitsFor string
	switch {
	case m.due == nil && !m.state.Observed:
		waitsFor = "the controller to observe " + m.name
	case m.writeStopsPods() && m.state.Strategy == apps.Recreate:
		waitsFor = s.recreateWaitsFor(m)
	}
	if m.writeStopsPods() && waitsFor == "" {
		move.Claims, waitsFor = s.claimBudgets(m, w, move.Mends)
	}
	if waitsFor != "" {
		w.block(waitsFor)
		return
	}
	w.offer(move)
}

// followRoll follows a workload's controller, once the move's operation has been done.
func (s *survey) followRoll(f *flight, m *member) progress {
	moreIsDue := m.due != nil || m.awaits != ""
	podsAreUnits := s.drives(m.state.Workload) && m.state.Observed && !m.deleting()
	if moreIsDue || podsAreUnits {
		// What is left takes other moves.
		return f.completed()
	}
	if f.Own.Releases && !m.state.Has(apps.Free) {
		return followRelease(f, m)
	}
	count := s.countPods(m)
	waitsFor := s.remaining(m, count)
	if waitsFor == "" {
		return f.completed()
	}
	p := f.waits(waitsFor)
	ownDeadlineApplies := f.Timeout == 0 && s.Tier.ProgressTimeout == 0
	switch {
	case !m.state.Observed, m.deleting():
	case count.hopeless != nil:
		return p.failing(hopelessPod(m, count.hopeless, ""))
	case m.state.Paused() && count.outdated > 0:
		return p.failing(findingOf(rollout.Fail(m.name, "%s", pausedAdvice)))
	case m.state.Strategy == apps.Recreate && unreachablePod(m) != nil:
		return p.failing(findingOf(unreachablePod(m)))
	case ownDeadlineApplies && m.state.PastDeadline(m.since()):
		return p.failing(pastLimit(m, count.slow, "passed the progressDeadlineSeconds of "+m.name, waitsFor))
	case count.broken == lowestDown(m.state) && s.spec.Strategy != plan.Watch:
		// Under OrderedReady the controller waits for ever for a broken pod, even one that it is about to replace.
		p.Progress = f.Continues(f.deleting(&m.state.Places[count.broken]), waitsFor)
	}
	return s.failIfOverdue(f, p, m, count.slow)
}

// deleting returns the stage of a roll that deletes a broken pod.
func (f *flight) deleting(broken *apps.Place) rollout.Move {
	own := f.Own
	own.Pod, own.UID = broken.Pod.Name, broken.Pod.UID
	stage := f.Move
	stage.Detail = rollout.Pack(own)
	return stage
}
