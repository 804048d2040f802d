package workflows

import (
	"cmp"
	"fmt"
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

const (
	// retryRefused is how long a change that was refused is left. Its cause may pass with no edit.
	retryRefused = 5 * time.Minute
	// maxWatched keeps a run, which looks twice, under Temporal's limit of 50 MiB for a history.
	maxWatched = 16 << 20
)

// autorollMemory is what one run of an Autoroll hands to the next. A run looks once, and then acts or waits, so its
// history is short however long a rollout stays open.
type autorollMemory struct {
	Rollouts int `json:"rollouts,omitempty"`
	// Following and Run are the ID and the run of the rollout that was open at the last look.
	Following string `json:"following,omitempty"`
	Run       string `json:"run,omitempty"`
	// Concluded is the ID of the last rollout whose end has been taken in, and Last says how it ended.
	Concluded string `json:"concluded,omitempty"`
	Last      string `json:"last,omitempty"`

	Bars rollout.Bars `json:"bars,omitempty"`
	// Started is the last start of a rollout, and Offered the last renewal.
	Started attempt `json:"started,omitzero"`
	Offered attempt `json:"offered,omitzero"`
}

// attempt keeps what achieved nothing from being repeated at once.
type attempt struct {
	// Of is a digest of what was tried.
	Of string `json:"of"`
	// Until is when it may be tried again. Zero means never.
	Until   time.Time `json:"until,omitzero"`
	Refusal string    `json:"refusal,omitempty"`
}

func (a attempt) covers(ctx workflow.Context, digest string) bool {
	return a.Of == digest && (a.Until.IsZero() || workflow.Now(ctx).Before(a.Until))
}

type autoroll struct {
	autorollMemory
	input    converter.RawValue
	loaded   rollout.Loaded
	status   rollout.AutorollStatus
	standing rollout.Standing
	reading  rollout.Reading
}

func runAutoroll(ctx workflow.Context, input converter.RawValue, memory autorollMemory) error {
	a := &autoroll{autorollMemory: memory, input: input}
	a.say(ctx, "reading the plan")
	err := workflow.SetQueryHandlerWithOptions(ctx, rollout.QueryStatus, func() (rollout.AutorollStatus, error) { return a.status, nil },
		workflow.QueryHandlerOptions{Description: "Whether a change is awaited or being rolled. Cancel the workflow to stop watching."})
	if err != nil {
		return err
	}
	if err := a.load(ctx); err != nil {
		return err
	}
	a.turn(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return workflow.NewContinueAsNewError(ctx, rollout.WorkflowAutoroll, input, a.autorollMemory)
}

// turn ends early if signals fill the history. An Autoroll heeds none, but Temporal stores them, and would in the end
// terminate a run that waits for months.
func (a *autoroll) turn(ctx workflow.Context) {
	ctx, stop := workflow.WithCancel(ctx)
	defer stop()
	workflow.Go(ctx, func(ctx workflow.Context) {
		until(ctx, func() bool { return !inboxOf(ctx).empty() && workflow.GetInfo(ctx).GetContinueAsNewSuggested() })
		stop()
	})
	a.say(ctx, "looking for a change")
	var err error
	switch a.standing, err = a.follow(ctx, ""); {
	case err != nil:
	case a.standing.Open:
		a.attend(ctx)
	default:
		a.idle(ctx)
	}
}

func (a *autoroll) load(ctx workflow.Context) (err error) {
	if a.loaded, err = readPlan(ctx, planText(a.input), 0); err != nil {
		return err
	}
	problems := a.loaded.Problems
	if slices.ContainsFunc(a.loaded.Plan.Tiers, func(tier plan.Tier) bool { return tier.Traits().AlwaysPending }) {
		problems = append(problems, "a restart, an inPlace pool or a JSON Patch that can't be applied twice is always pending, "+
			"so autoroll would never stop; use `stagger run`")
	}
	if a.requestSize()*len(a.loaded.Clusters) > maxWatched {
		problems = append(problems, "the plan's tiers, sent once to each cluster, pass the 16 MiB that one autoroll can watch; split the plan")
	}
	if len(problems) > 0 {
		return temporal.NewNonRetryableApplicationError(strings.Join(problems, "\n"), rollout.ErrorRefused, nil)
	}
	a.status = rollout.AutorollStatus{Name: a.loaded.Plan.Name, PlanDigest: a.loaded.Digest, Watching: true}
	return nil
}

// conclude takes in the end of the latest rollout of the plan's name, whoever started it.
func (a *autoroll) conclude(ctx workflow.Context) {
	ended := a.standing
	a.Following, a.Run, a.Offered = "", "", attempt{}
	if ended.ID == "" || ended.ID == a.Concluded {
		return
	}
	a.Concluded, a.Last, a.Bars = ended.ID, rollout.Clip(ended.Reason, maxLine), a.Bars.With(ended.Bars...)
	if ended.PlanDigest == a.loaded.Digest && len(ended.Checked) > 0 && !slices.ContainsFunc(a.reading, ended.Checked.Differs) {
		a.Started = attempt{Of: a.reading.Digest()}
	}
	switch {
	case ended.Outcome == rollout.Completed && ended.Skipped:
		// What was skipped is still pending, and is left until the next edit.
	case ended.Outcome == rollout.Completed && ended.Changed:
		a.Started = attempt{}
	case ended.Outcome == rollout.Completed, ended.Refused:
		a.Started.Until = workflow.Now(ctx).Add(retryRefused)
	}
}

// idle starts a rollout if there is a change to roll.
func (a *autoroll) idle(ctx workflow.Context) {
	if a.reading = a.look(ctx, false); ctx.Err() != nil {
		return
	}
	a.conclude(ctx)
	// A cluster that has no worker is missing from the reading, and may still have a barred revision.
	unread := slices.IndexFunc(a.loaded.Clusters, func(i rollout.Itinerary) bool { return len(a.reading.In(i.Cluster.Name)) < len(i.Tiers) })
	if unread < 0 {
		a.Bars = a.Bars.Outstanding(a.reading)
	}
	if a.reading.Done() {
		a.Started = attempt{}
	}
	reason, retry := "waiting for a change", time.Time{}
	switch revision, barred := a.Bars.Against(a.reading); {
	case !a.reading.Pending():
	case unread >= 0:
		reason, retry = "waiting for a worker of cluster "+a.loaded.Clusters[unread].Cluster.Name, workflow.Now(ctx).Add(queueTimeout)
	case barred:
		reason = fmt.Sprintf("waiting for an edit: in cluster %s, tier %s %s", revision.Cluster, revision.Tier, isBarred)
	case a.Started.covers(ctx, a.reading.Digest()):
		retry = a.Started.Until
	default:
		a.start(ctx)
		return
	}
	if a.Last != "" {
		reason += "; the last rollout: " + a.Last
	}
	a.say(ctx, reason)
	a.wait(ctx, retry)
}

// start runs the plan. The rollout outlives a stop of the Autoroll, since only its own controls end it cleanly.
func (a *autoroll) start(ctx workflow.Context) {
	lasting, _ := workflow.NewDisconnectedContext(ctx)
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(lasting, workflow.ChildWorkflowOptions{
		WorkflowID:            a.loaded.Plan.Name,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary:         "Started by autoroll",
	}), rollout.WorkflowRollout, a.input)
	// If somebody has just started one of that name, the next run follows theirs.
	var started workflow.Execution
	if child.GetChildWorkflowExecution().Get(lasting, &started) == nil {
		a.Rollouts++
		a.Following, a.Run, a.Started = started.RunID, started.RunID, attempt{Of: a.reading.Digest()}
	}
}

// attend has the open rollout take up a newer change, if there is one.
func (a *autoroll) attend(ctx workflow.Context) {
	open, see := a.standing, "; see `stagger status "+a.loaded.Plan.Name+"`"
	a.Following, a.Run = open.ID, open.Run
	if held := cmp.Or(open.Held, otherPlan(open.PlanDigest, a.loaded.Digest)); held != "" {
		a.say(ctx, "leaving the open rollout alone, as "+held+see)
		_, _ = a.follow(ctx, open.Digest())
		return
	}
	a.say(ctx, "rolling a change"+see)
	if a.reading = a.look(ctx, false); ctx.Err() != nil {
		return
	}
	switch situation := open.Digest() + a.reading.Digest(); {
	case open.Superseded == "" && !slices.ContainsFunc(a.reading, open.Checked.Differs):
		if open.Halted {
			a.say(ctx, "waiting for an edit, as the rollout has halted"+see)
		}
		a.wait(ctx, time.Time{})
	case a.Offered.covers(ctx, situation):
		if a.Offered.Refusal != "" {
			a.say(ctx, "the rollout was not replaced: "+a.Offered.Refusal+see)
		}
		a.wait(ctx, a.Offered.Until)
	default:
		a.say(ctx, "replacing the rollout with one for a newer change"+see)
		a.offer(ctx)
	}
}

func (a *autoroll) offer(ctx workflow.Context) {
	c := call{activity: rollout.ActivityRenew, summary: "Replace the open rollout"}
	renewed, err := execute[rollout.Renewed](ctx, c, rollout.RenewRequest{Name: a.loaded.Plan.Name, ID: a.Following, Renewal: rollout.Renewal{
		Plan: string(planText(a.input)), PlanDigest: a.loaded.Digest, Seen: a.reading, Bars: a.Bars,
	}})
	if err != nil {
		return
	}
	// A refusal halts the rollout, which must not pass for a reason to ask again.
	if after, err := a.follow(ctx, ""); err == nil {
		a.Offered = attempt{after.Digest() + a.reading.Digest(), workflow.Now(ctx).Add(retryRefused), rollout.Clip(renewed.Refusal, maxLine)}
	}
}

func (a *autoroll) say(ctx workflow.Context, reason string) {
	a.status.Reason, a.status.Rollouts = reason, a.Rollouts
	workflow.SetCurrentDetails(ctx, rollout.Markdown(reason))
}
