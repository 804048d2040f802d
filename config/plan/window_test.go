package plan_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
)

func TestAWindowFollowsTheWallClockOfItsZone(t *testing.T) {
	berlin := func(from, to string, days ...plan.Day) []plan.Window {
		return []plan.Window{{Days: days, From: from, To: to, TimeZone: "Europe/Berlin"}}
	}
	office := berlin("09:00", "16:00", "Mon", "Fri")
	// Times are UTC in 2026. Berlin's clocks change on two Sundays at 01:00 UTC: 29 March and 25 October.
	for name, test := range map[string]struct {
		windows []plan.Window
		now     string
		open    bool
		change  string
	}{
		"no windows":               {nil, "01-05 00:00", true, ""},
		"at the opening":           {office, "01-05 08:00", true, "01-05 15:00"},
		"at the closing":           {office, "01-05 15:00", false, "01-09 08:00"},
		"into summer time":         {office, "03-27 15:00", false, "03-30 07:00"},
		"past midnight":            {berlin("22:00", "04:00", "Sun"), "01-05 01:00", true, "01-05 03:00"},
		"not the night before":     {berlin("22:00", "04:00", "Sun"), "01-04 01:00", false, "01-04 21:00"},
		"whole days that touch":    {berlin("00:00", "24:00", "Mon", "Tue"), "01-05 12:00", true, "01-06 23:00"},
		"windows that overlap":     {append(berlin("15:00", "18:00"), office...), "01-05 09:00", true, "01-05 17:00"},
		"always":                   {berlin("06:00", "06:00"), "03-28 00:00", true, ""},
		"an opening that is gone":  {berlin("02:30", "04:00"), "03-29 00:00", false, "03-29 01:00"},
		"a window that is gone":    {berlin("02:00", "02:30", "Sun"), "03-22 02:00", false, "04-05 00:00"},
		"an hour that is repeated": {berlin("02:00", "02:30"), "10-25 00:45", false, "10-25 01:00"},
		"UTC by default":           {[]plan.Window{{From: "09:00", To: "10:00"}}, "07-01 08:00", false, "07-01 09:00"},
		"an unreadable window":     {berlin("soon", "10:00"), "07-01 07:00", false, ""},
	} {
		now, err := time.Parse("2006-01-02 15:04", "2026-"+test.now)
		require.NoError(t, err)
		open, change := plan.InWindow(test.windows, now)
		assert.Equal(t, test.open, open, name)
		if test.change == "" {
			assert.Zero(t, change, name)
		} else {
			assert.Equal(t, test.change, change.UTC().Format("01-02 15:04"), name)
		}
	}
}

func TestTheAnswerChangesExactlyWhenInWindowSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	zones := []string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"}
	clock := func() string { return fmt.Sprintf("%02d:%02d", random.IntN(24), 15*random.IntN(4)) }
	for range 60 {
		var windows []plan.Window
		for range 1 + random.IntN(2) {
			days := []plan.Day{"Sun", plan.Day(plan.Day("").Values()[random.IntN(7)])}
			windows = append(windows, plan.Window{Days: days, From: clock(), To: clock(), TimeZone: zones[random.IntN(len(zones))]})
		}
		// These zones change their clocks on 29 March or 5 April.
		now := time.Date(2026, time.March, 28+7*random.IntN(2), random.IntN(36), 0, 0, 0, time.UTC)
		open, change := plan.InWindow(windows, now)
		require.True(t, change.After(now), "%v at %s", windows, now)
		for at := now; !at.After(change); at = at.Add(15 * time.Minute) {
			then, _ := plan.InWindow(windows, at)
			require.Equal(t, open != at.Equal(change), then, "%v from %s at %s", windows, now, at)
		}
	}
}
