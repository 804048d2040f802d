package nodes

import (
	"slices"
	"time"
)

// clockSlack allows for the worker's clock, by which a move began, being ahead of the one that dates a node.
const clockSlack = time.Minute

// memo is the tier's Memo. Machines don't say whom they replace, and a move is forgotten when it ends. So without it, the
// one node that has come would pass for the replacement of each that went beside its predecessor.
type memo struct {
	// Counted lists the recent members that a surge has added, or that have counted as a move's replacement.
	Counted []string `json:"counted,omitempty"`
}

// claimArrival finds a working node that has come for a flight, and keeps it from the flights that follow in this survey. A
// group's size proves nothing: an autoscaler lowers it when a machine fails to launch or to join.
func (v *view) claimArrival(g *group, f *flight) (found bool) {
	if g.MayMerge {
		return g.has((*unit).arrived)
	}
	arrival := g.first(func(u *unit) bool { return v.unclaimed(u) && u.joinedSince(f.Began) })
	if arrival != nil {
		f.arrivals = []string{arrival.ID}
	}
	return arrival != nil
}

// claimSurge keeps the nodes of a surge from passing for replacements. It leaves one for each repair that still awaits its own.
func (v *view) claimSurge(g *group, f *flight) {
	arrivals := g.where(func(u *unit) bool { return v.unclaimed(u) && u.joinedSince(v.earliestMove()) })
	awaiting := slices.DeleteFunc(g.owed(), func(repair *flight) bool { return len(repair.arrivals) > 0 })
	for _, u := range arrivals[min(len(awaiting), len(arrivals)):] {
		f.arrivals = append(f.arrivals, u.ID)
	}
}

// arrived reports whether the unit is new, up to date and at work. One that has been skipped is taken to work.
func (u *unit) arrived() bool {
	works := u.hasPlace() && u.ready()
	counts := works || u.skipped
	return !u.original && !u.Outdated && counts
}

func (u *unit) joinedSince(began time.Time) bool {
	return u.Node == nil || !u.Node.CreationTimestamp.Time.Before(began.Add(-clockSlack))
}

// earliestMove is when the oldest move in flight began to replace a node, or else now.
func (v *view) earliestMove() time.Time {
	earliest := v.now
	for _, f := range v.flights {
		if f.Member != "" && f.Began.Before(earliest) {
			earliest = f.Began
		}
	}
	return earliest
}

// unclaimed reports whether a unit has arrived, and has not counted for any move.
func (v *view) unclaimed(u *unit) bool {
	claims := func(f *flight) bool { return slices.Contains(f.arrivals, u.ID) }
	return u.arrived() && !slices.Contains(v.memo.Counted, u.ID) && !slices.ContainsFunc(v.flights, claims)
}

// countArrivals adds to the memo what a flight that has landed claimed. It drops the members that are too old for any move,
// present or future, to claim.
func (v *view) countArrivals(landed *flight) {
	if len(landed.arrivals) == 0 {
		return
	}
	counted := slices.Concat(v.memo.Counted, landed.arrivals)
	earliest := v.earliestMove()
	v.memo.Counted = slices.DeleteFunc(counted, func(id string) bool {
		isRecent := func(g *group) bool { return g.byID[id] != nil && g.byID[id].joinedSince(earliest) }
		return !slices.ContainsFunc(v.groups, isRecent)
	})
	slices.Sort(v.memo.Counted)
	v.memo.Counted = slices.Compact(v.memo.Counted)
	v.memoChanged = true
}
