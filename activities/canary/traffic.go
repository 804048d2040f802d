package canary

import (
	"context"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/kube"
)

// acceptances holds, for generations of routes, when Stagger saw that they were accepted. The time for the traffic to
// settle counts from then: a condition's own time stays as it is from one generation to the next. It is in the rollback
// record, so that another worker, or a cleanup, neither skips the wait nor begins it again.
func (t *tier) acceptances() kube.Entries[time.Time] {
	return kube.EntriesOf[time.Time](t.cluster.Record(t.Owner))
}

func (s *site) acceptanceKey() string {
	return fmt.Sprintf("accepted/%s/%d", s.route.GetUID(), s.route.GetGeneration())
}

// noteAcceptance is safe to repeat, since the first note stands.
func (s *site) noteAcceptance(ctx context.Context) error {
	_, err := s.acceptances().Put(ctx, s.acceptanceKey(), time.Now())
	return err
}

// judgeTraffic says how far the gateways have come with the route's present generation.
func (s *site) judgeTraffic(ctx context.Context, f *facts) error {
	if f.unaccepted = unaccepted(s.route); f.unaccepted != "" {
		return nil
	}
	accepted, found, err := s.acceptances().Get(ctx, s.acceptanceKey())
	f.untimed = !found
	if left := accepted.Add(s.Tier.Workloads.SettlingTime()).Sub(s.now); found && left > 0 {
		s.settlesIn, f.moving = left, "the traffic to follow httproute/"+s.base.Route
	}
	return err
}
