package workloads

import (
	"context"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// census counts the pods of a workload that is one unit.
type census struct {
	available, outdated int
	// ready counts the pods that are at the goal and available.
	ready int
	// down is a pod that is not available, slow one that is also at the goal, and hopeless one that never will be.
	down, slow, hopeless *apps.Place
	// broken is the index of the first outdated pod that is broken, or -1.
	broken int
	site   site
}

func (s *survey) census(m *member) census {
	c := census{broken: -1, site: site{Spread: true}}
	if m.state == nil {
		return c
	}
	c.site.Zone = m.state.PinnedZone(s.zoneLabel())
	placed := c.site.Zone != ""
	c.site.Spread = !placed
	for at := range m.state.Places {
		p := &m.state.Places[at]
		if p.Node != nil {
			zone := p.Node.Labels[s.zoneLabel()]
			c.site, placed = site{Zone: zone, Spread: placed && (c.site.Spread || zone != c.site.Zone)}, true
		}
		s.countWhole(m, at, &c)
	}
	if c.available >= m.state.Desired {
		c.down, c.broken = nil, -1
	}
	return c
}

func (s *survey) countWhole(m *member, at int, c *census) {
	p := &m.state.Places[at]
	outdated, fine := s.outdated(m, p), p.Available || m.state.Newcomer(p, m.since())
	if outdated {
		c.outdated++
	}
	if fine {
		c.available++
		if !outdated {
			c.ready++
		}
		return
	}
	s.recheckIn(p.In)
	if c.down == nil {
		c.down = p
	}
	switch {
	case outdated && c.broken < 0 && s.broken(m, p):
		c.broken = at
	case outdated:
	case p.Hopeless != "" && p.Updated:
		c.hopeless, c.slow = p, p
	case c.slow == nil || c.slow.Pod == nil:
		c.slow = p
	}
}

// remaining says what a workload that has the goal's template still waits for, or "".
func (s *survey) remaining(m *member, c census) string {
	switch {
	case m.deleting():
		return m.name + " to be deleted"
	case m.untouched:
		return ""
	case !m.state.Observed:
		return m.state.WaitsFor(m.since())
	}
	if need, partial := s.required(m.state); partial && c.ready >= need {
		return ""
	}
	if len(m.kept) > 0 && m.state.Strategy == apps.OnDelete && c.ready >= m.state.Desired {
		return ""
	}
	waitsFor := m.state.WaitsFor(m.since())
	if m.state.Strategy == apps.OnDelete && c.outdated > 0 && c.down == nil {
		return fmt.Sprintf("something else to delete %s of %s: it is under OnDelete, and strategy Watch replaces none",
			rollout.Count(c.outdated, "outdated pod"), m.name)
	}
	return waitsFor
}

// tallyWhole counts a workload as one unit, and reports whether it is at the goal.
func (s *survey) tallyWhole(ctx context.Context, m *member) (bool, error) {
	c := s.census(m)
	flights := s.flying[m.Target.Key()]
	if at := slices.IndexFunc(flights, func(f flight) bool { return f.Act == roll }); at >= 0 {
		w := s.waves.of(m, flights[at].Site)
		w.Units++
		w.Down = m.name + " is being rolled"
		return false, nil
	}
	w := s.waves.of(m, c.site)
	w.Units++
	if c.down != nil && !w.ailing {
		w.Down = m.state.Name(c.down) + " " + c.down.Why
	}
	waitsFor := m.awaits
	if m.due != nil {
		waitsFor = m.name + " to be written"
	} else if waitsFor == "" {
		waitsFor = s.remaining(m, c)
	}
	w.ailing = w.ailing || c.down != nil && (c.broken < 0 || waitsFor == "")
	if waitsFor == "" {
		w.Done++
		return true, nil
	}
	s.await(waitsFor)
	if m.due != nil || m.awaits != "" || c.outdated > 0 {
		return false, s.offerWhole(ctx, m, c, w)
	}
	if c.hopeless != nil && m.settled() {
		s.fail(s.explain(m, c.hopeless, m.name))
	}
	return false, nil
}

func (s *survey) offerWhole(ctx context.Context, m *member, c census, w *wave) error {
	w.Outdated++
	if m.awaits != "" {
		w.block(m.awaits, true)
		return nil
	}
	if c.broken >= 0 {
		w.Broken++
	}
	if !s.prepared(m) || s.writing(m) {
		return nil
	}
	move, waitsFor := s.rollMove(m, c), ""
	stopsPods := m.rewrites() && m.behind && m.state != nil
	switch {
	case m.due == nil && !m.state.Observed:
		waitsFor = "the controller to observe " + m.name
	case stopsPods && m.state.Strategy == apps.Recreate:
		waitsFor = s.recreateWaitsFor(m)
	}
	var err error
	if stopsPods && waitsFor == "" {
		move.Claims, waitsFor, err = s.claimBudgets(ctx, m, w, move.Mends)
	}
	if waitsFor != "" {
		w.block(waitsFor, false)
	} else {
		w.offer(move)
	}
	return err
}

// rewrites reports whether the step that is due writes to the workload, and does not only record what others wrote.
func (m *member) rewrites() bool {
	return m.due != nil && m.due.Purpose != changes.Adopt && m.due.Undone != changes.Adopt
}

func (s *survey) rollMove(m *member, c census) rollout.Move {
	move := m.identified(rollout.Move{
		ID: "roll " + m.Target.Key(), Summary: "Follow the rollout of " + m.name, Unit: m.name, Object: m.Target.Object(), Mends: c.broken >= 0,
		Detail: rollout.Pack(detail{Act: roll, Target: m.Target, Step: m.due, Site: c.site}),
	})
	if m.due != nil {
		move.ID += fmt.Sprintf(" #%d", m.due.Index)
	}
	if m.rewrites() {
		move.Summary = describeStep(*m.due, m.history)
		// A Deployment in a wave of its own is repaired whatever else is down. Its own maxUnavailable counts its broken pods.
		move.Disrupts = c.available > 0 && (c.broken < 0 || !c.site.Spread || m.Target.Kind != apps.Deployment)
	}
	if m.state == nil {
		move.Summary = "Create " + m.name
	} else if move.Timeout = s.timeoutOf(m.state.Workload); m.rewrites() && m.behind && !s.Goal.Undo {
		move.Summary = "Roll " + m.name
	}
	return move
}

func (s *survey) followRoll(f flight, m *member) progress {
	if m.due != nil || m.awaits != "" || s.drives(m.state.Workload) && m.state.Observed && !m.deleting() {
		return complete()
	}
	c := s.census(m)
	waitsFor := s.remaining(m, c)
	if waitsFor == "" {
		return complete()
	}
	p := waiting("%s", waitsFor)
	switch {
	case !m.state.Observed, m.deleting():
	case c.hopeless != nil:
		return p.failing(s.explain(m, c.hopeless, ""))
	case m.state.Paused() && c.outdated > 0:
		return p.failing(known(rollout.Fail(m.name, "%s", pausedAdvice)))
	case m.state.Strategy == apps.Recreate && strandedPod(m) != nil:
		return p.failing(known(strandedPod(m)))
	case f.Timeout == 0 && s.Tier.ProgressTimeout == 0 && m.state.PastDeadline(m.since()):
		return p.failing(s.timeout(m, c.slow, "passed the progressDeadlineSeconds of "+m.name, waitsFor))
	case c.broken == lowestDown(m) && s.spec.Strategy != plan.Watch:
		// Under OrderedReady the controller waits for ever for a broken pod, even one that it is about to replace.
		pod, next := m.state.Places[c.broken].Pod, f.Move
		f.Pod, f.UID = pod.Name, pod.UID
		next.Detail = rollout.Pack(f.detail)
		p.Next = &next
	}
	return s.timed(f, p, m, c.slow)
}

const pausedAdvice = "is paused, so Kubernetes replaces no pod; run `kubectl rollout resume` on it"
