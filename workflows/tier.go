package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A leg is one run of the Tier workflow. What it may do is fixed when it starts: to change that, the root asks it to
// yield and starts another from the cursor. So the root knows that nothing can start once it has no leg open.
type legInput struct {
	Request rollout.Request    `json:"request"`
	Cursor  rollout.Cursor     `json:"cursor"`
	View    rollout.TierStatus `json:"view"`
	// Finishing starts no move, and ends when those in flight have.
	Finishing   bool              `json:"finishing,omitempty"`
	RollingBack bool              `json:"rollingBack,omitempty"`
	Windows     []plan.Window     `json:"windows,omitempty"`
	Others      []rollout.Cluster `json:"others,omitempty"`
	// OthersWithheld ends the leg if it has to wait for a lock, so that the next is given Others. Only a wait needs them,
	// and listing them for every leg would fill the root's history with the square of the clusters.
	OthersWithheld bool `json:"othersWithheld,omitempty"`
	// LooksBack says that new waves need a look back, and Alone that no other tier of the rollout can have been changed.
	LooksBack bool `json:"looksBack,omitempty"`
	Alone     bool `json:"alone,omitempty"`
	// Doubted says that a look back is due before any new move. The root can't make one while moves are in flight.
	Doubted bool `json:"doubted,omitempty"`
	// ReportEvery spaces the progress signals, so that many legs at once don't flood the root's history.
	ReportEvery time.Duration `json:"reportEvery"`
}

// legResult says why a leg ended. With only a cursor and a report, it yielded.
type legResult struct {
	Cursor   rollout.Cursor    `json:"cursor"`
	Report   report            `json:"report"`
	Reached  bool              `json:"reached,omitempty"`
	Due      []rollout.Point   `json:"due,omitempty"`
	Failures []rollout.Failure `json:"failures,omitempty"`
	// Irreversible says why the tier can't be undone.
	Irreversible string `json:"irreversible,omitempty"`
	// Leftovers is set if the tier was cleaned up.
	Leftovers *rollout.Leftovers `json:"leftovers,omitempty"`
}

const signalYield = "yield"

type leg struct {
	legInput
	reporter reporter
	result   legResult
	// wait is cancelled when the root asks the leg to yield. Starts don't run under it: they are always seen through.
	wait    workflow.Context
	signals workflow.ReceiveChannel
}

// yielding looks at the signal itself, which may have come in the same workflow task as the sighting at hand.
func (l *leg) yielding() bool { return l.signals.Len() > 0 || l.wait.Err() != nil }

func runTier(ctx workflow.Context, input legInput) (legResult, error) {
	l := &leg{legInput: input}
	var yield workflow.CancelFunc
	l.wait, yield = workflow.WithCancel(ctx)
	l.signals = workflow.GetSignalChannelWithOptions(ctx, signalYield, workflow.SignalChannelOptions{
		Description: "Internal: the rollout asks for this tier's cursor. Send controls to the parent workflow.",
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		until(ctx, l.yielding)
		yield()
	})

	for !l.yielding() && !workflow.GetInfo(ctx).GetContinueAsNewSuggested() && l.advance(ctx) {
		l.reportIfDue(ctx)
	}
	if !l.yielding() && !l.Cursor.Flying() {
		l.release(ctx)
	}
	l.awaitReport(ctx)
	l.signals.ReceiveAsync(nil)
	l.result.Cursor, l.result.Report = l.Cursor, l.takeReport(ctx)
	// Somebody may cancel a leg by hand. The root must learn of that, or it would start the next at once.
	return l.result, ctx.Err()
}

// advance looks at the cluster once and acts on what it sees. It reports whether the leg goes on.
func (l *leg) advance(ctx workflow.Context) bool {
	if l.Finishing && !l.Cursor.Flying() {
		return false
	}
	if !l.Finishing && !l.Cursor.Locked {
		return l.lock(ctx)
	}
	unsettled := l.Cursor.MayResend()
	sighting, ok := l.watch(ctx)
	if !ok || !l.absorb(ctx, sighting) {
		return false
	}
	if l.Finishing {
		// The root reads Pausing until it is handed a cursor that has settled.
		return l.start(ctx, sighting.Startable(l.Cursor.Flights)) && l.Cursor.MayResend() == unsettled
	}
	if sighting.Survey.Done && len(l.Cursor.Flights) == 0 {
		l.finish(ctx, sighting.Survey)
		return false
	}
	l.Doubted = l.Doubted || l.Cursor.AtBoundary(sighting)
	moves, due := l.Cursor.Next(sighting, l.Request.Tier, l.RollingBack)
	if len(due) > 0 {
		l.result.Due = due
		return false
	}
	if len(moves) == 0 && len(l.Cursor.Flights) == 0 {
		l.release(ctx)
	}
	if len(moves) > 0 && !l.mayGoOn(ctx) {
		return false
	}
	return l.start(ctx, moves)
}

func (l *leg) lock(ctx workflow.Context) bool {
	request := rollout.LockRequest{Request: l.request(), Others: l.Others, Known: l.Cursor.WaitsFor()}
	c := l.call(rollout.ActivityLock, "Lock the targets of "+l.Request.Tier.Name)
	c.writes = true
	locked, err := execute[rollout.Locked](l.wait, c, request)
	if l.wait.Err() != nil {
		return false
	}
	sighting := rollout.Sighting{Blind: true, Watched: locked.Watched}
	sighting.Survey.Blocker, sighting.Survey.Failure = locked.Blocker, locked.Failure
	if err != nil {
		sighting = unseen(err)
	} else if locked.Blocker == nil && locked.Failure == nil {
		l.Cursor.Locked, l.Cursor.Blocker, l.Cursor.Stalled = true, nil, 0
		return true
	}
	defer l.report(ctx)
	contended := locked.Blocker != nil && locked.Blocker.Patient
	return l.absorb(ctx, sighting) && (!contended || !l.OthersWithheld)
}

// watch surveys at once the first time, and afterwards waits until there is something to do or to report.
func (l *leg) watch(ctx workflow.Context) (rollout.Sighting, bool) {
	request := rollout.AwaitRequest{Request: l.request(), Turn: l.turn()}
	c := l.call(rollout.ActivitySurvey, "Survey "+l.Request.Tier.Name)
	if l.reporter.surveyed {
		c = l.call(rollout.ActivityAwait, l.awaiting())
		request.Backoff = l.Cursor.Backoff()
		request.Shown, request.ShowAfter = l.reporter.shown, l.ReportEvery
		if !l.Finishing {
			request.Limit = l.Cursor.TimeLeft(l.Request.Tier.Timeout())
		}
	}
	workflow.SetCurrentDetails(ctx, tierDetails(l.view()))
	asked := workflow.Now(ctx)
	sighting, err := execute[rollout.Sighting](l.wait, c, request)
	if err != nil {
		sighting = unseen(err)
	}
	l.countHop(ctx, asked.Add(sighting.Watched))
	return sighting, !l.yielding()
}

// unseen is the sighting of an activity that gave none.
func unseen(err error) rollout.Sighting {
	if errors.Is(err, errUnserved) {
		blocker := &rollout.Blocker{WaitsFor: "a worker: " + err.Error()}
		return rollout.Sighting{Blind: true, Watched: queueTimeout, Survey: rollout.Survey{Blocker: blocker}}
	}
	return rollout.Sighting{Blind: true, Survey: rollout.Survey{Failure: &rollout.Failure{Cause: err.Error()}}}
}

// absorb moves the cursor on, and reports false if something has failed. Timeouts are judged only here, on a sighting
// that was taken after the time had run out.
func (l *leg) absorb(ctx workflow.Context, sighting rollout.Sighting) bool {
	countWait(ctx, waitCause(&l.Cursor), sighting.Watched)
	if !l.Finishing {
		l.Cursor.Spend(sighting.Watched)
	}
	waitedFor := l.Cursor.WaitsFor()
	landed, failures := l.Cursor.Absorb(sighting)
	l.Doubted = l.Doubted || l.Cursor.Patient()
	l.show(sighting)
	countLanded(ctx, l.Request.Tier.Kind(), landed)
	for _, move := range landed {
		if move.Unit != "" {
			l.note(ctx, "Done: "+move.Summary)
		}
	}
	if waitsFor := l.Cursor.WaitsFor(); waitsFor != "" && waitsFor != waitedFor {
		l.note(ctx, "Waiting for "+waitsFor)
	}
	if len(failures) == 0 && !l.Finishing && !sighting.Survey.Done {
		failures = l.Cursor.Overdue(l.Request.Tier.Timeout())
	}
	l.result.Failures = failures
	return len(failures) == 0
}

// start makes one attempt. If its outcome is unknown, the moves keep their claims and the next survey says what happened.
func (l *leg) start(ctx workflow.Context, moves []rollout.Move) bool {
	if len(moves) == 0 {
		return true
	}
	c := l.call(rollout.ActivityStart, describe(moves))
	// One that waited for a worker lapses, so that a suspended rollout reads its controls before it moves again.
	c.attempts, c.writes, c.timeout, c.lapse = 1, true, 10*time.Minute, heartbeatTimeout
	l.Cursor.LockSought = l.Cursor.LockSought || rollout.LockFor(moves) != ""
	defer l.countHop(ctx, workflow.Now(ctx))
	request := rollout.StartRequest{Request: l.request(), Turn: l.turn(), Moves: rollout.Briefs(moves, l.Cursor.Flights)}
	started, err := execute[rollout.Started](ctx, c, request)
	if err != nil {
		started = rollout.Started{Lock: l.Cursor.Lock}
		for range moves {
			started.Outcomes = append(started.Outcomes, rollout.Outcome{Unknown: err.Error()})
		}
	}
	begun, failures := l.Cursor.Launch(moves, started)
	for _, move := range begun {
		l.note(ctx, move.Summary)
	}
	l.result.Failures = failures
	return len(failures) == 0
}

func (l *leg) finish(ctx workflow.Context, survey rollout.Survey) {
	l.release(ctx)
	if !l.Request.Goal.Partial() {
		leftovers, err := cleanUp(l.wait, l.request(), attemptsFor(l.Request.Tier.Timeout()))
		if l.wait.Err() != nil {
			return
		}
		if err != nil {
			l.result.Failures = []rollout.Failure{{Cause: "could not clean up: " + err.Error()}}
			return
		}
		l.result.Leftovers = &leftovers
	}
	l.result.Reached, l.result.Irreversible = true, survey.Irreversible
}
