package vitess

import (
	"context"
	"slices"
	"time"

	"stagger.dev/stagger/activities/vitess/shard"
)

// holdGates keeps the gates still while tablets roll, and reports whether that is yet to be achieved. A cell that is not
// released is not enough: a changed Secret, a new MySQL version or a new operator rewrites the Deployment regardless.
func (s *surveyor) holdGates() bool {
	for _, service := range s.in.gates {
		switch {
		case !service.Paused():
			s.offer(preparation(detail{Act: actHold}, "Hold the gates while tablets roll"))
			return true
		case !service.Observed:
			s.wait("the controller to observe "+service.Target.String(), false)
			return true
		case service.surging():
			s.wait("the new gates of "+service.Target.String()+" to settle", false)
			return true
		}
	}
	if i := slices.IndexFunc(s.in.gatePods, terminating); i >= 0 {
		s.wait("the gate "+s.in.gatePods[i].Name+" to stop", false)
		return true
	}
	return s.flies(actHold)
}

// surging reports whether a Deployment that was paused in mid-roll may yet stop its old pods, as it does once the new
// ones are all available.
func (s *service) surging() bool {
	coming := 0
	for _, place := range s.Places {
		if place.Updated && place.Pod != nil && place.Hopeless == "" {
			coming++
		}
	}
	return s.stale() && coming >= s.Desired
}

// late reports whether the service's change came by way of the tablets, or while it was held for them.
func (s *service) late() bool { return s.perShard || s.held() && !s.sealed() && s.settling == "" }

func (s *service) waitsFor() string {
	if s.settling != "" {
		return s.settling
	}
	return s.WaitsFor(time.Time{})
}

// due lists the services that have work or a move in flight.
func (s *surveyor) due(services []*service, early bool) []*service {
	return slices.DeleteFunc(slices.Clone(services), func(service *service) bool {
		return !s.rolling(service) && (!service.hasWork() || early && service.late())
	})
}

func (s *surveyor) rolling(service *service) bool {
	return slices.Contains(s.flying, detail{Act: actRoll, Name: service.Target.Name})
}

func (s *surveyor) rollEarlyGates(context.Context) (bool, error) {
	due := s.due(s.in.gates, true)
	// A broken tablet that is yet to be rolled must not hold the gates up, since its repair comes after them.
	if len(due) > 0 && !s.awaitPods(func(p shard.Pod) bool { return p.Leaving || p.Down != "" && !p.Outdated && !s.Goal.Undo }) {
		s.offerServices(due[:1])
	}
	return len(due) > 0, nil
}

func (s *surveyor) rollEarlyControl(context.Context) (bool, error) {
	return s.offerServices(s.due(s.in.control, true)), nil
}

func (s *surveyor) rollControl(context.Context) (bool, error) {
	return s.offerServices(s.due(s.in.control, false)), nil
}

func (s *surveyor) rollGates(ctx context.Context) (bool, error) {
	due := s.due(s.in.gates, false)
	if len(due) == 0 || len(s.flying) > 0 {
		return len(due) > 0, nil
	}
	// Gates that are being taken back may be the very reason why no shard looks healthy.
	waits, err := s.awaitTablets(ctx, !s.Goal.Undo)
	if !waits && err == nil {
		s.offerServices(due[:1])
	}
	return true, err
}

func (s *surveyor) offerServices(due []*service) bool {
	for _, service := range due {
		switch s.survey.Due = service.wave(); {
		case s.rolling(service), len(s.survey.Moves) > s.maxShards():
		case !service.Observed || service.settling != "":
			s.wait(service.waitsFor(), false)
		default:
			s.offer(s.rollMove(service))
		}
	}
	return len(due) > 0
}
