package plan

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
	_ "time/tzdata" // A worker's image may have no time zone database.

	"stagger.dev/stagger/config/strict"
)

const day = 24 * time.Hour

// InWindow reports whether units may start now, and the next instant at which that answer changes, which is zero if it
// never does. With no windows they always may.
//
// A window is open while the clock on the wall in its time zone is inside it, also when daylight saving skips or
// repeats an hour.
func InWindow(windows []Window, now time.Time) (open bool, change time.Time) {
	if len(windows) == 0 {
		return true, time.Time{}
	}
	var spans []span
	for _, window := range windows {
		// A window that can't be read never opens.
		if s, err := window.span(); err == nil {
			spans = append(spans, s)
		}
	}
	openAt := func(t time.Time) bool { return slices.ContainsFunc(spans, func(s span) bool { return s.contains(t) }) }
	open = openAt(now)
	// Daylight saving can skip a weekly window once, so look two weeks ahead.
	horizon := now.Add(15 * day)
	for t := now.Round(0); t.Before(horizon); {
		t = nextEdge(spans, t, horizon)
		if openAt(t) != open {
			return open, t
		}
	}
	return open, time.Time{}
}

// nextEdge is the first instant after t at which a span may open or close, or the horizon if that comes sooner.
func nextEdge(spans []span, t, horizon time.Time) time.Time {
	next := horizon
	for _, s := range spans {
		if edge := s.edgeAfter(t); edge.Before(next) {
			next = edge
		}
	}
	return next
}

// span is a parsed window. Its times are readings of the wall clock, counted from midnight.
type span struct {
	days     []Day
	from, to time.Duration
	zone     *time.Location
}

func (w Window) span() (span, error) {
	from, badFrom := parseClock(w.From)
	to, badTo := parseClock(w.To)
	zone, badZone := time.LoadLocation(w.TimeZone)
	return span{days: w.Days, from: from, to: to, zone: zone}, errors.Join(badFrom, badTo, badZone)
}

// contains reports whether the window is open at an instant.
func (s span) contains(t time.Time) bool {
	t = t.In(s.zone)
	clock := wallClock(t)
	today := t.Weekday()
	openedToday := s.opensOn(today) && s.from <= clock
	if s.from < s.to {
		return openedToday && clock < s.to
	}
	// The window runs past midnight.
	yesterday := (today + 6) % 7
	openSinceYesterday := s.opensOn(yesterday) && clock < s.to
	return openedToday || openSinceYesterday
}

func (s span) opensOn(weekday time.Weekday) bool {
	return len(s.days) == 0 || slices.Contains(s.days, Day(weekday.String()[:3]))
}

// edgeAfter is the first instant after t at which the clock reads from or to, or is set to another time.
func (s span) edgeAfter(t time.Time) time.Time {
	t = t.In(s.zone)
	until := func(reading time.Duration) time.Duration { return day - (wallClock(t)-reading+day)%day }
	edge := t.Add(min(until(s.from), until(s.to)))
	if _, end := t.ZoneBounds(); end.After(t) && end.Before(edge) {
		return end
	}
	return edge
}

// wallClock is what a clock reads at t, counted from midnight.
func wallClock(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
}

var timeOfDay = regexp.MustCompile(`^(\d\d?):([0-5]\d)$`)

// parseClock reads a time of day from 0:00 to 24:00.
func parseClock(text string) (time.Duration, error) {
	if parts := timeOfDay.FindStringSubmatch(text); parts != nil {
		hour, _ := strconv.Atoi(parts[1])
		minute, _ := strconv.Atoi(parts[2])
		if clock := time.Duration(hour*60+minute) * time.Minute; clock <= day {
			return clock, nil
		}
	}
	return 0, fmt.Errorf("%s is not a time of day such as 09:00 or 16:30", strict.Quote(text))
}

func (w *Window) validate(at strict.Field) {
	if at.Key("days").Written() && len(w.Days) == 0 {
		at.Key("days").Refuse("is empty; leave it out for every day")
	}
	w.From = checkClock(at.Key("from"), w.From)
	w.To = checkClock(at.Key("to"), w.To)
	if w.From == "24:00" {
		at.Key("from").Refuse("a day begins at 00:00")
	}
	// Local would mean another zone on each worker.
	if _, err := time.LoadLocation(w.TimeZone); err != nil || w.TimeZone == "Local" || w.TimeZone == "localtime" {
		at.Key("timeZone").Refuse("%s is not a time zone such as Europe/Berlin or UTC", strict.Quote(w.TimeZone))
	}
}

// checkClock returns a time of day as HH:MM.
func checkClock(at strict.Field, text string) string {
	clock, err := parseClock(text)
	if err != nil {
		at.Refuse("%v", err)
	}
	return fmt.Sprintf("%02d:%02d", clock/time.Hour, clock%time.Hour/time.Minute)
}
