package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// root is a running Rollout workflow.
//
// It works in passes. A pass takes the checkpoint as far as it can in the direction that the controls have set.
// Whatever changes that direction interrupts the pass, which ends once its children have handed back their cursors.
type root struct {
	checkpoint
	inbox     *inbox
	interrupt workflow.CancelFunc
	// legs finds the tier of an open child by its workflow ID.
	legs    map[string]place
	reports workflow.ReceiveChannel
	// launching counts the children that have been asked for and have not started.
	launching int
	outflow   outflow
	// holding counts the holds that are being waited for.
	holding int
	// stops counts the pauses and rollbacks that have been accepted.
	stops int
	// replacement is a checked plan that waits to supersede the current one.
	replacement *successor
	// autorolled says that an Autoroll started the rollout, and renewal is its request while that is being checked.
	autorolled bool
	renewal    *rollout.Renewal
	// loaded says that the plan has been read. Controls wait for that.
	loaded      bool
	cancelled   bool
	historyFull bool
	// evidence says that the run may issue the commands that histories of format 1 lack. See adoptEvidence.
	evidence         bool
	askedForEvidence int
	// outcome is set when nothing is left but to clean up, and endedAt after that.
	outcome   rollout.State
	endedAt   time.Time
	publisher publisher
}

// place is one tier in one cluster.
type place struct {
	cluster *clusterRun
	tier    *tierRun
}

// runRollout takes a plan, or in its place the checkpoint of an earlier run.
func runRollout(outer workflow.Context, input converter.RawValue, carried *checkpoint) (rollout.Status, error) {
	// Cancellation means abort, which has cleaning up to do, so nothing runs under the context that it cancels.
	ctx, _ := workflow.NewDisconnectedContext(outer)
	r := &root{inbox: inboxOf(ctx), interrupt: func() {}, legs: map[string]place{}}
	r.begin(ctx, carried)
	if err := r.serve(ctx, outer); err != nil {
		return rollout.Status{}, err
	}
	if carried == nil {
		r.program = r.load(ctx, planText(input))
		r.note(ctx, place{}, "Started")
	}
	r.loaded = true

	for r.outcome == "" {
		if r.readyToContinue(ctx) {
			return rollout.Status{}, workflow.NewContinueAsNewError(ctx, rollout.WorkflowRollout, nil, r.checkpoint)
		}
		r.pass(ctx)
	}
	r.close(ctx)

	status := r.status()
	switch {
	case len(r.Problems) > 0:
		return status, temporal.NewNonRetryableApplicationError(status.Reason, rollout.ErrorRefused, nil, status)
	case r.cancelled && r.outcome == rollout.Aborted:
		return status, temporal.NewCanceledError(status)
	}
	return status, nil
}

func (r *root) begin(ctx workflow.Context, carried *checkpoint) {
	info := workflow.GetInfo(ctx)
	r.Owner.ID = info.FirstRunID
	if carried != nil {
		r.checkpoint = *carried
	}
	r.Owner.Name = info.WorkflowExecution.ID
	r.autorolled = info.ParentWorkflowExecution != nil && info.ParentWorkflowExecution.ID == rollout.AutorollID(r.Owner.Name)
	if r.StartedAt.IsZero() {
		r.StartedAt = workflow.Now(ctx)
	}
	// The control that reopens a closed rollout was recorded by a query, which has no clock.
	if last := len(r.Controls) - 1; last >= 0 && r.Controls[last].At.IsZero() {
		r.Controls[last].At = r.StartedAt
		r.note(ctx, place{}, "Rolling back "+r.Why)
	}
}

func (r *root) pass(ctx workflow.Context) {
	pass, interrupt := workflow.WithCancel(ctx)
	defer interrupt()
	r.interrupt = interrupt
	r.adoptEvidence(ctx)
	r.publish()
	r.eachTier(func(c *clusterRun, t *tierRun) {
		// No leg will visit a skipped cluster again, and nothing waits for it.
		if c.Skipped && t.Cursor.LockSought {
			workflow.Go(pass, func(ctx workflow.Context) { r.release(ctx, place{c, t}) })
		}
	})

	switch {
	case r.Aborting:
		r.outcome = rollout.Aborted
	case r.replacement != nil:
		r.supersede(ctx)
	case len(r.Problems) > 0 && !slices.ContainsFunc(r.Clusters, unchecked):
		r.outcome = rollout.Aborted
	case r.Paused || r.Halted || r.renewal != nil:
		r.rest(pass)
	case r.Back != nil:
		r.goBack(pass)
	case slices.ContainsFunc(r.Clusters, unchecked):
		r.preflight(pass, &r.program, startPatience)
	default:
		r.goForward(pass)
	}
}

// rest lets the moves in flight finish, and then waits for a control. It adds nothing to the history as it waits.
func (r *root) rest(ctx workflow.Context) {
	wait := r.mindCanaries(ctx)
	defer wait()
	var busy []place
	r.eachTier(func(c *clusterRun, t *tierRun) {
		if !c.Skipped && (t.Cursor.Flying() || t.Cursor.LockSought) {
			busy = append(busy, place{c, t})
		}
	})
	inParallel(ctx, busy, len(busy), func(ctx workflow.Context, at place) bool {
		for again := true; again; again = ctx.Err() == nil && at.tier.Cursor.Flying() {
			r.runLeg(ctx, at, finishing)
		}
		return true
	})
	until(ctx, func() bool { return false })
}

// watchHistory interrupts the pass when it is time to continue as new.
func (r *root) watchHistory(ctx workflow.Context) {
	const largePlan, ceiling = 64 << 10, 30 << 20
	until(ctx, func() bool { return workflow.GetInfo(ctx).GetContinueAsNewSuggested() })
	// A large plan fills a history by being sent out. Those who got it need a while to achieve something with it.
	if r.Size > largePlan {
		options := workflow.AwaitOptions{Timeout: time.Minute, TimerOptions: workflow.TimerOptions{Summary: "Continue as new in a minute"}}
		_, _ = workflow.AwaitWithOptions(ctx, options, func() bool { return workflow.GetInfo(ctx).GetCurrentHistorySize() > ceiling })
	}
	r.historyFull = true
	r.interrupt()
}

// readyToContinue is called between passes, when no child is open. If the history is long, it waits until no control is
// unread or unanswered.
func (r *root) readyToContinue(ctx workflow.Context) bool {
	if !r.historyFull {
		return false
	}
	urgent := func() bool { return r.replacement != nil || r.renewal != nil || r.Aborting }
	until(ctx, func() bool { return urgent() || r.settled(ctx) })
	return !urgent()
}

func (r *root) settled(ctx workflow.Context) bool {
	return r.inbox.empty() && workflow.AllHandlersFinished(ctx) && !r.publisher.stale
}

// fail stops the spread: it halts the rollout, or turns it round if the plan asks for that.
func (r *root) fail(ctx workflow.Context, at place, failures ...rollout.Failure) {
	const maxFailures = 10
	if !r.Halted {
		r.Failures = nil
		r.forgetWithdrawals()
	}
	for _, failure := range failures {
		failure.Cluster, failure.Tier = r.names(at)
		failure.Superseded = failure.Superseded || r.overtaken(at)
		if len(r.Failures) < maxFailures {
			r.Failures = append(r.Failures, failure)
			r.note(ctx, at, "Failed: "+failure.Error())
		}
	}
	// A failure during a pause halts: a pause promises that nothing starts. So does a newer change under an Autoroll,
	// which a rollback would take for the revert and roll with no preflight.
	newerChange := r.renewal != nil || r.awaitsRenewal()
	if r.Plan.OnFailure == plan.Rollback && r.Back == nil && !r.Paused && !r.Halted && !r.Aborting && !newerChange {
		r.turnBack(beforeAll, fmt.Sprintf("after a failure: %s", locate(r.Failures[0])))
		r.note(ctx, place{}, "Rolling back, as onFailure asks")
		return
	}
	r.Halted = true
	r.interrupt()
}

func (r *root) names(at place) (cluster, tier string) {
	if at.cluster != nil {
		cluster = at.cluster.Cluster.Name
	}
	if at.tier != nil {
		tier = r.spec(at.tier).Name
	}
	return cluster, tier
}

func (r *root) release(ctx workflow.Context, at place) {
	release(ctx, &at.tier.Cursor, rollout.ClusterRequest{Owner: r.Owner, Cluster: at.cluster.Cluster})
}

func (r *root) request(at place) rollout.Request {
	return rollout.Request{
		Owner: r.Owner, Cluster: at.cluster.Cluster, Tier: r.spec(at.tier), Goal: at.tier.Goal, Began: r.Began,
		Recorded: at.cluster.recorded(), Unmade: at.tier.Unmade, Inherits: at.tier.Inherits,
	}
}
