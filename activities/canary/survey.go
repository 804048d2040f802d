package canary

import (
	"context"
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// Survey takes the Deployments one after another, and offers one move at a time.
func (k *Kind) Survey(ctx context.Context, request rollout.Request) (rollout.Survey, error) {
	survey := rollout.Survey{Done: true}
	t, err := k.connect(ctx, request)
	if err != nil {
		return survey, err
	}
	if request.Monitoring && request.Goal.Withdraw {
		return t.monitorHalfway(ctx)
	}
	targets, err := t.surveyed(ctx)
	if err != nil {
		return survey, err
	}
	if request.Monitoring {
		return t.monitor(ctx, targets)
	}
	for _, target := range targets {
		if err := t.survey(ctx, target, &survey); err != nil {
			return rollout.Survey{}, err
		}
	}
	reported := survey.ProgressByID()
	for _, flight := range request.Flights {
		// Its Deployment has been skipped, or has left the tier.
		if _, found := reported[flight.ID]; !found {
			survey.Progress = append(survey.Progress, flight.Completed())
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

// surveyed lists the targets that are not skipped.
func (t *tier) surveyed(ctx context.Context) ([]changes.Target, error) {
	targets, err := t.targets(ctx)
	if err != nil {
		return nil, err
	}
	if len(targets) == 0 && !t.Goal.Undo {
		return nil, t.matchesNothing()
	}
	return slices.DeleteFunc(targets, t.skips), nil
}

// survey adds one Deployment to a survey. Only the first that has not reached the goal is offered a move.
func (t *tier) survey(ctx context.Context, target changes.Target, survey *rollout.Survey) error {
	flight := t.flightOf(target)
	found, err := find(ctx, target, t.read)
	if err == nil && found.needsLiveState(flight) {
		found, err = find(ctx, target, t.reread)
	}
	if err != nil {
		return err
	}
	if flight != nil {
		survey.Progress = append(survey.Progress, found.follow(ctx, *flight, survey))
	}
	found.count(survey)
	if found.due.none() || !survey.Done {
		return nil
	}
	found.offer(survey)
	// While a move in flight waits, its progress reports a hopeless pod.
	if flight == nil || found.due.writes() {
		survey.Failure = found.explainHopeless(ctx)
	}
	return nil
}

// flightOf returns the move in flight for a Deployment, or nil.
func (t *tier) flightOf(target changes.Target) *rollout.Flight {
	i := slices.IndexFunc(t.Flights, func(flight rollout.Flight) bool { return flight.Wave == target.String() })
	if i < 0 {
		return nil
	}
	return &t.Flights[i]
}

// count adds the Deployment to a survey as a wave of one unit.
func (f finding) count(survey *rollout.Survey) {
	survey.Recheck = rollout.Sooner(survey.Recheck, f.recheck())
	if f.facts.autoscaled && f.autoscaler != nil && f.facts.partial() {
		note := fmt.Sprintf("%s keeps the replicas that horizontalpodautoscaler/%s gives it", f.target, f.autoscaler.Name)
		survey.Notes = append(survey.Notes, note)
	}
	wave := rollout.Wave{Name: f.target.String()}
	if f.due.none() {
		wave.Count(rollout.UnitDone)
	} else {
		wave.Count(rollout.UnitOutdated)
	}
	survey.Waves = append(survey.Waves, wave)
}

// offer makes the act that is due the survey's move, or its blocker.
func (f finding) offer(survey *rollout.Survey) {
	survey.Done = false
	survey.Due = f.target.String()
	if f.due.writes() {
		survey.Moves = []rollout.Move{f.move(f.due)}
		return
	}
	// The time for the traffic to settle is fixed, and may be longer than the timeout.
	survey.Blocker = &rollout.Blocker{WaitsFor: f.due.waitsFor, Patient: f.due.waitsFor == f.facts.moving}
}
