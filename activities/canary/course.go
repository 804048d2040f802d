package canary

import (
	"cmp"

	"stagger.dev/stagger/config/plan"
)

// role names a side of the canary.
type role string

const (
	incumbent role = "incumbent"
	contender role = "contender"
)

// facts is all that decides what comes next for one Deployment.
type facts struct {
	// capacity and traffic are those of the goal. They are zero if no canary is to stand.
	capacity, traffic plan.Shares
	// rewrite says that the incumbent's template is not the goal's, and rewritten that the canary has changed it.
	rewrite, rewritten bool

	// open says that there is a baseline to return to, and prepared that it is up to date and has its contender.
	open, prepared bool
	// abandoned says that an earlier rollout left a contender.
	abandoned bool
	// full is the number of replicas that is 100 percent.
	full int
	// basis is what the contender's share is of. It is full, unless an autoscaler has moved that since the step began.
	basis int
	// trial is the fewest pods that must have run the change before the incumbent gets it. A rollback needs none.
	trial int
	// spare is how many pods the incumbent's own strategy lets it do without.
	spare int
	// autoscaled says that the incumbent's replicas are not Stagger's to write.
	autoscaled bool
	// inflatable says that the autoscaler answers each pod of the contender with more of the incumbent.
	inflatable           bool
	incumbent, contender side
	// stale says that the contender has another template than the goal needs of it.
	stale bool
	// stalled says that the incumbent is stuck in an update of its own, and that its Service goes by the pods that work.
	stalled bool

	routed bool
	// hasServices says that a side has a Service. fenced says that both have, and that each selects its side and will go
	// on doing so.
	hasServices, fenced bool
	// split says that the route names the sides' Services, with these weights.
	split   bool
	weights plan.Shares
	// unaccepted says what the route's present generation waits for, if anything.
	unaccepted string
	// untimed says that nobody has noted yet when that generation was accepted.
	untimed bool
	// moving is set from then until the traffic has had time to follow.
	moving string
}

// side is one of the two Deployments. Its texts read well after "waits for".
type side struct {
	replicas, available, outdated int
	// onProbation counts the pods that get traffic and are not yet available.
	onProbation int
	// ailing counts the pods that are not worth waiting for: hopeless ones, and those that have long been unavailable.
	ailing int
	// unplaced counts the pods that no node or quota has room for.
	unplaced int
	// crowded says that these have long been the only new pods that it lacks.
	crowded bool
	// unsettled is set while pods that count as available may already be on their way out.
	unsettled string
	// lacks is why it doesn't have all its pods updated and available, and nothing else.
	lacks string
	// unlisted is set while its own Service has no endpoint.
	unlisted string
}

func (s side) serves() bool { return s.available+s.onProbation > 0 }

type verb string

const (
	prepare   verb = "prepare"
	retarget  verb = "retarget"
	scale     verb = "scale"
	fence     verb = "fence"
	shift     verb = "shift"
	settle    verb = "settle"
	rewrite   verb = "rewrite"
	restore   verb = "restore"
	dismantle verb = "dismantle"
)

// act is a write, or with no verb a wait. The zero value says that the goal is reached.
type act struct {
	verb     verb
	role     role
	replicas int
	weights  plan.Shares
	waitsFor string
}

// next lists the acts of a course in order, of which the first that is needed is due.
func (f facts) next() act {
	needed := f.rewrite || f.partial() || f.abandoned
	switch unsettled := cmp.Or(f.incumbent.unsettled, f.contender.unsettled); {
	case needed && !f.prepared:
		return act{verb: prepare}
	case !f.open:
		return act{}
	case unsettled != "":
		return act{waitsFor: unsettled}
	case f.rewrite:
		return f.cover()
	case f.partial():
		return f.stand()
	}
	return f.retire()
}

func (f facts) partial() bool { return f.capacity != plan.Shares{} }

// cover lets the contender carry the whole load, so that the incumbent's own rolling update costs no capacity. If it
// can't, the user's Service takes over, which has the pods of both sides, and the incumbent's strategy sets the cost.
func (f facts) cover() act {
	contenders := max(f.basis, f.trial)
	if f.inflatable {
		contenders = max(f.contender.replicas, f.trial)
	}
	tried := f.contender.available-f.contender.outdated >= f.trial
	outOfRoom := f.contender.crowded && tried
	carriesAll := f.contender.available >= f.full && !outOfRoom
	return cmp.Or(
		when(f.stale, act{verb: retarget}),
		f.grow(contender, contenders),
		when(f.contender.unplaced > 0, f.shed(incumbent)),
		when(!outOfRoom, f.await(contender, contenders)),
		when(f.split && carriesAll && f.weights.Incumbent != 0, f.shift(plan.Shares{Contender: 100})),
		when(f.split && !carriesAll, act{verb: restore}),
		when(f.hasServices, f.awaitTraffic()),
		act{verb: rewrite},
	)
}

// stand gives each side its capacity and traffic.
func (f facts) stand() act {
	incumbents, contenders := share(f.full, f.capacity.Incumbent), share(max(f.basis, 1), f.capacity.Contender)
	// The change may be what mends the incumbent, so its ailing pods hold up only a step that gives it more to do.
	incumbentGains := f.rewritten || f.contender.replicas > contenders || (f.split && favoursIncumbent(f.traffic, f.weights))
	incumbentStarts := f.incumbent.available+f.incumbent.ailing < incumbents
	return cmp.Or(
		f.awaitRewrite(),
		f.grow(incumbent, incumbents),
		when(f.routed, f.divide()),
		when(f.stale, act{verb: retarget}),
		f.grow(contender, contenders),
		when(f.contender.crowded && f.contender.outdated == 0, f.makeWay(incumbents)),
		f.await(contender, contenders),
		when(incumbentGains || incumbentStarts, f.await(incumbent, incumbents)),
		when(f.routed, cmp.Or(f.shift(f.traffic), f.awaitTraffic())),
		f.shrink(incumbent, incumbents),
		f.shrink(contender, contenders),
	)
}

// makeWay frees room for a contender that has none, by taking the incumbent toward its share as far as the contender's
// pods make up for. A resume needs that: it takes in one go a way that the plan took in steps.
func (f facts) makeWay(incumbents int) act {
	kept := max(incumbents, f.full-f.contender.available)
	weights := plan.Shares{Incumbent: kept, Contender: f.contender.available}
	if favoursIncumbent(f.traffic, weights) {
		weights = f.traffic
	}
	return when(f.shrink(incumbent, kept) != act{}, cmp.Or(
		when(f.routed, cmp.Or(f.shift(weights), f.awaitTraffic())),
		f.shrink(incumbent, kept),
	))
}

// divide points the route at a Service per side. The user's Service selects both sides, so a contender that started
// before this would get traffic that no step gave it.
func (f facts) divide() act {
	return cmp.Or(
		when(!f.hasServices, act{waitsFor: f.unaccepted}),
		when(!f.fenced, cmp.Or(when(f.incumbent.outdated > 0 && !f.stalled, f.waitFor(incumbent)), act{verb: fence})),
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
	coverFails := f.rewritten && !f.fenced && f.contender.ailing > 0
	awaitIncumbent := when(!f.incumbentCanServe(), f.waitFor(incumbent))
	return cmp.Or(
		when(f.split && coverFails, act{verb: restore}),
		f.giveWay(),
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
		when(f.rewritten && !f.fenced && f.incumbent.lacks != "", f.waitFor(incumbent)),
		awaitIncumbent,
		act{verb: dismantle},
	)
}

// incumbentCanServe reports whether the incumbent can do without the contender. One with ailing pods can if its own
// strategy allows for that many, or if the contender has nothing to offer.
func (f facts) incumbentCanServe() bool {
	short := f.full - f.incumbent.available
	bearable := short <= f.spare || !f.contender.serves()
	return short <= 0 || (!f.rewritten && short <= f.incumbent.ailing && bearable)
}

// giveWay frees room for an incumbent that has none, by taking from the contender the pods that the load doesn't need.
// A promotion first gives a cluster time to add nodes, since its cover is lost this way.
func (f facts) giveWay() act {
	if !f.incumbent.crowded && (f.rewritten || f.incumbent.unplaced == 0) {
		return act{}
	}
	serving := min(f.incumbent.available, f.incumbent.replicas, f.full)
	byPods := plan.Shares{Incumbent: serving, Contender: f.full - serving}
	overloaded := f.weights.Contender < 0 || favoursIncumbent(byPods, f.weights)
	return cmp.Or(f.shed(contender), when(f.contender.replicas > byPods.Contender, cmp.Or(
		when(f.split && !f.fenced, act{verb: restore}),
		when(f.split && overloaded, f.shift(byPods)),
		when(f.hasServices, f.awaitTraffic()),
		f.shrink(contender, byPods.Contender),
	)))
}

// shed scales a side's ailing pods away. Its ReplicaSet removes those first, but two would share the cut between them.
func (f facts) shed(r role) act {
	s := f.side(r)
	return when(s.outdated == 0, f.shrink(r, max(s.replicas-s.ailing, min(s.available, s.replicas))))
}

// favoursIncumbent reports whether some weights give the incumbent a larger part of the traffic than others do.
func favoursIncumbent(weights, than plan.Shares) bool {
	return weights.Incumbent*than.Contender > than.Incumbent*weights.Contender
}

func (f facts) grow(r role, replicas int) act {
	return when(f.scales(r) && f.side(r).replicas < replicas, act{verb: scale, role: r, replicas: replicas})
}

func (f facts) shrink(r role, replicas int) act {
	return when(f.scales(r) && f.side(r).replicas > replicas, act{verb: scale, role: r, replicas: replicas})
}

func (f facts) scales(r role) bool { return r == contender || !f.autoscaled }

func (f facts) await(r role, replicas int) act {
	s := f.side(r)
	return when(s.available < replicas || (r == contender && s.outdated > 0), f.waitFor(r))
}

// awaitRewrite comes before the incumbent grows: in the middle of its update, it would grow on both templates.
func (f facts) awaitRewrite() act {
	return when(f.rewritten && !f.fenced && f.incumbent.outdated > 0, f.waitFor(incumbent))
}

// awaitTraffic waits until the gateways follow the route. They accept it before they do, and don't say when they have.
func (f facts) awaitTraffic() act {
	return cmp.Or(act{waitsFor: f.unaccepted}, when(f.untimed, act{verb: settle}), act{waitsFor: f.moving})
}

func (f facts) waitFor(r role) act {
	return act{role: r, waitsFor: cmp.Or(f.side(r).lacks, "the "+string(r)+"'s pods")}
}

func (f facts) shift(weights plan.Shares) act {
	return when(!f.split || f.weights != weights, cmp.Or(
		when(weights.Incumbent > 0, act{waitsFor: f.incumbent.unlisted}),
		when(weights.Contender > 0, act{waitsFor: f.contender.unlisted}),
		act{verb: shift, weights: weights},
	))
}

func (f facts) side(r role) side {
	if r == incumbent {
		return f.incumbent
	}
	return f.contender
}

func when(needed bool, a act) act {
	if needed {
		return a
	}
	return act{}
}

// share is a percentage of the replicas, rounded up.
func share(replicas, percent int) int { return (replicas*percent + 99) / 100 }
