package workflows

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// A halted rollout watches nothing, and may have no worker, so it leaves no canary standing: each gives its traffic and
// its share back before the state reads Halted. A paused one keeps its canaries, and watches them.

// withdrawal is the outcome of putting a tier's canary away for the present halt.
type withdrawal struct {
	// Left says why the canary still stands, if it does.
	Left string `json:"left,omitempty"`
}

// canaries lists the tiers that may have a canary standing.
func (r *root) canaries() (places []place) {
	r.eachTier(func(c *clusterRun, t *tierRun) {
		if r.evidence && !c.Skipped && !t.Former && t.Marked && t.Cursor.Touched && r.spec(t).Traits().TakesShares {
			places = append(places, place{c, t})
		}
	})
	return places
}

// withdrawing reports whether a halt has canaries yet to put away.
func (r *root) withdrawing() bool {
	return r.Halted && slices.ContainsFunc(r.canaries(), func(at place) bool { return at.tier.Withdrawal == nil })
}

// mindCanaries looks after the canaries of a rollout at rest, until ctx is cancelled. It returns a function that waits
// until it writes no more.
func (r *root) mindCanaries(ctx workflow.Context) (wait func()) {
	places, group := r.canaries(), workflow.NewWaitGroup(ctx)
	switch {
	case len(places) == 0:
	case r.Halted:
		places = slices.DeleteFunc(places, func(at place) bool { return at.tier.Withdrawal != nil })
		for _, at := range places {
			r.startOver(at.tier)
		}
		group.Go(ctx, func(ctx workflow.Context) { inParallel(ctx, places, r.fanOut(), r.withdraw) })
	case r.Paused:
		admit := turnstile(ctx, len(places), r.fanOut())
		for _, at := range places {
			workflow.Go(ctx, func(ctx workflow.Context) {
				if admit(ctx) {
					r.watchPaused(ctx, at)
				}
			})
		}
	}
	return func() {
		lasting, _ := workflow.NewDisconnectedContext(ctx)
		group.Wait(lasting)
	}
}

// startOver has a resume set a tier's canary up again, and pass the holds that it stood at anew. The moves in flight are
// dropped: one that waits for the contender's pods would never finish, and a canary's course needs no memory.
func (r *root) startOver(t *tierRun) {
	if t.Phase == rollout.Partial {
		t.aim(t.Goal)
	}
	for _, flight := range t.Cursor.Flights {
		if flight.Unit != "" && !flight.Unconfirmed {
			t.Cursor.Replaced++
		}
	}
	t.Reached, t.Hold, t.Cursor.Flights, t.Cursor.Blocker = false, holdRun{}, nil, nil
	t.View.InFlight, t.View.WaitsFor = nil, ""
	if r.Back == nil {
		r.reopenStepHolds()
	}
	r.publish()
}

// reopenStepHolds voids what has passed of the step's present list of holds, approvals included.
func (r *root) reopenStepHolds() {
	stop := r.Route[r.Step]
	holds, passed := stop.After, r.Hold.Index
	if r.Hold.Passed {
		passed++
	}
	switch r.Stage {
	case stageBefore:
		holds = stop.Before
	case stageEnding:
		r.Stage, passed = stageAfter, len(holds)
	case stageRolling, stageAfter:
	}
	for _, hold := range first(holds, passed) {
		r.Granted = slices.DeleteFunc(r.Granted, func(g grant) bool { return g == grant{Approval: hold.Approval} })
	}
	r.Hold = holdRun{}
}

// withdraw puts one tier's canary away. It reports false if it was interrupted.
func (r *root) withdraw(ctx workflow.Context, at place) bool {
	request := withCursor(r.request(at), at.tier.Cursor)
	request.Goal.Withdraw = true
	patience := request.Tier.Timeout()
	// A cluster that has timed out may be away, and has had its time.
	if slices.ContainsFunc(r.Failures, func(f rollout.Failure) bool { return f.TimedOut && f.Cluster == request.Cluster.Name }) {
		patience = min(patience, time.Minute)
	}
	leftovers, err := cleanUp(ctx, request, attemptsFor(patience))
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		leftovers.Left = []string{"its canary may still stand: " + err.Error()}
	}
	at.tier.Withdrawal = &withdrawal{Left: rollout.Clip(strings.Join(leftovers.Left, "; "), maxLine)}
	if left := at.tier.Withdrawal.Left; left != "" {
		r.note(ctx, at, "Not withdrawn: "+left)
	} else {
		r.note(ctx, at, "The incumbent has its capacity and traffic back")
	}
	return true
}

// watchPaused halts a paused rollout if a tier's canary fails. A move in flight is watched by the leg that finishes it.
func (r *root) watchPaused(ctx workflow.Context, at place) {
	t := at.tier
	cluster, tier := r.names(at)
	c := call{activity: rollout.ActivityAwait, summary: "Watch the paused canary of " + tier + " in " + cluster, cluster: at.cluster.Cluster}
	for until(ctx, func() bool { return t.leg == nil && !t.Cursor.Flying() }) && ctx.Err() == nil {
		request := rollout.AwaitRequest{Request: withCursor(r.request(at), t.Cursor)}
		request.Monitoring, request.Goal.Withdraw = true, t.Phase != rollout.Partial
		sighting, err := execute[rollout.Sighting](ctx, c, request)
		if err != nil {
			sighting = unseen(err)
		}
		if failure := sighting.Survey.Failure; failure != nil && ctx.Err() == nil {
			r.fail(ctx, at, *failure)
			return
		}
	}
}

// forgetWithdrawals begins a new halt, whose canaries are all yet to be put away.
func (r *root) forgetWithdrawals() {
	r.eachTier(func(_ *clusterRun, t *tierRun) { t.Withdrawal = nil })
}

// leftStanding names the canaries that a halt could not put away, as the end of its reason.
func (r *root) leftStanding() string {
	var left []string
	for _, at := range r.canaries() {
		if w := at.tier.Withdrawal; w != nil && w.Left != "" {
			left = append(left, r.where(at)+": "+w.Left)
		}
	}
	if len(left) == 0 {
		return ""
	}
	return "; not withdrawn in " + clauses(left)
}
