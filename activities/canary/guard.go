package canary

import (
	"context"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// guard surveys canaries that have reached their goal. That the number of replicas has moved on is no fault: the next
// step takes it up.
func (t *tier) guard(ctx context.Context, targets []changes.Target) (rollout.Survey, error) {
	survey := rollout.Survey{Done: true}
	for _, target := range targets {
		n, err := t.find(ctx, target, t.read)
		if err == nil && n.fallen() != "" {
			n, err = t.find(ctx, target, t.reread)
		}
		if err != nil {
			return rollout.Survey{}, err
		}
		if why := n.fallen(); why != "" {
			return rollout.Survey{Failure: rollout.Fail(target.String(), "its canary no longer stands: %s; resume sets it up again", why)}, nil
		}
		if failure := n.hopeless(ctx); failure != nil {
			return rollout.Survey{Failure: failure}, nil
		}
		if n.f.contender.available < n.f.contender.replicas {
			survey.Done, survey.Blocker = false, &rollout.Blocker{WaitsFor: n.f.contender.lacks}
		}
		survey.Recheck = n.recheck(survey.Recheck)
	}
	return survey, nil
}

// guardHalfway surveys canaries that a pause has stopped on their way to a goal. No step describes them, so only their
// contenders' pods are judged.
func (t *tier) guardHalfway(ctx context.Context) (rollout.Survey, error) {
	survey := rollout.Survey{Done: true}
	t.leaving = true
	targets, err := t.recorded(ctx)
	if err != nil {
		return rollout.Survey{}, err
	}
	for _, target := range targets {
		n, err := t.find(ctx, target, t.read)
		if err != nil {
			return rollout.Survey{}, err
		}
		if !n.base.Open || n.contender == nil {
			continue
		}
		if pod, hopeless := suspect(n.contender); hopeless {
			return rollout.Survey{Failure: n.cluster.Explain(ctx, pod, n.contender.Object)}, nil
		}
		if side := n.f.contender; side.available+side.unplaced < side.replicas {
			survey.Done, survey.Blocker = false, &rollout.Blocker{WaitsFor: side.lacks}
		}
		survey.Recheck = n.recheck(survey.Recheck)
	}
	return survey, nil
}

// fallen says how somebody has taken the canary apart, so that traffic lacks pods or checks judge the wrong ones.
func (n finding) fallen() string {
	switch f := n.f; {
	case !f.partial():
		return ""
	case n.contender == nil:
		return "the contender has been deleted"
	case f.contender.replicas == 0 && f.capacity.Contender > 0:
		return "the contender has been scaled to zero"
	case !f.autoscaled && f.incumbent.replicas < share(f.full, f.capacity.Incumbent):
		return "the incumbent has been scaled down"
	case f.routed && (!f.split || f.weights != f.traffic):
		return "the weights in httproute/" + n.base.Route + " have been changed"
	case f.routed && !f.fenced:
		return "the incumbent has been resumed, or a side's Service has been changed"
	}
	return ""
}
