package rollout

import "slices"

// Suspects returns a bar for each cluster, of the revisions that it has yet to run.
func (r Reading) Suspects() (bars Bars) {
	for _, cluster := range r.Where(func(revision Revision) bool { return !revision.Done }).byCluster() {
		var bar Bar
		for _, revision := range cluster {
			bar = append(bar, revision.key())
		}
		bars = bars.With(bar)
	}
	return bars
}

// Blame returns the bars for a failure of the rollout that began with this reading. It blames the change to the tier
// that failed; if there is none, those to its cluster; and if there are none, all.
func (r Reading) Blame(failure Failure) Bars {
	cluster := r.In(failure.Cluster)
	for _, near := range []Reading{cluster.Where(func(revision Revision) bool { return revision.Tier == failure.Tier }), cluster} {
		if bars := near.Suspects(); len(bars) > 0 {
			return bars
		}
	}
	return r.Suspects()
}

// A Bar names revisions, of different tiers, that together halted or were given up. An edit to any of them gets past it.
type Bar []string

// in returns the bar's revisions in a cluster, if that has them all.
func (b Bar) in(cluster Reading) (Reading, bool) {
	found := cluster.Where(func(revision Revision) bool { return slices.Contains(b, revision.key()) })
	return found, len(found) == len(b)
}

// Bars are the revisions that an Autoroll does not roll again, oldest first.
type Bars []Bar

// maxBars keeps a workflow's input small, however long it lives.
const maxBars = 1000

// With adds bars, and drops the oldest if there are too many.
func (b Bars) With(more ...Bar) Bars {
	all := slices.Clone(b)
	for _, bar := range more {
		all = append(slices.DeleteFunc(all, func(other Bar) bool { return slices.Equal(other, bar) }), bar)
	}
	return all[max(0, len(all)-maxBars):]
}

// Against returns a barred revision that a rollout of the reading would roll.
func (b Bars) Against(reading Reading) (Revision, bool) {
	for _, cluster := range reading.byCluster() {
		for _, bar := range b {
			if found, all := bar.in(cluster); all && !found.Done() {
				return found.Where(func(revision Revision) bool { return !revision.Done })[0], true
			}
		}
	}
	return Revision{}, false
}

// Outstanding drops the bars whose revisions run wherever they are meant to. Somebody has rolled those after all, and a
// later revert must be able to return to them.
func (b Bars) Outstanding(reading Reading) Bars {
	clusters := reading.byCluster()
	return slices.DeleteFunc(slices.Clone(b), func(bar Bar) (runs bool) {
		for _, cluster := range clusters {
			found, all := bar.in(cluster)
			if all && !found.Done() {
				return false
			}
			runs = runs || all
		}
		return runs
	})
}
