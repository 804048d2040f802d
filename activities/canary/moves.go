package canary

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// move words an act for the engine. Each Deployment is a wave, whose one unit is replaced by the rewrite.
func (s *site) move(a act) rollout.Move {
	name := s.target.String()
	move := rollout.Move{ID: fmt.Sprintf("%s/%s", name, a.verb), Wave: name, Object: s.target.Object()}
	if s.incumbent != nil {
		move.Object.UID = string(s.incumbent.Object.GetUID())
	}
	switch a.verb {
	case prepare:
		move.ID += fmt.Sprintf("/%d", s.baselineCount)
		move.Summary = "Prepare a contender for " + name
	case retarget:
		move.ID += "/" + s.version()
		move.Summary = "Update the contender of " + name
	case scale:
		move.ID += fmt.Sprintf("/%s/%d", a.role, a.replicas)
		move.Summary = fmt.Sprintf("Scale the %s of %s to %s", a.role, name, rollout.Count(a.replicas, "pod"))
	case fence:
		move.Summary = "Pause " + name + " and give each side a Service"
	case shift:
		move.ID += fmt.Sprintf("/%d/%d", a.weights.Incumbent, a.weights.Contender)
		move.Summary = fmt.Sprintf("Shift the traffic of %s: incumbent %d, contender %d", name, a.weights.Incumbent, a.weights.Contender)
	case settle:
		delay := s.Tier.Workloads.SettlingTime()
		move.ID += fmt.Sprintf("/%d", s.route.GetGeneration())
		move.Summary = fmt.Sprintf("Give the traffic %s to follow httproute/%s", plan.Duration(delay), s.base.Route)
		move.Timeout = delay + s.Tier.Timeout()
	case rewrite:
		operation := s.dueOperation()
		move.ID += fmt.Sprintf("/%d", operation.Index)
		move.Summary = "Promote the change to " + name
		move.Unit = name
		move.Disrupts = true
		if operation.Purpose == changes.Undo {
			move.Summary = "Take the change back from " + name
		}
	case restore:
		move.Summary = "Restore httproute/" + s.base.Route
	case dismantle:
		move.Summary = "Remove the contender of " + name
	}
	return move
}

// Start is safe to repeat: it decides again on fresh state, does nothing unless that asks for the same move, and writes
// each object at the version that the decision saw.
func (k *Kind) Start(ctx context.Context, request rollout.Request, move rollout.Move) (rollout.Outcome, error) {
	t, err := k.connect(ctx, request)
	if err != nil {
		return rollout.Outcome{}, err
	}
	performed, err := t.attempt(ctx, apps.Named(t.namespace, move.Wave), move.ID)
	if !performed && err == nil {
		return rollout.Outcome{Declined: move.Wave + " to settle"}, nil
	}
	return rollout.Outcome{}, err
}

// attempt performs a move if it is due. It tries again when it loses a race, as with a controller's write of a status.
func (t *tier) attempt(ctx context.Context, target changes.Target, id string) (performed bool, err error) {
	const tries = 5
	for range tries {
		found, err := find(ctx, target, t.reread)
		if err != nil || !found.offers(id) {
			return false, err
		}
		err = found.perform(ctx, found.due)
		lostRace := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, changes.ErrOvertaken)
		if !lostRace {
			return true, err
		}
	}
	return false, nil
}

func (s *site) perform(ctx context.Context, a act) error {
	switch a.verb {
	case prepare:
		return s.prepare(ctx)
	case retarget:
		return s.retarget(ctx)
	case scale:
		return s.scale(ctx, a.role, a.replicas)
	case fence:
		return s.fence(ctx)
	case shift:
		return s.writeRoute(ctx, a.weights)
	case settle:
		return s.noteAcceptance(ctx)
	case rewrite:
		return s.rewrite(ctx)
	case restore:
		return s.writeRoute(ctx, plan.Shares{})
	default:
		return s.dismantle(ctx)
	}
}
