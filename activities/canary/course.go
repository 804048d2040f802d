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
	// autoscaled says that the incumbent's replicas are not Stagger's to write.
	autoscaled           bool
	incumbent, contender side
	// stale says that the contender has another template than the goal needs of it.
	stale bool

	routed bool
	// hasServices says that a side has a Service. fenced says that both have, and that each selects its side and will go
	// on doing so.
	hasServices, fenced bool
	// split says that the route names the sides' Services, with these weights.
	split   bool
	weights plan.Shares
	// unaccepted says what the route's present generation waits for, if anything.
	unaccepted string
}

// side is one of the two Deployments. Its texts read well after "waits for".
type side struct {
	replicas, available, outdated int
	// unsettled is set while pods that count as available may already be on their way out.
	unsettled string
	// lacks is why it doesn't have all its pods updated and available, and nothing else.
	lacks string
	// unlisted is set while its own Service has no endpoint.
	unlisted string
}

type verb string

const (
	prepare   verb = "prepare"
	retarget  verb = "retarget"
	scale     verb = "scale"
	fence     verb = "fence"
	shift     verb = "shift"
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

// cover lets the contender carry the whole load, so that the incumbent's own rolling update costs no capacity.
func (f facts) cover() act {
	return cmp.Or(
		when(f.stale, act{verb: retarget}),
		f.grow(contender, f.full),
		f.await(contender, f.full),
		when(f.split && f.weights.Incumbent != 0, f.shift(plan.Shares{Contender: 100})),
		when(f.hasServices, f.awaitRoute()),
		act{verb: rewrite},
	)
}

// stand gives each side its capacity and traffic.
func (f facts) stand() act {
	incumbents, contenders := share(f.full, f.capacity.Incumbent), share(f.full, f.capacity.Contender)
	return cmp.Or(
		f.awaitRewrite(),
		f.grow(incumbent, incumbents),
		when(f.routed, f.divide()),
		when(f.stale, act{verb: retarget}),
		f.grow(contender, contenders),
		f.await(contender, contenders),
		f.await(incumbent, incumbents),
		when(f.routed, cmp.Or(f.shift(f.traffic), f.awaitRoute())),
		f.shrink(incumbent, incumbents),
		f.shrink(contender, contenders),
	)
}

// divide points the route at a Service per side. The user's Service selects both sides, so a contender that started
// before this would get traffic that no step gave it.
func (f facts) divide() act {
	return cmp.Or(
		when(!f.hasServices, f.awaitRoute()),
		when(!f.fenced, cmp.Or(when(f.incumbent.outdated > 0, f.waitFor(incumbent)), act{verb: fence})),
		when(f.contender.replicas == 0 && !f.split, f.shift(plan.Shares{Incumbent: 100})),
		when(f.contender.replicas == 0 && f.weights.Contender == 0, f.awaitRoute()),
	)
}

// retire gives the incumbent its capacity, then the traffic, and only then removes the contender.
func (f facts) retire() act {
	carrying := f.contender.available > 0
	if f.split {
		carrying = f.weights.Contender != 0
	}
	return cmp.Or(
		f.awaitRewrite(),
		f.grow(incumbent, f.full),
		when(carrying || f.rewritten, f.await(incumbent, f.full)),
		// Restoring the route first would hand the contender traffic again, through the user's Service.
		when(f.split && f.fenced, cmp.Or(
			when(carrying, f.shift(plan.Shares{Incumbent: 100})),
			when(f.contender.replicas > 0, cmp.Or(f.awaitRoute(), f.shrink(contender, 0))),
		)),
		when(f.split, act{verb: restore}),
		when(f.hasServices, f.awaitRoute()),
		f.shrink(contender, 0),
		when(f.contender.lacks != "", f.waitFor(contender)),
		when(f.rewritten && !f.fenced && f.incumbent.lacks != "", f.waitFor(incumbent)),
		act{verb: dismantle},
	)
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

func (f facts) awaitRoute() act { return act{waitsFor: f.unaccepted} }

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
