package canary

import (
	"context"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// monitor surveys canaries that have reached their goal, and offers no move. That the number of replicas has moved on is
// no fault: the next step takes it up.
func (t *tier) monitor(ctx context.Context, targets []changes.Target) (rollout.Survey, error) {
	survey := rollout.Survey{Done: true}
	for _, target := range targets {
		found, err := find(ctx, target, t.read)
		if err == nil && found.damage() != "" {
			found, err = find(ctx, target, t.reread)
		}
		if err != nil {
			return rollout.Survey{}, err
		}
		if damage := found.damage(); damage != "" {
			failure := rollout.Fail(target.String(), "its canary no longer stands: %s; resume sets it up again", damage)
			return rollout.Survey{Failure: failure}, nil
		}
		if failure := found.explainHopeless(ctx); failure != nil {
			return rollout.Survey{Failure: failure}, nil
		}
		if side := found.facts.contender; side.available < side.replicas {
			survey.Done = false
			survey.Blocker = &rollout.Blocker{WaitsFor: side.lacks}
		}
		survey.Recheck = rollout.Sooner(survey.Recheck, found.recheck())
	}
	return survey, nil
}

// monitorHalfway surveys canaries that a pause has stopped on their way to a goal. No step describes them, so only their
// contenders' pods are judged.
func (t *tier) monitorHalfway(ctx context.Context) (rollout.Survey, error) {
	survey := rollout.Survey{Done: true}
	t.leaving = true
	targets, err := t.recorded(ctx)
	if err != nil {
		return rollout.Survey{}, err
	}
	for _, target := range targets {
		found, err := find(ctx, target, t.read)
		if err != nil {
			return rollout.Survey{}, err
		}
		if !found.base.Open || found.contender == nil {
			continue
		}
		if pod, hopeless := awaitedPod(found.contender); hopeless {
			return rollout.Survey{Failure: t.cluster.Explain(ctx, pod, found.contender.Object)}, nil
		}
		if side := found.facts.contender; side.available+side.withoutRoom < side.replicas {
			survey.Done = false
			survey.Blocker = &rollout.Blocker{WaitsFor: side.lacks}
		}
		survey.Recheck = rollout.Sooner(survey.Recheck, found.recheck())
	}
	return survey, nil
}

// damage says how somebody has taken the canary apart, so that traffic lacks pods or checks judge the wrong ones. It
// returns "" for a canary that is whole.
func (f finding) damage() string {
	facts := f.facts
	hasGoalsWeights := facts.split && facts.weights == facts.traffic
	switch {
	case !facts.partial():
		return ""
	case f.contender == nil:
		return "the contender has been deleted"
	case facts.contender.replicas == 0 && facts.capacity.Contender > 0:
		return "the contender has been scaled to zero"
	case !facts.autoscaled && facts.incumbent.replicas < share(facts.full, facts.capacity.Incumbent):
		return "the incumbent has been scaled down"
	case facts.routed && !hasGoalsWeights:
		return "the weights in httproute/" + f.base.Route + " have been changed"
	case facts.routed && !facts.fenced:
		return "the incumbent has been resumed, or a side's Service has been changed"
	}
	return ""
}
