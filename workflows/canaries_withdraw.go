package workflows

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// withdrawal is the outcome of withdrawing a tier's canary for the present halt.
type withdrawal struct {
	// Left says why the canary may still have its shares, if it may.
	Left string `json:"left,omitempty"`
}

func notYetWithdrawn(at scope) bool { return at.tier.Withdrawal == nil }

// withdrawing reports whether a halt has canaries yet to withdraw.
func withdrawing(state *rolloutState) bool {
	return state.Halted && slices.ContainsFunc(possibleCanaries(state), notYetWithdrawn)
}

// withdraw gives one canary's traffic and capacity back to the incumbent.
func (c *canaries) withdraw(ctx workflow.Context, at scope) bool {
	request := c.state.requestWithCursor(at)
	request.Goal.Withdraw = true
	patience := request.Tier.Timeout()
	// A cluster that has timed out may be away, and has had its time.
	timedOutHere := func(failure rollout.Failure) bool { return failure.TimedOut && failure.Cluster == request.Cluster.Name }
	if slices.ContainsFunc(c.state.Failures, timedOutHere) {
		patience = min(patience, time.Minute)
	}
	leftovers, err := cleanUp(ctx, request, attemptsFor(patience))
	if ctx.Err() != nil {
		return false
	}
	if err != nil {
		leftovers.Left = []string{"its canary may still stand: " + err.Error()}
	}
	left := rollout.Clip(strings.Join(leftovers.Left, "; "), maxLine)
	at.tier.Withdrawal = &withdrawal{Left: left}
	if left != "" {
		c.journal.note(ctx, at, "Not withdrawn: "+left)
	} else {
		c.journal.note(ctx, at, "The incumbent has its capacity and traffic back")
	}
	return true
}

// startOver has a resume set a tier's canary up again, and pass anew the holds that it was at. The moves in flight are
// dropped: one that waits for the contender's pods would never finish, and a canary's course needs no memory.
func startOver(c *checkpoint, tier *tierRun) {
	if tier.Phase == rollout.Partial {
		tier.aim(tier.Goal)
	}
	for _, flight := range tier.Cursor.Flights {
		if flight.Unit != "" && !flight.Unconfirmed {
			tier.Cursor.Replaced++
		}
	}
	tier.Reached = false
	tier.Hold = holdRun{}
	tier.Cursor.Flights = nil
	tier.Cursor.Blocker = nil
	tier.View.InFlight = nil
	tier.View.WaitsFor = ""
	if c.Back == nil {
		reopenStepHolds(&c.planRun)
	}
}

// reopenStepHolds voids what has passed of the step's present list of holds, approvals included.
func reopenStepHolds(run *planRun) {
	list := run.currentStep().After
	passed := run.Hold.Index
	if run.Hold.Passed {
		passed++
	}
	switch run.Part {
	case partBefore:
		list = run.currentStep().Before
	case partEnding:
		run.Part = partAfter
		passed = len(list)
	case partRolling, partAfter:
	}
	for _, hold := range first(list, passed) {
		run.Granted = slices.DeleteFunc(run.Granted, func(given grant) bool { return given == grant{Approval: hold.Approval} })
	}
	run.Hold = holdRun{}
}

// notWithdrawn names the canaries that a halt could not withdraw, as the end of its reason.
func notWithdrawn(state *rolloutState) string {
	var left []string
	for _, at := range possibleCanaries(state) {
		if outcome := at.tier.Withdrawal; outcome != nil && outcome.Left != "" {
			left = append(left, state.where(at)+": "+outcome.Left)
		}
	}
	if len(left) == 0 {
		return ""
	}
	return "; not withdrawn in " + clauses(left)
}
