package canary

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// world is a model of a site, in which pods start, routes are accepted and traffic moves only when the course waits for that.
type world struct {
	facts
	goal     rollout.Goal
	promoted bool
	// undoing is the version of the contender.
	undoing bool
	// inForce holds the weights that the gateway may be using. Zero weights are the user's own Service.
	inForce []plan.Shares
}

func newWorld(replicas int, routed, autoscaled bool) *world {
	return &world{inForce: []plan.Shares{{}}, facts: facts{
		full: replicas, basis: replicas, routed: routed, autoscaled: autoscaled, incumbent: side{replicas: replicas, available: replicas},
	}}
}

func (w *world) due() act {
	w.capacity, w.traffic = w.goal.Capacity, w.goal.Traffic
	w.rewrite, w.stale = w.promoted != (w.goal == rollout.Goal{}), w.undoing != w.goal.Undo
	w.fewestTried = 1
	if w.goal.Undo {
		w.fewestTried = 0
	}
	return w.next()
}

func (w *world) do(a act) {
	switch a.verb {
	case prepare:
		w.open, w.prepared, w.undoing = true, true, w.goal.Undo
	case retarget:
		w.undoing, w.contender.outdated = w.goal.Undo, w.contender.replicas
	case scale:
		s := map[role]*side{incumbent: &w.incumbent, contender: &w.contender}[a.role]
		s.replicas, s.available, s.outdated = a.replicas, min(s.available, a.replicas), min(s.outdated, a.replicas)
	case fence:
		w.fenced, w.hasServices = true, true
	case shift, restore:
		w.split, w.weights, w.unaccepted, w.inForce = a.verb == shift, a.weights, "the route", append(w.inForce, a.weights)
	case settle:
		w.untimed, w.moving = false, "the traffic"
	case rewrite:
		// At its worst, the incumbent's own update takes every pod down, and its Service selects none of the new ones.
		w.promoted, w.rewritten, w.fenced = !w.promoted, true, false
		w.incumbent.available, w.incumbent.outdated = 0, w.incumbent.replicas
	case dismantle:
		w.open, w.prepared, w.rewritten, w.fenced, w.hasServices, w.contender = false, false, false, false, false, side{}
	default:
		w.wait(a.role)
	}
}

func (w *world) wait(r role) {
	switch r {
	case incumbent:
		w.incumbent.available, w.incumbent.outdated = w.incumbent.replicas, 0
	case contender:
		w.contender.available, w.contender.outdated = w.contender.replicas, 0
	default:
		if w.unaccepted != "" {
			w.unaccepted, w.untimed = "", true
		} else {
			w.moving, w.inForce = "", []plan.Shares{w.weights}
		}
	}
}

func (w *world) fault() error {
	if w.incumbent.available+w.contender.available < w.full {
		return fmt.Errorf("%d and %d pods serve", w.incumbent.available, w.contender.available)
	}
	if w.autoscaled && w.incumbent.replicas != w.full {
		return fmt.Errorf("the autoscaler's replicas became %d", w.incumbent.replicas)
	}
	for _, weights := range w.inForce {
		incumbentCopes := w.fenced && w.incumbent.available >= share(w.full, weights.Incumbent)
		contenderCopes := w.hasServices && w.contender.available >= share(w.full, weights.Contender)
		incumbentOverloaded := weights.Incumbent > 0 && !incumbentCopes
		contenderOverloaded := weights.Contender > 0 && !contenderCopes
		if incumbentOverloaded || contenderOverloaded {
			return fmt.Errorf("the weights %v lack pods", weights)
		}
	}
	return nil
}

func randomGoal(random *rand.Rand) rollout.Goal {
	if n := random.IntN(4); n < 2 {
		return rollout.Goal{Undo: n == 0}
	}
	percent := []int{0, 10, 50, 90, 100}[random.IntN(5)]
	traffic := plan.Shares{Incumbent: 100 - percent, Contender: percent}
	spare := func(percent int) int { return min(100, percent+50*random.IntN(3)) }
	return rollout.Goal{Traffic: traffic, Capacity: plan.Shares{Incumbent: spare(traffic.Incumbent), Contender: spare(traffic.Contender)}}
}

func TestAnyGoalCanInterruptAnyOtherWithoutLosingCapacity(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(random.IntN(12), random.IntN(4) > 0, random.IntN(4) == 0)
		var story []any
		for _, acts := range []int{random.IntN(30), random.IntN(30), random.IntN(30), random.IntN(30), 60} {
			w.goal = randomGoal(random)
			story = append(story, w.goal)
			for ; acts > 0 && w.due() != (act{}); acts-- {
				story = append(story, w.due())
				w.do(w.due())
				if err := w.fault(); err != nil {
					t.Fatalf("seed %d: %v after %+v", seed, err, story)
				}
			}
		}
		require.Zero(t, w.due(), "seed %d never arrives", seed)

		incumbents := w.full
		if w.goal.Partial() && !w.autoscaled {
			incumbents = share(w.full, w.goal.Capacity.Incumbent)
		}
		require.Equal(t, incumbents, w.incumbent.replicas, "seed %d", seed)
		require.Equal(t, share(max(w.full, 1), w.goal.Capacity.Contender), w.contender.replicas, "seed %d", seed)
		require.Equal(t, w.goal.Partial(), w.open, "seed %d", seed)
		require.Equal(t, w.goal == rollout.Goal{}, w.promoted, "seed %d", seed)
		if w.routed {
			require.Equal(t, []plan.Shares{w.goal.Traffic}, w.inForce, "seed %d", seed)
		}
	}
}

func TestAContenderThatCarriesNothingIsRemovedThoughTheIncumbentIsUnwell(t *testing.T) {
	f := facts{open: true, full: 4, incumbent: side{replicas: 4, available: 3, lacks: "a pod"}, contender: side{replicas: 1}}
	require.Equal(t, act{verb: scale, role: contender}, f.next())
	f.contender.available = 1
	require.Equal(t, act{role: incumbent, waitsFor: "a pod"}, f.next())
}

func TestSharesRoundUp(t *testing.T) {
	require.Equal(t, []int{0, 1, 1, 2, 4, 0}, []int{share(4, 0), share(4, 1), share(4, 25), share(4, 26), share(4, 100), share(0, 50)})
}
