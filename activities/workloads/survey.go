package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// survey is what follows from the facts of a tier. Its methods only decide: they have no cluster and no clock.
type survey struct {
	facts
	lookUp   lookups
	byTarget map[string]*member

	progress []progress
	// flying holds the moves that are still in flight, by the key of their target, and waveInFlight names their wave.
	flying       map[string][]*flight
	waveInFlight string

	waves *waves
	// leaders are the pods that go last. Their moves are offered once every workload has been counted.
	leaders []*podGroup
	// writes are the moves that belong to no wave.
	writes []rollout.Move
	// overspent holds the keys of the workloads with more pods down, or being evicted, than a wave in flight allows.
	overspent map[string]bool

	// supportsWaitFor is what the supporting objects wait for. No workload is touched meanwhile.
	supportsWaitFor string
	// pending is the first thing found that keeps the tier from being done.
	pending string
	finding *finding
	notes   []string
	recheck time.Duration
	// needsFreshRead says that the result must not rest on a cache.
	needsFreshRead bool
}

// decide compares a tier with its goal.
func decide(read facts, lookUp lookups) *survey {
	s := &survey{
		facts: read, lookUp: lookUp, waves: newWaves(read.spec),
		byTarget: map[string]*member{}, flying: map[string][]*flight{}, overspent: map[string]bool{},
	}
	s.checkTargets()
	s.followFlights()
	if s.Goal.Withhold != "" {
		s.withholdAll()
	} else {
		s.tallyAll()
	}
	s.needsFreshRead = s.needsFreshRead || s.done()
	return s
}

// tallyAll counts the supporting objects and the workloads, and offers their moves.
func (s *survey) tallyAll() {
	s.supportFirst()
	if s.Goal.Configuration {
		return
	}
	for _, m := range s.members {
		s.tally(m)
	}
	s.offerLeaders()
	if s.done() {
		s.supportLast()
	}
}

// checkTargets takes over the failures and the notes that the comparison of the workloads has found.
func (s *survey) checkTargets() {
	if s.noTargets && !s.Goal.Undo && s.Goal.Withhold == "" {
		s.failOnFreshRead(rollout.Fail("", "%s", s.findsNothing(s.spec.EachNamespace()...)))
	}
	for _, m := range s.members {
		s.byTarget[m.Target.Key()] = m
		if m.failure != nil {
			s.failWorkload(m, m.failure)
		}
		if m.note != "" {
			s.notes = append(s.notes, m.note)
		}
	}
}

// tally counts a workload's units in their waves, and offers its moves.
func (s *survey) tally(m *member) {
	var atGoal bool
	switch {
	case m.state == nil && s.Goal.Undo:
		return
	case s.podByPod(m):
		atGoal = s.tallyPods(m)
	default:
		atGoal = s.tallyWhole(m)
	}
	if atGoal && m.restraint == apps.Free {
		s.withholdAgain(m)
	}
	s.offerRestraint(m, m.restraint)
	// A rollback restores the strategy last, since the pods go back under the one that they came with.
	switchIsDue := atGoal || !s.Goal.Undo
	if m.switching != nil && switchIsDue {
		s.offerWrite(m, *m.switching)
	}
	if m.state != nil && len(m.state.Stranded) > 0 && !m.untouched {
		s.note("%s keeps its old pod on nodes that are not ready or no longer take it: %s", m.name, rollout.Enumerate(m.state.Stranded, 5))
	}
	if len(m.kept) > 0 {
		s.note("%s had a change pending before the rollout, which is pending again", m.name)
	}
}

// podByPod reports whether each pod of a workload is a unit. With no pod to replace, its edit is one.
func (t *task) podByPod(m *member) bool {
	if m.state == nil || !t.drives(m.state.Workload) || len(m.state.Places) == 0 || m.deleting() {
		return false
	}
	return t.Goal.Undo || m.templateToCome || m.due == nil || hasOldPods(m.state)
}

// broken reports whether an outdated pod that is not available should be deleted rather than waited for.
func (s *survey) broken(m *member, p *apps.Place) bool {
	switch {
	case p.Pod == nil, p.Terminating(), p.Serving, p.Unreachable():
		return false
	case p.Hopeless != "", kube.Finished(p.Pod):
		return true
	case s.Goal.Undo && !kube.Relapsed(p.Pod):
		// A rollback has no reason to see a pod with the change through its start.
		return true
	}
	left := kube.PodBrokenIn(p.Pod, m.state.Template, s.Tier.Timeout(), s.now)
	s.recheckIn(left)
	return left <= 0
}

// writing reports whether a move in flight writes to the workload, or follows it as a whole.
func (s *survey) writing(m *member) bool {
	writes := func(f *flight) bool { return f.Own.Act == write || f.Own.Act == roll || f.Own.Act == restrain }
	return slices.ContainsFunc(s.flying[m.Target.Key()], writes)
}

func (s *survey) done() bool {
	return s.pending == "" && s.supportsWaitFor == "" && s.finding == nil && len(s.flying) == 0
}

// await notes something that keeps the tier from being done.
func (s *survey) await(what string) { s.pending = cmp.Or(s.pending, what) }

func (s *survey) recheckIn(wait time.Duration) { s.recheck = rollout.Sooner(s.recheck, wait) }

func (s *survey) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// fail halts the rollout. The first finding is the one that is reported.
func (s *survey) fail(f *finding) { s.finding = cmp.Or(s.finding, f) }

// failOnFreshRead halts for a failure that a lagging cache could have made up.
func (s *survey) failOnFreshRead(failure *rollout.Failure) {
	s.needsFreshRead = true
	s.fail(findingOf(failure))
}

// failWorkload is failOnFreshRead for a failure that skipping the workload would get past.
func (s *survey) failWorkload(m *member, failure *rollout.Failure) {
	failure.Unit, failure.Namespace = m.name, m.Target.Namespace
	if failure.Object == m.Target.String() {
		failure.Object = m.name
	}
	s.failOnFreshRead(failure)
}

// report words the survey for the engine. explain is called for each finding that is reported.
func (s *survey) report(explain func(*finding) *rollout.Failure) rollout.Survey {
	result := rollout.Survey{
		Done: s.done(), Waves: s.waves.tally.Waves(), Moves: s.writes, Notes: s.notes,
		Lean: s.manifestsStored || s.Goal.Undo, Recheck: s.recheck, Irreversible: s.irreversible,
	}
	if s.manifestsStored {
		s.memo.Stored = s.Began
	}
	if s.hasSupports || s.manifestsStored || s.Goal.Withhold == rollout.AfterCommand {
		result.Memo = rollout.Pack(s.memo)
	}
	for _, p := range s.progress {
		if p.finding != nil {
			p.Failure = explain(p.finding)
		}
		result.Progress = append(result.Progress, p.Progress)
	}
	switch {
	case s.finding != nil:
		result.Failure = explain(s.finding)
		result.Moves = nil
	case s.supportsWaitFor != "":
		result.Blocker = &rollout.Blocker{WaitsFor: s.supportsWaitFor}
	case !result.Done:
		result.Moves = append(result.Moves, s.waves.moves()...)
		result.Blocker = cmp.Or(s.waves.blocker(), &rollout.Blocker{WaitsFor: s.pending})
	}
	if len(s.flying) > 0 {
		// The moves in flight say what is waited for.
		result.Blocker = nil
	}
	return result
}

// breach says why an eviction, which the survey has counted as in flight, would break the budget. It is "" if all is well.
func (s *survey) breach(wave, workload string) string {
	for _, w := range s.waves.inOrder() {
		if w.Name != wave && w.Down != "" {
			return w.recovery()
		}
	}
	if s.overspent[workload] {
		return "room in the budget of " + s.byTarget[workload].name
	}
	return ""
}
