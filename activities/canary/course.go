package canary

import (
	"cmp"

	"stagger.dev/stagger/config/plan"
)

// next returns the act that is due. There are three courses: to a new template for the incumbent, to a canary step's
// shares, and to no canary. Each lists its acts in order, of which the first that is needed is due.
func (f facts) next() act {
	needsCanary := f.needsContender() || f.abandoned
	unsteady := cmp.Or(f.incumbent.unsteady, f.contender.unsteady)
	switch {
	case needsCanary && !f.prepared:
		return act{verb: prepare}
	case !f.open:
		return act{}
	case unsteady != "":
		return act{waitsFor: unsteady}
	case f.rewrite:
		return f.cover()
	case f.partial():
		return f.shareOut()
	}
	return f.retire()
}

// cover lets the contender carry the whole load, so that the incumbent's own rolling update costs no capacity. If it
// can't, the user's Service takes over, which has the pods of both sides, and the incumbent's strategy sets the cost.
func (f facts) cover() act {
	contenders := max(f.basis, f.fewestTried)
	if f.inflatable {
		contenders = max(f.contender.replicas, f.fewestTried)
	}
	tried := f.contender.available-f.contender.outdated >= f.fewestTried
	outOfRoom := f.contender.crowded && tried
	carriesAll := f.contender.available >= f.full && !outOfRoom
	return cmp.Or(
		when(f.stale, act{verb: retarget}),
		f.grow(contender, contenders),
		when(f.contender.withoutRoom > 0, f.shed(incumbent)),
		when(!outOfRoom, f.await(contender, contenders)),
		when(f.split && carriesAll && f.weights.Incumbent != 0, f.shift(plan.Shares{Contender: 100})),
		when(f.split && !carriesAll, act{verb: restore}),
		when(f.hasServices, f.awaitTraffic()),
		act{verb: rewrite},
	)
}

// shareOut gives each side its capacity, then its traffic, and only then takes from a side the pods that it has too many.
func (f facts) shareOut() act {
	incumbents := share(f.full, f.capacity.Incumbent)
	contenders := share(max(f.basis, 1), f.capacity.Contender)
	// The change may be what mends the incumbent, so its ailing pods delay only a step that gives it more to do.
	gainsTraffic := f.split && favoursIncumbent(f.traffic, f.weights)
	incumbentGains := f.rewritten || f.contender.replicas > contenders || gainsTraffic
	incumbentStarts := f.incumbent.available+f.incumbent.ailing < incumbents
	return cmp.Or(
		f.awaitRewrite(),
		f.grow(incumbent, incumbents),
		when(f.routed, f.divide()),
		when(f.stale, act{verb: retarget}),
		f.grow(contender, contenders),
		when(f.contender.crowded && f.contender.outdated == 0, f.makeRoomForContender(incumbents)),
		f.await(contender, contenders),
		when(incumbentGains || incumbentStarts, f.await(incumbent, incumbents)),
		when(f.routed, cmp.Or(f.shift(f.traffic), f.awaitTraffic())),
		f.shrink(incumbent, incumbents),
		f.shrink(contender, contenders),
	)
}

// makeRoomForContender takes the incumbent toward its share, as far as the contender's pods make up for. A resume needs
// that: it takes in one go a way that the plan took in steps.
func (f facts) makeRoomForContender(incumbents int) act {
	kept := max(incumbents, f.full-f.contender.available)
	weights := plan.Shares{Incumbent: kept, Contender: f.contender.available}
	if favoursIncumbent(f.traffic, weights) {
		weights = f.traffic
	}
	shrink := f.shrink(incumbent, kept)
	return when(!shrink.none(), cmp.Or(
		when(f.routed, cmp.Or(f.shift(weights), f.awaitTraffic())),
		shrink,
	))
}

// divide points the route at a Service per side. The user's Service selects both sides, so a contender that started
// before this would get traffic that no step gave it.
func (f facts) divide() act {
	incumbentUpdating := f.incumbent.outdated > 0 && !f.stalled
	return cmp.Or(
		when(!f.hasServices, act{waitsFor: f.unaccepted}),
		when(!f.fenced, cmp.Or(when(incumbentUpdating, f.waitFor(incumbent)), act{verb: fence})),
		when(f.contender.replicas == 0 && !f.split, f.shift(plan.Shares{Incumbent: 100})),
		when(f.contender.replicas == 0 && f.weights.Contender == 0, f.awaitTraffic()),
	)
}

// retire gives the incumbent its capacity, then the traffic, and only then removes the contender.
func (f facts) retire() act {
	carrying := f.contender.serves()
	if f.split {
		carrying = f.weights.Contender != 0
	}
	// In mid-promotion only the user's Service reaches the pods that the incumbent has left.
	coverFails := f.promoting() && f.contender.ailing > 0
	awaitIncumbent := when(!f.incumbentCanServe(), f.waitFor(incumbent))
	return cmp.Or(
		when(f.split && coverFails, act{verb: restore}),
		f.makeRoomForIncumbent(),
		f.awaitRewrite(),
		f.grow(incumbent, f.full),
		when(carrying || f.rewritten, awaitIncumbent),
		// Restoring the route first would hand the contender traffic again, through the user's Service.
		when(f.split && f.fenced, cmp.Or(
			when(carrying, f.shift(plan.Shares{Incumbent: 100})),
			when(f.contender.replicas > 0, cmp.Or(f.awaitTraffic(), f.shrink(contender, 0))),
		)),
		when(f.split, act{verb: restore}),
		when(f.hasServices, f.awaitTraffic()),
		f.shrink(contender, 0),
		when(f.contender.lacks != "", f.waitFor(contender)),
		when(f.promoting() && f.incumbent.lacks != "", f.waitFor(incumbent)),
		awaitIncumbent,
		act{verb: dismantle},
	)
}

// incumbentCanServe reports whether the incumbent can do without the contender. One with ailing pods can if its own
// strategy allows for that many, or if the contender has nothing to offer.
func (f facts) incumbentCanServe() bool {
	short := f.full - f.incumbent.available
	if short <= 0 {
		return true
	}
	lacksOnlyAilingPods := short <= f.incumbent.ailing
	bearable := short <= f.spare || !f.contender.serves()
	return !f.rewritten && lacksOnlyAilingPods && bearable
}

// makeRoomForIncumbent takes from the contender the pods that the load doesn't need, if the incumbent has no room. A
// promotion first gives a cluster time to add nodes, since its cover is lost this way.
func (f facts) makeRoomForIncumbent() act {
	needsRoomAtOnce := !f.rewritten && f.incumbent.withoutRoom > 0
	if !f.incumbent.crowded && !needsRoomAtOnce {
		return act{}
	}
	serving := min(f.incumbent.available, f.incumbent.replicas, f.full)
	byPods := plan.Shares{Incumbent: serving, Contender: f.full - serving}
	// Negative weights are those of a route whose rules disagree.
	overloaded := f.weights.Contender < 0 || favoursIncumbent(byPods, f.weights)
	return cmp.Or(f.shed(contender), when(f.contender.replicas > byPods.Contender, cmp.Or(
		when(f.split && !f.fenced, act{verb: restore}),
		when(f.split && overloaded, f.shift(byPods)),
		when(f.hasServices, f.awaitTraffic()),
		f.shrink(contender, byPods.Contender),
	)))
}
