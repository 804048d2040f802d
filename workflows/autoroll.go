package workflows

import (
	"errors"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// autorollMemory is what one run of an Autoroll hands to the next. Each run starts one rollout at most.
type autorollMemory struct {
	Rollouts int `json:"rollouts,omitempty"`
	// Settled has, by cluster, the change that the last rollout did not complete. Somebody stopped it, or it was refused,
	// so it is not simply started again.
	Settled map[string]string `json:"settled,omitempty"`
	// Lapse is how long Settled holds. Zero means until the change is edited.
	Lapse time.Duration `json:"lapse,omitempty"`
	Last  string        `json:"last,omitempty"`
}

type autoroll struct {
	autorollMemory
	loaded rollout.Loaded
	status rollout.AutorollStatus
}

func runAutoroll(ctx workflow.Context, input converter.RawValue, memory autorollMemory) error {
	a := &autoroll{autorollMemory: memory}
	a.say(ctx, "reading the plan")
	err := workflow.SetQueryHandlerWithOptions(ctx, rollout.QueryStatus, func() (rollout.AutorollStatus, error) { return a.status, nil },
		workflow.QueryHandlerOptions{Description: "Whether a change is awaited or being rolled. Cancel the workflow to stop watching."})
	if err != nil {
		return err
	}
	if err := a.load(ctx, planText(input)); err != nil {
		return err
	}
	if a.Last == "" {
		a.say(ctx, "waiting for a change")
	} else {
		a.say(ctx, "waiting for a change; the last rollout: "+a.Last)
	}
	if a.awaitChange(ctx) {
		if revisions := a.look(ctx, false); ctx.Err() == nil && len(revisions) > 0 {
			a.roll(ctx, input, revisions)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return workflow.NewContinueAsNewError(ctx, rollout.WorkflowAutoroll, input, a.autorollMemory)
}

func (a *autoroll) load(ctx workflow.Context, text []byte) (err error) {
	if a.loaded, err = readPlan(ctx, text, 0); err != nil {
		return err
	}
	problems := a.loaded.Problems
	if slices.ContainsFunc(a.loaded.Plan.Tiers, alwaysPending) {
		problems = append(problems, "a restart or an inPlace pool is always pending, so autoroll would never stop; use `stagger run`")
	}
	if len(problems) > 0 {
		return temporal.NewNonRetryableApplicationError(strings.Join(problems, "\n"), rollout.ErrorRefused, nil)
	}
	a.status = rollout.AutorollStatus{Name: a.loaded.Plan.Name, PlanDigest: a.loaded.Digest, Watching: true}
	return nil
}

func alwaysPending(tier plan.Tier) bool {
	if tier.NodePools != nil {
		return slices.ContainsFunc(tier.NodePools.Pools, func(pool plan.Pool) bool { return pool.InPlace != nil })
	}
	return tier.Workloads != nil && tier.Workloads.Restart
}

// awaitChange reports false if signals have filled the history first. An Autoroll heeds none, but Temporal stores them,
// and would in the end terminate a run that waits for months.
func (a *autoroll) awaitChange(ctx workflow.Context) bool {
	waiting, stop := workflow.WithCancel(ctx)
	defer stop()
	full := false
	workflow.Go(waiting, func(ctx workflow.Context) {
		full = until(ctx, func() bool { return !inboxOf(ctx).empty() && workflow.GetInfo(ctx).GetContinueAsNewSuggested() })
		stop()
	})
	a.look(waiting, true)
	return !full
}

// look returns the revisions of the changes that are pending, by cluster. With wait, it ends at the first new one.
func (a *autoroll) look(ctx workflow.Context, wait bool) map[string]string {
	ctx, stop := workflow.WithCancel(ctx)
	defer stop()
	revisions := map[string]string{}
	inParallel(ctx, a.loaded.Clusters, len(a.loaded.Clusters), func(ctx workflow.Context, itinerary rollout.Itinerary) bool {
		name := itinerary.Cluster.Name
		request := rollout.PendingRequest{Wait: wait, Settled: a.Settled[name], Limit: a.Lapse}
		request.Owner = rollout.Owner{Installation: a.loaded.Installation, Name: a.loaded.Plan.Name, ID: "autoroll"}
		request.Cluster, request.Tiers, request.Began = itinerary.Cluster, a.loaded.TiersOf(itinerary), workflow.Now(ctx)
		c := call{activity: rollout.ActivityPending, summary: "Look for a pending change in " + name, cluster: itinerary.Cluster}
		drift, err := execute[rollout.Drift](ctx, c, request)
		if drift.Pending {
			revisions[name] = drift.Revision
		}
		if wait {
			stop()
		}
		return err == nil
	})
	return revisions
}

// roll runs the plan once. The rollout outlives a stop of the Autoroll, since only its own controls end it cleanly.
func (a *autoroll) roll(ctx workflow.Context, input converter.RawValue, revisions map[string]string) {
	const retryRefused, retryBusy, breather = 5 * time.Minute, 30 * time.Second, 2 * time.Second
	a.Rollouts++
	a.say(ctx, "rolling a change; see `stagger status "+a.loaded.Plan.Name+"`")
	lasting, _ := workflow.NewDisconnectedContext(ctx)
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(lasting, workflow.ChildWorkflowOptions{
		WorkflowID:            a.loaded.Plan.Name,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary:         "Started by autoroll",
	}), rollout.WorkflowRollout, input)
	if !until(ctx, child.IsReady) {
		return
	}

	var status rollout.Status
	var refusal *temporal.ApplicationError
	a.Settled, a.Lapse = revisions, 0
	switch err := child.Get(lasting, &status); {
	case temporal.IsWorkflowExecutionAlreadyStartedError(err):
		a.Rollouts--
		a.Lapse, a.Last = retryBusy, "not started, as one of that name was open"
	case errors.As(err, &refusal):
		a.Lapse, a.Last = retryRefused, rollout.Clip(refusal.Message(), maxLine)
	case err != nil:
		a.Last = "cancelled or terminated"
	case status.State == rollout.Completed && status.Changed && len(status.Skipped) == 0:
		a.Settled, a.Last = nil, status.Reason
	default:
		a.Last = status.Reason
	}
	_ = workflow.NewTimerWithOptions(ctx, breather, workflow.TimerOptions{Summary: "Let the cluster settle"}).Get(ctx, nil)
}

func (a *autoroll) say(ctx workflow.Context, reason string) {
	a.status.Reason, a.status.Rollouts = reason, a.Rollouts
	workflow.SetCurrentDetails(ctx, rollout.Markdown(reason))
}
