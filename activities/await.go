package activities

import (
	"context"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

const (
	// batchesPerWindow makes a quarter of the moves in flight a batch that is worth returning for at once.
	batchesPerWindow = 4
	// surveysPerPace is how often the cluster is surveyed while news is gathered.
	surveysPerPace = 8
	// never is a watched time that no wait reaches.
	never = 100 * 365 * 24 * time.Hour
)

// await surveys whenever the cluster changes, until the engine has something to do or to report. It only reads.
func (a *Activities) await(ctx context.Context, request rollout.AwaitRequest) (rollout.Sighting, error) {
	if request.Monitoring {
		a.Departure.noteCanary(request.Request)
		return a.monitor(ctx, request.Request)
	}
	ctx, changed := cache.Observe(ctx)
	pulse := pulseOf(ctx)
	for {
		// The time is read first, so that a timeout is judged on a survey that began after it had run out.
		watched, began := pulse.elapsed(), time.Now()
		sighting := a.look(ctx, aged(request, watched), request.Turn)
		if err := ctx.Err(); err != nil {
			return rollout.Sighting{}, err
		}
		sighting.Watched = watched
		due := returnsAt(request, sighting)
		if watched >= due {
			return sighting, nil
		}
		pulse.tell(waitsOf(sighting.Survey))

		wait := due - pulse.elapsed()
		if recheck := sighting.Survey.Recheck; recheck > 0 {
			wait = min(wait, recheck)
		}
		// A busy cluster changes all the time. Resting in proportion keeps surveys to a fraction of one core.
		rest := min(max(3*time.Since(began), pace(request.Flights)/surveysPerPace), 500*time.Millisecond, wait)
		sleep(ctx, rest, nil)
		sleep(ctx, wait-rest, changed)
	}
}

// aged brings the flights' waiting times up to date, if time counts against them.
func aged(request rollout.AwaitRequest, watched time.Duration) rollout.Request {
	if request.Limit > 0 {
		request.Flights = slices.Clone(request.Flights)
		for i := range request.Flights {
			request.Flights[i].Waited += watched
		}
	}
	return request.Request
}

// returnsAt is the watched time from which this sighting ends the wait.
func returnsAt(request rollout.AwaitRequest, sighting rollout.Sighting) time.Duration {
	flights := request.Flights
	if sighting.Ends(flights) {
		return 0
	}
	startable := len(sighting.Startable(flights))
	earliest := pace(flights)
	fullBatch := max(sighting.Landed(flights), startable)*batchesPerWindow >= len(flights)
	if fullBatch {
		earliest = 0
	}
	due := never
	if request.Limit > 0 {
		due = request.Limit
	}
	if sighting.Settles(flights) {
		due = min(due, earliest)
	}
	if sighting.View != request.Shown {
		due = min(due, max(request.ShowAfter, request.Backoff, pace(flights)))
	}
	switch {
	case sighting.Blind:
	case slices.ContainsFunc(flights, func(f rollout.Flight) bool { return f.Unconfirmed && !f.Failed }):
		// This sighting says what became of a start whose answer was lost.
		due = min(due, request.Backoff)
	case startable > 0:
		due = min(due, max(request.Backoff, earliest))
	}
	return due
}

// pace is how long an Await gathers news of many moves before it returns with only a few. Every activity carries all the
// moves in flight, so returning for each would cost, in time and in history, the square of their number.
func pace(flights []rollout.Flight) time.Duration {
	const few, perFlight = 8, 10 * time.Millisecond
	return time.Duration(max(0, len(flights)-few)) * perFlight
}

// waitsOf lists what a survey waits for, as the details of a heartbeat.
func waitsOf(survey rollout.Survey) []string {
	const maxWaits = 10
	var waits []string
	for _, progress := range survey.Progress[:min(len(survey.Progress), maxWaits)] {
		waits = append(waits, progress.ID+" waits for "+progress.WaitsFor)
	}
	if survey.Blocker != nil {
		waits = append(waits, "waits for "+survey.Blocker.WaitsFor)
	}
	return waits
}

// sleep ends early if ctx is cancelled or wake has a signal.
func sleep(ctx context.Context, length time.Duration, wake <-chan struct{}) {
	timer := time.NewTimer(length)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wake:
	}
}
