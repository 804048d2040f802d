package canary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// memo is what one survey tells the next.
type memo struct {
	// Reverted is the move that halted the rollout because somebody undid it. A resume makes it again.
	Reverted string `json:"reverted,omitempty"`
}

// finding is a site with what comes next there.
type finding struct {
	*site
	f   facts
	due act
}

func (t *tier) find(ctx context.Context, target changes.Target, read func(context.Context, changes.Target) (*site, error)) (finding, error) {
	s, err := read(ctx, target)
	if err != nil {
		return finding{}, err
	}
	f, err := s.facts(ctx)
	due := f.next()
	n := finding{s, f, due}
	// That the template has the change, whoever made it, doesn't say that its pods run.
	if due == (act{}) && n.promoted() {
		n.due = when(f.incumbent.lacks != "", f.waitFor(incumbent))
	}
	return n, err
}

// promoted reports whether the incumbent's template has the change and is to keep it.
func (n finding) promoted() bool { return !n.Goal.Undo && !n.leaving && !n.f.rewrite && !n.f.partial() }

func (n finding) offers(id string) bool { return n.due.verb != "" && n.move(n.due).ID == id }

// Survey takes the Deployments one after another, and offers one move at a time.
func (k *Kind) Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error) {
	survey := rollout.Survey{Done: true}
	t, err := k.connect(ctx, request)
	if err != nil {
		return survey, err
	}
	if request.Monitoring && request.Goal.Withdraw {
		return t.guardHalfway(ctx)
	}
	targets, err := t.surveyed(ctx)
	if err != nil {
		return survey, err
	}
	if request.Monitoring {
		return t.guard(ctx, targets)
	}
	for _, target := range targets {
		if err := t.survey(ctx, target, &survey); err != nil {
			return rollout.Survey{}, err
		}
	}
	for _, flight := range request.Flights {
		if _, reported := survey.ProgressByID()[flight.ID]; !reported {
			survey.Progress = append(survey.Progress, rollout.Progress{ID: flight.ID, Done: true})
		}
	}
	if len(rollout.StillFlying(request.Flights, survey)) > 0 {
		survey.Moves, survey.Blocker = nil, nil
	}
	if len(request.Flights) == 0 {
		survey.Memo = rollout.Pack(memo{})
	}
	return survey, nil
}

func (t *tier) surveyed(ctx context.Context) ([]changes.Target, error) {
	targets, err := t.targets(ctx)
	if err == nil && len(targets) == 0 && !t.Goal.Undo {
		err = t.matchesNothing()
	}
	return slices.DeleteFunc(targets, func(target changes.Target) bool { return slices.Contains(t.Skip, target.String()) }), err
}

func (t *tier) matchesNothing() *rollout.Failure {
	return rollout.Fail("", "the selector %q matches no Deployment in namespace %s", t.Tier.Workloads.Selector, t.namespace)
}

func (t *tier) survey(ctx context.Context, target changes.Target, survey *rollout.Survey) error {
	wave := rollout.Wave{Name: target.String(), Units: 1}
	flying := slices.IndexFunc(t.Flights, func(f rollout.Flight) bool { return f.Wave == wave.Name })
	n, err := t.find(ctx, target, t.read)
	if err == nil && flying >= 0 && (t.Flights[flying].Unconfirmed || n.offers(t.Flights[flying].ID)) {
		n, err = t.find(ctx, target, t.reread)
	}
	if err != nil {
		return err
	}
	if flying >= 0 {
		survey.Progress = append(survey.Progress, n.progress(ctx, t.Flights[flying], survey))
	}
	survey.Recheck = n.recheck(survey.Recheck)
	if n.f.autoscaled && n.autoscaler != nil && n.f.partial() {
		survey.Notes = append(survey.Notes, fmt.Sprintf("%s keeps the replicas that horizontalpodautoscaler/%s gives it", target, n.autoscaler.Name))
	}
	if n.due == (act{}) {
		wave.Done = 1
	} else {
		wave.Outdated = 1
	}
	survey.Waves = append(survey.Waves, wave)
	if n.due == (act{}) || !survey.Done {
		return nil
	}
	survey.Done, survey.Due = false, wave.Name
	if n.due.verb != "" {
		survey.Moves = []rollout.Move{n.move(n.due)}
	} else {
		// The time for the traffic to settle is fixed, and may be longer than the timeout.
		survey.Blocker = &rollout.Blocker{WaitsFor: n.due.waitsFor, Patient: n.due.waitsFor == n.f.moving}
	}
	if flying < 0 || n.due.verb != "" {
		survey.Failure = n.hopeless(ctx)
	}
	return nil
}

// progress holds a move in flight for as long as the course waits after it.
func (n finding) progress(ctx context.Context, flight rollout.Flight, survey *rollout.Survey) rollout.Progress {
	progress := rollout.Progress{ID: flight.ID}
	known, _ := rollout.Unpack[memo](n.Memo)
	switch again := n.offers(flight.ID); {
	case again && flight.Unconfirmed:
		progress.Untouched = true
	case again && !flight.ForEarlierGoal && (flight.Failed || known.Reverted != flight.ID):
		survey.Memo = rollout.Pack(memo{Reverted: flight.ID})
		progress.Failure = rollout.Fail(flight.Wave, "something else has undone the move %q; stop it from doing so, then resume", flight.Summary)
	case n.due.waitsFor == "", flight.ForEarlierGoal:
		progress.Done = true
	default:
		progress.WaitsFor, progress.Failure = n.due.waitsFor, n.hopeless(ctx)
		if progress.Failure == nil && flight.Waited >= cmp.Or(flight.Timeout, n.Tier.Timeout()) {
			progress.Failure = n.overdue(ctx)
		}
	}
	return progress
}

// hopeless explains a pod that the goal needs and that will never serve. The contender is judged whatever is due, since it
// may have traffic while a window or a freeze withholds the next move. The incumbent is judged only on the plan's account.
func (n finding) hopeless(ctx context.Context) *rollout.Failure {
	for _, r := range roles() {
		judged := (n.f.rewrite || n.f.partial()) && !n.f.stale
		if r == incumbent {
			judged = n.due.role == incumbent && n.due.verb == "" && (n.f.rewritten || n.promoted())
		}
		if state := n.state(r); judged && state != nil {
			if pod, hopeless := suspect(state); hopeless {
				return n.cluster.Explain(ctx, pod, state.Object)
			}
		}
	}
	return nil
}

func (n finding) overdue(ctx context.Context) *rollout.Failure {
	state := n.state(n.due.role)
	if n.due.role == "" || state == nil {
		return nil
	}
	pod, _ := suspect(state)
	if pod == nil {
		return nil
	}
	failure := n.cluster.Explain(ctx, pod, state.Object)
	failure.Cause, failure.TimedOut = fmt.Sprintf("timed out after %s; it %s", plan.Duration(n.Tier.Timeout()), failure.Cause), true
	return failure
}

// recheck is the sooner of a time and that at which the clock alone changes the facts.
func (s *site) recheck(soonest time.Duration) time.Duration {
	for _, r := range roles() {
		if state := s.state(r); state != nil {
			for i := range state.Places {
				p := &state.Places[i]
				soonest = rollout.Sooner(rollout.Sooner(soonest, p.In), graceLeft(state, p, s.grace(), s.now))
			}
			if since, refused := refusedSince(state); refused {
				soonest = rollout.Sooner(soonest, since.Add(s.grace()).Sub(s.now))
			}
		}
	}
	return rollout.Sooner(soonest, s.settlesIn)
}
