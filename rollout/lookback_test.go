package rollout_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

const patience = 10 * time.Minute

func checkup(units int, down ...string) rollout.Checkup {
	c := rollout.Checkup{Units: units}
	for _, unit := range down {
		c.Ailing = append(c.Ailing, rollout.Ailment{Unit: unit})
	}
	return c
}

func TestAHopelessUnitFailsAtOnceHoweverLargeTheTier(t *testing.T) {
	seen := checkup(1000, "db-1", "db-2")
	seen.Ailing[1].Hopeless = true
	require.Equal(t, "db-2", new(rollout.DownTimes).See(seen, 0, patience).Hopeless.Unit)
}

func TestAUnitThatWasDownAtTheFirstLookIsWaitedForUntilTheTimeout(t *testing.T) {
	var downTimes rollout.DownTimes
	for _, watched := range []time.Duration{0, patience - 1} {
		assessment := downTimes.See(checkup(1000, "db-1"), watched, patience)
		require.Equal(t, rollout.Assessment{Unrecovered: &rollout.Ailment{Unit: "db-1"}}, assessment)
	}
	require.Equal(t, "db-1", downTimes.See(checkup(1000, "db-1"), patience, patience).Overdue.Unit)
}

func TestALargeFleetThatIsNeverAllUpNeitherFailsNorIsWaitedFor(t *testing.T) {
	var downTimes rollout.DownTimes
	downTimes.See(checkup(1000, "db-0"), 0, patience)
	for minute := 1; minute < 100; minute++ {
		require.Zero(t, downTimes.See(checkup(1000, fmt.Sprint("db-", minute%5)), time.Duration(minute)*time.Minute, patience))
	}
}

func TestTroubleThatMovesFromUnitToUnitOfASmallTierIsWaitedForAndTimesOut(t *testing.T) {
	var downTimes rollout.DownTimes
	downTimes.See(checkup(3), 0, patience)
	for minute := 1; minute <= 11; minute++ {
		assessment := downTimes.See(checkup(3, fmt.Sprint("web-", minute)), time.Duration(minute)*time.Minute, patience)
		require.NotNil(t, assessment.Widespread)
		require.Equal(t, minute == 11, assessment.Overdue != nil, "minute %d", minute)
	}
}

func TestARecoveryGivesAFullTimeoutAgain(t *testing.T) {
	var downTimes rollout.DownTimes
	downTimes.See(checkup(3, "db-0"), 0, patience)
	require.Zero(t, downTimes.See(checkup(3), patience-1, patience))
	require.Nil(t, downTimes.See(checkup(3, "db-0"), patience+1, patience).Overdue)
}
