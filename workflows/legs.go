package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// legMode says whether a leg may start moves.
type legMode int

const (
	starting legMode = iota
	finishing
)

type openLeg struct {
	mode    legMode
	patient bool
}

// runLeg runs one child to its end, and asks it to yield if ctx is cancelled.
func (r *root) runLeg(ctx workflow.Context, at place, mode legMode) {
	t := at.tier
	// Children that start in one workflow task share one request, whose size Temporal limits.
	if !until(ctx, func() bool { return r.launching < r.fanOut() }) {
		return
	}
	if mode == starting {
		t.Cursor.Reopen()
	}
	cluster, tier := r.names(at)
	r.Legs++
	id := fmt.Sprintf("%s/%s/%s/%d", r.Owner.Name, cluster, tier, r.Legs)
	at.cluster.Locked, t.Marked = true, true
	// A leg that takes up a wait for a lock has no news to report.
	t.leg, r.legs[id] = &openLeg{mode: mode, patient: !t.Cursor.Locked && t.Cursor.Patient()}, at
	r.publish()

	lasting, _ := workflow.NewDisconnectedContext(ctx)
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(lasting, workflow.ChildWorkflowOptions{
		WorkflowID:            id,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_TERMINATE,
		StaticSummary:         summary(fmt.Sprintf("%s %s in %s", r.verb(mode), tier, cluster)),
	}), rollout.WorkflowTier, r.legInput(at, mode))
	r.launching++
	launched := child.GetChildWorkflowExecution().Get(lasting, nil) == nil
	r.launching--
	if launched && !until(ctx, child.IsReady) && !child.IsReady() {
		child.SignalChildWorkflow(lasting, signalYield, nil)
	}
	var result legResult
	err := child.Get(lasting, &result)

	at.cluster.RolledAt = workflow.Now(ctx)
	r.readReports(ctx)
	t.leg = nil
	delete(r.legs, id)
	r.publish()
	switch {
	case temporal.IsWorkflowExecutionAlreadyStartedError(err):
		// A child of a terminated rollout of this name has yet to be terminated in its turn. The next leg has another ID.
	case err != nil:
		t.Cursor.Touched, t.Cursor.LockSought, t.Cursor.Lock, t.Cursor.Flights = true, mode == starting, "", nil
		r.Changed = true
		r.fail(ctx, at, *rollout.Fail("workflow "+id, "it was terminated or cancelled by hand; resume starts another"))
	default:
		r.takeResult(ctx, at, result)
	}
}

func (r *root) verb(mode legMode) string {
	switch {
	case mode == finishing:
		return "Finish the moves in flight of"
	case r.Back != nil:
		return "Roll back"
	}
	return "Roll"
}

func (r *root) legInput(at place, mode legMode) legInput {
	const perLeg, shortest = 250 * time.Millisecond, 500 * time.Millisecond
	request := r.request(at)
	if at.tier.Cursor.Lean {
		request.Tier = request.Tier.Lean()
	}
	parallel := min(max(r.Route[r.Step].MaxParallelClusters, len(r.legs)), len(r.Clusters))
	input := legInput{
		Request:     request,
		Cursor:      at.tier.Cursor,
		View:        at.tier.View,
		Finishing:   mode == finishing,
		RollingBack: r.Back != nil,
		Windows:     r.Plan.Windows,
		Doubted:     at.cluster.Doubted,
		LooksBack:   r.looksBack(),
		Alone:       len(r.Clusters) == 1 && !slices.ContainsFunc(at.cluster.Tiers, func(t *tierRun) bool { return t != at.tier && t.hasChanged() }),
		ReportEvery: max(shortest, time.Duration(parallel)*perLeg),
	}
	input.View.Name = request.Tier.Name
	if cursor := at.tier.Cursor; !cursor.Locked {
		others := r.clustersWhere(func(c *clusterRun) bool { return c.Locked && c != at.cluster })
		if cursor.Blocker == nil {
			input.OthersWithheld, others = len(others) > 0, nil
		}
		for _, other := range others {
			other := other.Cluster
			input.Others = append(input.Others, rollout.Cluster{Name: other.Name, Identity: other.Identity, TaskQueue: other.TaskQueue})
		}
	}
	return input
}

func (r *root) takeResult(ctx workflow.Context, at place, result legResult) {
	t := at.tier
	t.Cursor = result.Cursor
	r.takeReport(ctx, at, result.Report)
	t.Due = append(t.Due, result.Due...)
	if result.Leftovers != nil {
		r.takeLeftovers(at, *result.Leftovers)
	}
	if result.Reached {
		t.Reached, t.Irreversible = true, result.Irreversible
		if t.Goal == (rollout.Goal{}) {
			t.Due = t.Cursor.Closing()
			t.Inherits = slices.ContainsFunc(at.cluster.Former, func(former *tierRun) bool { return r.spec(former).Name == r.spec(t).Name })
		}
	}
	for _, unit := range t.skipping {
		t.Cursor.SkipUnit(unit)
	}
	t.skipping = nil
	// What a leg found after it was overruled is found again if it still matters.
	if len(result.Failures) > 0 && (ctx.Err() == nil || r.Halted || r.Paused) {
		r.fail(ctx, at, result.Failures...)
	}
}

// readReports takes in the progress signals that have come.
func (r *root) readReports(ctx workflow.Context) {
	for rep := (report{}); r.reports.ReceiveAsync(&rep); rep = (report{}) {
		if at, open := r.legs[rep.Leg]; open {
			at.tier.leg.patient = rep.Patient
			r.takeReport(ctx, at, rep)
		}
	}
}

func (r *root) takeReport(ctx workflow.Context, at place, rep report) {
	at.tier.View = rep.View
	r.Changed = r.Changed || rep.Touched
	at.tier.Cursor.Recorded = max(at.tier.Cursor.Recorded, rep.Recorded)
	for _, event := range rep.Events {
		r.noteAt(ctx, at, event.At, event.Text)
	}
	r.publish()
}
