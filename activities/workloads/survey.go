package workloads

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// survey is one comparison of a tier with its goal, while it is being made.
type survey struct {
	*tier
	waves   *waves
	members map[string]*member
	budgets map[string]kube.Budgets

	progress []progress
	// flying holds the moves that are still in flight, by workload.
	flying map[string][]flight
	// chores are the moves that belong to no wave.
	chores []rollout.Move
	// held is what the supporting objects wait for. No workload is touched meanwhile.
	held string
	// pending is the first thing found that keeps the tier from being done.
	pending string
	failure verdict
	notes   []string
	recheck time.Duration
	// doubtful says that the result must not rest on a cache.
	doubtful bool
}

// verdict is a failure whose evidence is gathered only once it is certain to be reported.
type verdict func(context.Context) *rollout.Failure

func (k *Kind) survey(ctx context.Context, request rollout.Request, fresh bool) (*survey, error) {
	t, err := k.open(ctx, request, fresh)
	if err == nil && fresh {
		err = t.refresh(ctx)
	}
	if err != nil {
		return nil, err
	}
	s := &survey{
		tier: t, waves: newWaves(t.spec),
		members: map[string]*member{}, budgets: map[string]kube.Budgets{}, flying: map[string][]flight{},
	}
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	s.doubtful = s.doubtful || s.done()
	return s, nil
}

func (s *survey) run(ctx context.Context) error {
	members, err := s.compare(ctx)
	if err == nil {
		err = s.followFlights(ctx)
	}
	if err == nil {
		err = s.supportFirst(ctx)
	}
	if err != nil || s.Goal.Configuration {
		return err
	}
	for _, m := range members {
		if err := s.tally(ctx, m); err != nil {
			return err
		}
	}
	if s.done() {
		err = s.supportLast(ctx)
	}
	return err
}

func (s *survey) compare(ctx context.Context) ([]*member, error) {
	if len(s.workloads)+len(s.supports) == 0 && !s.Goal.Undo {
		s.doubtful = true
		s.fail(known(rollout.Fail("", "the selector %q matches no workload in namespace %s", s.spec.Selector, s.namespace)))
	}
	var members []*member
	for rank, o := range s.workloads {
		if s.skips(o.Target.String()) {
			continue
		}
		m, err := s.member(ctx, o, rank)
		if err != nil {
			return nil, err
		}
		members, s.members[o.Target.Key()] = append(members, m), m
	}
	return members, nil
}

// tally counts a workload's units in their waves, and offers its moves.
func (s *survey) tally(ctx context.Context, m *member) error {
	var err error
	var rolled bool
	switch {
	case m.state == nil && s.Goal.Undo:
		return nil
	case s.podByPod(m):
		rolled, err = s.tallyPods(ctx, m)
	default:
		rolled, err = s.tallyWhole(ctx, m)
	}
	if m.switching != nil && (rolled || !s.Goal.Undo) {
		s.chore(m, *m.switching)
	}
	if m.state != nil && len(m.state.Stranded) > 0 && !m.untouched {
		s.note("%s keeps its old pod on nodes that are not ready or no longer take it: %s", m.name, rollout.Enumerate(m.state.Stranded, 5))
	}
	if len(m.kept) > 0 {
		s.note("%s had a change pending before the rollout, which is pending again", m.name)
	}
	return err
}

// podByPod reports whether each pod of a workload is a unit. With no pod to replace, its edit is one.
func (s *survey) podByPod(m *member) bool {
	if m.state == nil || !s.drives(m.state.Workload) || len(m.state.Places) == 0 || m.deleting() {
		return false
	}
	return s.Goal.Undo || m.behind || m.due == nil || slices.ContainsFunc(m.state.Places, isOutdated)
}

func (s *survey) done() bool {
	return s.pending == "" && s.held == "" && s.failure == nil && len(s.flying) == 0
}

// await notes something that keeps the tier from being done.
func (s *survey) await(what string) {
	if s.pending == "" {
		s.pending = what
	}
}

func (s *survey) recheckIn(wait time.Duration) { s.recheck = rollout.Sooner(s.recheck, wait) }

func (s *survey) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *survey) fail(failure verdict) {
	if s.failure == nil {
		s.failure = failure
	}
}

// failWorkload halts for a failure, if there is one, that a lagging cache could have made up.
func (s *survey) failWorkload(m *member, failure *rollout.Failure) {
	if failure != nil {
		failure.Unit, s.doubtful = m.name, true
		s.fail(known(failure))
	}
}

func known(failure *rollout.Failure) verdict {
	return func(context.Context) *rollout.Failure { return failure }
}

func (s *survey) report(ctx context.Context) rollout.Survey {
	if s.manifestsStored {
		s.memo.Stored = s.Began
	}
	result := rollout.Survey{
		Done: s.done(), Waves: s.waves.list(), Moves: s.chores, Notes: s.notes,
		Lean: s.manifestsStored || s.Goal.Undo, Recheck: s.recheck,
	}
	if len(s.supports) > 0 || s.manifestsStored {
		result.Memo = rollout.Pack(s.memo)
	}
	for _, p := range s.progress {
		if p.failure != nil {
			p.Failure = p.failure(ctx)
		}
		result.Progress = append(result.Progress, p.Progress)
	}
	switch {
	case s.failure != nil:
		result.Failure, result.Moves = s.failure(ctx), nil
	case s.held != "":
		result.Blocker = &rollout.Blocker{WaitsFor: s.held}
	case !result.Done:
		result.Moves = append(result.Moves, s.waves.moves()...)
		if result.Blocker = s.waves.blocker(); result.Blocker == nil && len(s.flying) == 0 {
			result.Blocker = &rollout.Blocker{WaitsFor: s.pending}
		}
	}
	if len(s.flying) > 0 {
		result.Blocker = nil
	}
	return result
}
