package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

const (
	maxShownFlights = 8
	// noDigest takes the place of the digest of a sighting that no activity gave.
	noDigest = "none"
)

// reporter tells the root how a leg is getting on, and remembers what it has told.
type reporter struct {
	// leg has the leg's live cursor and view.
	leg *legInput
	// surveyed says that an activity has given this leg a sighting.
	surveyed bool
	// seen is the digest of the last sighting, and shown that of the last one reported. While a report is postponed,
	// shown is empty, which seen never is again.
	seen, shown string
	// events have yet to be reported.
	events   []rollout.Event
	sentAt   time.Time
	delivery workflow.Future
}

// note adds an event to the next report.
func (r *reporter) note(ctx workflow.Context, text string) {
	event := rollout.Event{At: workflow.Now(ctx), Text: rollout.Clip(text, maxLine)}
	r.events = latest(append(r.events, event), maxEvents)
}

// show takes a sighting into the view, with the moves that it has seen land. A blind one leaves the counts as they were.
func (r *reporter) show(sighting rollout.Sighting, landed []rollout.Move) {
	r.seen = cmp.Or(sighting.View, noDigest)
	if sighting.View != "" {
		r.surveyed = true
	}
	if sighting.Blind {
		return
	}
	survey := sighting.Survey
	if r.leg.Request.Goal.Undo {
		survey.Waves = wavesToUndo(survey.Waves, r.leg.View.Waves, landed)
	}
	r.leg.View = viewOf(r.leg.View.Name, survey)
	r.leg.View.Wave = sighting.Wave
}

// wavesToUndo counts, of each wave, only the units that a rollback has undone or has yet to. To a survey, a unit that never
// got the change is done too. shown has the counts before the moves that have landed.
func wavesToUndo(surveyed []rollout.Wave, shown []rollout.WaveStatus, landed []rollout.Move) []rollout.Wave {
	undone, left := map[string]int{}, map[string]int{}
	var names []string
	for _, wave := range surveyed {
		left[wave.Name] = wave.Units - wave.Done
		names = append(names, wave.Name)
	}
	// A wave may be gone from the survey once its units have been undone.
	count := func(wave string, units int) {
		undone[wave] += units
		if _, known := left[wave]; !known {
			left[wave], names = 0, append(names, wave)
		}
	}
	for _, wave := range shown {
		count(wave.Name, wave.Done)
	}
	for _, move := range where(landed, func(move rollout.Move) bool { return move.Unit != "" }) {
		count(move.Wave, 1)
	}
	var waves []rollout.Wave
	for _, name := range where(names, func(name string) bool { return undone[name]+left[name] > 0 }) {
		waves = append(waves, rollout.Wave{Name: name, Units: undone[name] + left[name], Done: undone[name]})
	}
	return waves
}

// viewOf is what the status shows of a survey.
func viewOf(name string, survey rollout.Survey) rollout.TierStatus {
	view := rollout.TierStatus{Name: name, Notes: survey.Notes}
	for _, wave := range survey.Waves {
		view.Waves = append(view.Waves, rollout.WaveStatus{Name: wave.Name, Units: wave.Units, Done: wave.Done})
		view.Units += wave.Units
		view.Done += wave.Done
	}
	return view
}

// view is the last survey's view, with what the cursor knows.
func (r *reporter) view() rollout.TierStatus {
	view, cursor := r.leg.View, &r.leg.Cursor
	view.Replaced = cursor.Replaced
	view.WorkedSeconds = cursor.Worked.Round(time.Millisecond).Seconds()
	view.WaitsFor = rollout.Clip(cursor.WaitsFor(), maxLine)
	view.Next = ""
	if cursor.Patient() {
		view.Next = cursor.Blocker.Next
	}
	view.InFlight = nil
	for _, flight := range first(cursor.Flights, maxShownFlights) {
		view.InFlight = append(view.InFlight, rollout.MoveStatus{
			Summary: flight.Summary, Unit: flight.Unit, WaitsFor: rollout.Clip(flight.WaitsFor, maxLine),
		})
	}
	view.MoreInFlight = len(cursor.Flights) - len(view.InFlight)
	return view
}

// sendIfDue sends news, but postpones it if the last report was recent. The next Await then returns in time for another.
func (r *reporter) sendIfDue(ctx workflow.Context) {
	switch {
	case r.seen == r.shown && len(r.events) == 0:
	case workflow.Now(ctx).Sub(r.sentAt) < r.leg.ReportEvery:
		r.shown = ""
	default:
		r.send(ctx)
	}
}

func (r *reporter) send(ctx workflow.Context) {
	parent := workflow.GetInfo(ctx).ParentWorkflowExecution
	if parent == nil {
		return
	}
	r.awaitDelivery(ctx)
	r.shown = r.seen
	r.sentAt = workflow.Now(ctx)
	r.delivery = workflow.SignalExternalWorkflow(ctx, parent.ID, parent.RunID, signalProgress, r.take(ctx))
}

// awaitDelivery keeps a report from being overtaken by the next one, or by the leg's result.
func (r *reporter) awaitDelivery(ctx workflow.Context) {
	if r.delivery != nil {
		until(ctx, r.delivery.IsReady)
	}
}

// take returns the next report, and forgets the events that are in it.
func (r *reporter) take(ctx workflow.Context) legReport {
	events := r.events
	r.events = nil
	return legReport{
		Leg:      workflow.GetInfo(ctx).WorkflowExecution.ID,
		View:     r.view(),
		Patient:  r.leg.Cursor.Patient(),
		Touched:  r.leg.Cursor.Touched,
		Events:   events,
		Recorded: r.leg.Cursor.Recorded,
	}
}
