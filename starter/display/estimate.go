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
	all, byTier, activeTiers := workOf(status)
	if all.replaced == 0 {
		return 0, false
	}
	var seconds float64
	for _, tier := range byTier {
		pace := all.secondsPerUnit()
		if tier.replaced > 0 {
			pace = tier.secondsPerUnit()
		}
		seconds += float64(tier.left) * pace
	}
	var soak time.Duration
	for _, hold := range status.Holds {
		soak = max(soak, hold.Until.Sub(now))
	}
	// The tiers that are active now show how many work side by side.
	seconds /= float64(max(1, activeTiers))
	left := soak + time.Duration(seconds*float64(time.Second))
	return left, left >= time.Second
}

// work is how long it took to replace some units, and how many are left.
type work struct {
	seconds        float64
	replaced, left int
}

func (w work) plus(other work) work {
	return work{seconds: w.seconds + other.seconds, replaced: w.replaced + other.replaced, left: w.left + other.left}
}

func (w work) secondsPerUnit() float64 { return w.seconds / float64(w.replaced) }

// workOf sums the work up over all clusters: in all, and by the name of the tier.
func workOf(status rollout.Status) (all work, byTier map[string]work, activeTiers int) {
	byTier = map[string]work{}
	for _, cluster := range status.Clusters {
		for _, tier := range cluster.Tiers {
			own := work{seconds: tier.WorkedSeconds, replaced: tier.Replaced}
			active := tier.Phase == rollout.Active
			// In a rollback, only an active tier counts its units toward the earlier goal.
			toCome := tier.Phase != rollout.Done && status.State != rollout.RollingBack
			hasWorkLeft := active || toCome
			if hasWorkLeft && !cluster.Skipped {
				own.left = tier.Units - tier.Done
			}
			if active {
				activeTiers++
			}
			all = all.plus(own)
			byTier[tier.Name] = byTier[tier.Name].plus(own)
		}
	}
	return all, byTier, activeTiers
}
