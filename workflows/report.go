package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

const (
	signalProgress = "progress"
	// maxEvents and maxShownFlights keep the status small however large the rollout is.
	maxEvents       = 100
	maxShownFlights = 8
	maxLine         = 500
	// noDigest stands for the digest of a sighting that no activity gave.
	noDigest = "none"
)

// report is what a leg tells the root for the status. No decision rests on one that is sent as a signal.
type report struct {
	Leg     string             `json:"leg"`
	View    rollout.TierStatus `json:"view"`
	Patient bool               `json:"patient,omitempty"`
	Touched bool               `json:"touched,omitempty"`
	Events  []rollout.Event    `json:"events,omitempty"`
	// Recorded is the cursor's, for the rollback of a rollout that is terminated before it gets that back.
	Recorded int `json:"recorded,omitempty"`
}

// reporter is a leg's memory of what the root has been told.
type reporter struct {
	surveyed bool
	// seen is the digest of the last sighting, and shown that of the last one reported. While a report is held back,
	// shown is empty, which seen never is again.
	seen, shown string
	events      []rollout.Event
	sentAt      time.Time
	delivery    workflow.Future
}

func (l *leg) note(ctx workflow.Context, text string) {
	event := rollout.Event{At: workflow.Now(ctx), Text: rollout.Clip(text, maxLine)}
	l.reporter.events = latest(append(l.reporter.events, event), maxEvents)
}

// countHop adds time in which no activity watched to the time worked, which only the estimate of the time left rests on.
// Where many moves end in quick succession, that is most of it. A long gap is an outage, and says nothing of the pace.
func (l *leg) countHop(ctx workflow.Context, since time.Time) {
	if l.Cursor.Flying() {
		l.Cursor.Worked += min(max(workflow.Now(ctx).Sub(since), 0), heartbeatTimeout)
	}
}

func (l *leg) show(sighting rollout.Sighting) {
	l.reporter.seen = cmp.Or(sighting.View, noDigest)
	l.reporter.surveyed = l.reporter.surveyed || sighting.View != ""
	if !sighting.Blind {
		l.View = viewOf(l.View.Name, sighting.Survey)
		l.View.Wave = sighting.Wave
	}
}

func viewOf(name string, survey rollout.Survey) rollout.TierStatus {
	view := rollout.TierStatus{Name: name, Notes: survey.Notes}
	for _, wave := range survey.Waves {
		view.Waves = append(view.Waves, rollout.WaveStatus{Name: wave.Name, Units: wave.Units, Done: wave.Done})
		view.Units += wave.Units
		view.Done += wave.Done
	}
	return view
}

func (l *leg) view() rollout.TierStatus {
	view := l.View
	view.Replaced, view.WorkedSeconds = l.Cursor.Replaced, l.Cursor.Worked.Round(time.Millisecond).Seconds()
	view.WaitsFor = rollout.Clip(l.Cursor.WaitsFor(), maxLine)
	view.InFlight = nil
	for _, flight := range first(l.Cursor.Flights, maxShownFlights) {
		view.InFlight = append(view.InFlight, rollout.MoveStatus{
			Summary: flight.Summary, Unit: flight.Unit, WaitsFor: rollout.Clip(flight.WaitsFor, maxLine),
		})
	}
	view.MoreInFlight = len(l.Cursor.Flights) - len(view.InFlight)
	return view
}

// reportIfDue holds a report back if the last one was recent. The next Await then returns in time for another.
func (l *leg) reportIfDue(ctx workflow.Context) {
	switch {
	case l.reporter.seen == l.reporter.shown && len(l.reporter.events) == 0:
	case workflow.Now(ctx).Sub(l.reporter.sentAt) < l.ReportEvery:
		l.reporter.shown = ""
	default:
		l.report(ctx)
	}
}

func (l *leg) report(ctx workflow.Context) {
	parent := workflow.GetInfo(ctx).ParentWorkflowExecution
	if parent == nil {
		return
	}
	l.awaitReport(ctx)
	l.reporter.shown, l.reporter.sentAt = l.reporter.seen, workflow.Now(ctx)
	l.reporter.delivery = workflow.SignalExternalWorkflow(ctx, parent.ID, parent.RunID, signalProgress, l.takeReport(ctx))
}

// awaitReport keeps a report from being overtaken by the next one, or by the leg's result.
func (l *leg) awaitReport(ctx workflow.Context) {
	if delivery := l.reporter.delivery; delivery != nil {
		until(ctx, delivery.IsReady)
	}
}

func (l *leg) takeReport(ctx workflow.Context) report {
	events := l.reporter.events
	l.reporter.events = nil
	return report{
		Leg:      workflow.GetInfo(ctx).WorkflowExecution.ID,
		View:     l.view(),
		Patient:  l.Cursor.Patient(),
		Touched:  l.Cursor.Touched,
		Events:   events,
		Recorded: l.Cursor.Recorded,
	}
}

// latest keeps the last limit items.
func latest[T any](items []T, limit int) []T { return items[max(0, len(items)-limit):] }

// first keeps the first limit items.
func first[T any](items []T, limit int) []T { return items[:min(len(items), limit)] }
