package display

import (
	"time"

	"stagger.dev/stagger/rollout"
)

// timeLeft extrapolates from the pace so far: each tier's own where it has one, else the rollout's. It can't know of
// holds that are still to come.
func timeLeft(status rollout.Status, now time.Time) (time.Duration, bool) {
	if status.State == rollout.Halted || status.State == rollout.Paused || status.State == rollout.Pausing {
		return 0, false
	}
	type work struct{ seconds, replaced, left float64 }
	var all work
	tiers, working := map[string]work{}, 0.0
	for _, cluster := range status.Clusters {
		for _, tier := range cluster.Tiers {
			sum := tiers[tier.Name]
			sum.seconds, sum.replaced = sum.seconds+tier.WorkedSeconds, sum.replaced+float64(tier.Replaced)
			all.seconds, all.replaced = all.seconds+tier.WorkedSeconds, all.replaced+float64(tier.Replaced)
			if !cluster.Skipped && (tier.Phase == rollout.Active || tier.Phase != rollout.Done && status.State != rollout.RollingBack) {
				sum.left += float64(tier.Units - tier.Done)
			}
			if tier.Phase == rollout.Active {
				working++
			}
			tiers[tier.Name] = sum
		}
	}
	if all.replaced == 0 {
		return 0, false
	}
	var seconds float64
	for _, tier := range tiers {
		pace := all.seconds / all.replaced
		if tier.replaced > 0 {
			pace = tier.seconds / tier.replaced
		}
		seconds += tier.left * pace
	}
	var soak time.Duration
	for _, hold := range status.Holds {
		soak = max(soak, hold.Until.Sub(now))
	}
	left := soak + time.Duration(seconds/max(1, working)*float64(time.Second))
	return left, left >= time.Second
}
