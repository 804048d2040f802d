package canary

import (
	"context"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// Checkup judges the pods that have the change: a contender's, and the incumbent's once it has been promoted.
func (k *Kind) Checkup(ctx context.Context, request rollout.Request) (checkup rollout.Checkup, err error) {
	t, err := k.connect(ctx, request)
	if err != nil {
		return checkup, err
	}
	targets, err := t.recorded(ctx)
	if err != nil {
		return checkup, err
	}
	for _, target := range targets {
		if t.skips(target) {
			continue
		}
		s, err := t.read(ctx, target)
		if err == nil {
			err = s.examine(ctx, &checkup)
		}
		if err != nil {
			return checkup, err
		}
	}
	return checkup, nil
}

// examine adds the side that has the change to a checkup.
func (s *site) examine(ctx context.Context, checkup *rollout.Checkup) error {
	changed, _, err := apps.InspectChanged(ctx, s.cluster, s.Request, s.history, checkup)
	if promoted := s.history.Pin(rollout.Goal{}) != nil; !promoted && s.contender != nil {
		changed = s.contender
	}
	if changed == nil || err != nil {
		return err
	}
	for i := range changed.Places {
		// In a promotion, a pod that lacks room gets it from the next move, so that move can't wait for it.
		place := &changed.Places[i]
		awaitsRoom := s.base.Open && !s.Goal.Partial() && lacksRoom(changed, place)
		if place.Updated && !awaitsRoom {
			changed.Examine(checkup, place, s.target.String())
		}
	}
	return nil
}
