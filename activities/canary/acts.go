package canary

import (
	"cmp"

	"stagger.dev/stagger/config/plan"
)

// verb is a kind of write. Its value is a part of the move's ID, so it must stay.
type verb string

const (
	// prepare stores the baseline and creates the contender.
	prepare verb = "prepare"
	// retarget gives the contender the template that the goal needs.
	retarget verb = "retarget"
	// scale sets a side's replicas.
	scale verb = "scale"
	// fence pauses the incumbent and gives each side a Service.
	fence verb = "fence"
	// shift sets the sides' weights in the route.
	shift verb = "shift"
	// settle notes that the route has been accepted, which starts the time for the traffic to follow.
	settle verb = "settle"
	// rewrite gives the incumbent the goal's template: it promotes the change, or takes it back.
	rewrite verb = "rewrite"
	// restore points the route at the user's own Services again.
	restore verb = "restore"
	// dismantle removes the contender and the sides' Services.
	dismantle verb = "dismantle"
)

// act is a write, or with no verb a wait. The zero value says that nothing is needed.
type act struct {
	verb     verb
	role     role
	replicas int
	weights  plan.Shares
	waitsFor string
}

func (a act) none() bool { return a == act{} }

func (a act) writes() bool { return a.verb != "" }

func (a act) waitsForIncumbent() bool { return a.role == incumbent && !a.writes() }

// The functions below are what a course is made of. Each returns the zero act if it is not needed, so that cmp.Or picks
// the first act of a list that is.

func when(needed bool, a act) act {
	if needed {
		return a
	}
	return act{}
}

func (f facts) grow(r role, replicas int) act {
	return when(f.mayScale(r) && f.side(r).replicas < replicas, act{verb: scale, role: r, replicas: replicas})
}

func (f facts) shrink(r role, replicas int) act {
	return when(f.mayScale(r) && f.side(r).replicas > replicas, act{verb: scale, role: r, replicas: replicas})
}

func (f facts) mayScale(r role) bool { return r == contender || !f.autoscaled }

// shed scales a side's ailing pods away. It leaves a side that has two templates alone: one ReplicaSet removes its ailing
// pods first, but two would share the cut between them.
func (f facts) shed(r role) act {
	s := f.side(r)
	kept := max(s.replicas-s.ailing, min(s.available, s.replicas))
	return when(s.outdated == 0, f.shrink(r, kept))
}

// await waits until a side has so many available pods, and for the contender until all have its template.
func (f facts) await(r role, replicas int) act {
	s := f.side(r)
	updating := r == contender && s.outdated > 0
	return when(s.available < replicas || updating, f.waitFor(r))
}

// awaitRewrite waits for the incumbent's own update. That comes before it grows, since it would grow on both templates.
func (f facts) awaitRewrite() act {
	return when(f.promoting() && f.incumbent.outdated > 0, f.waitFor(incumbent))
}

// awaitTraffic waits until the gateways follow the route. They accept it before they do, and don't say when they have.
func (f facts) awaitTraffic() act {
	return cmp.Or(act{waitsFor: f.unaccepted}, when(f.untimed, act{verb: settle}), act{waitsFor: f.moving})
}

func (f facts) waitFor(r role) act {
	return act{role: r, waitsFor: cmp.Or(f.side(r).lacks, "the "+string(r)+"'s pods")}
}

// shift sets the route's weights, once each side that gets traffic has an endpoint.
func (f facts) shift(weights plan.Shares) act {
	return when(!f.split || f.weights != weights, cmp.Or(
		when(weights.Incumbent > 0, act{waitsFor: f.incumbent.unlisted}),
		when(weights.Contender > 0, act{waitsFor: f.contender.unlisted}),
		act{verb: shift, weights: weights},
	))
}
