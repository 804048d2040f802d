package workloads

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/rollout"
)

// scriptedGuard gives the answers of Clear in turn, and after them lets the pod go.
type scriptedGuard struct {
	guard.NoOpinion
	clears []string
	err    error
	ruling guard.Ruling
	calls  []string
}

func (g *scriptedGuard) Clear(context.Context, guard.Stop) (waitsFor string, err error) {
	g.calls = append(g.calls, "clear")
	if len(g.clears) > 0 {
		waitsFor, g.clears = g.clears[0], g.clears[1:]
	}
	return waitsFor, g.err
}

func (g *scriptedGuard) Judge(context.Context, guard.Stop) (guard.Ruling, error) {
	return g.ruling, nil
}

func (g *scriptedGuard) stop() podStop {
	return podStop{guards: guard.Set{g}, Stop: guard.Stop{Pod: placeOf("db", 0, 'o').Pod}, unit: "db-0"}
}

func TestWhoHasASayInAStopAndInWhatOrder(t *testing.T) {
	for behaviour, c := range map[string]struct {
		clears     []string
		beforeStop bool
		failure    *rollout.Failure
		calls      []string
		declined   string
	}{
		"the guards, right before it": {calls: []string{"clear", "remove"}},
		"a pod that waits gets no beforeStop": {
			clears: []string{"a backup"}, beforeStop: true, calls: []string{"clear"}, declined: "a backup",
		},
		"after beforeStop the guards and the budget are asked again": {
			beforeStop: true, calls: []string{"clear", "beforeStop", "clear", "recount", "remove"},
		},
		"and may then keep the pod": {
			clears: []string{"", "a backup"}, beforeStop: true, calls: []string{"clear", "beforeStop", "clear"}, declined: "a backup",
		},
		"a pod that refuses beforeStop stays": {beforeStop: true, failure: refusal, calls: []string{"clear", "beforeStop"}},
	} {
		g := &scriptedGuard{clears: c.clears}
		stop := g.stop()
		if c.beforeStop {
			stop.beforeStop = func() *rollout.Failure {
				g.calls = append(g.calls, "beforeStop")
				return c.failure
			}
		}
		outcome, err := stop.run(t.Context(), func(recount bool) (string, error) {
			if recount {
				g.calls = append(g.calls, "recount")
			}
			g.calls = append(g.calls, "remove")
			return "", nil
		})
		require.NoError(t, err, behaviour)
		require.Equal(t, rollout.Outcome{Declined: c.declined, Failure: c.failure}, outcome, behaviour)
		require.Equal(t, c.calls, g.calls, behaviour)
	}
}

func TestAnErrorOfClearKeepsThePodAndAFailureNamesItsUnit(t *testing.T) {
	for cause, want := range map[error]error{
		errOutage:                       errOutage,
		rollout.Fail("", "was refused"): &rollout.Failure{Object: "pod/db-0", Unit: "db-0", Cause: "was refused"},
	} {
		stop := (&scriptedGuard{err: cause}).stop()
		_, err := stop.run(t.Context(), func(bool) (string, error) {
			t.Error("the pod was stopped")
			return "", nil
		})
		require.Equal(t, want, err)
		_, err = stop.prepare(t.Context(), false, 0)
		require.Equal(t, want, err)
	}
}

func TestAPreparationThatAchievesNothingIsDeclinedSoThatTheEngineBacksOff(t *testing.T) {
	undone := guard.Ruling{First: "Demote db-0"}
	cutOff := guard.Ruling{First: "Demote db-0", Interrupted: true}
	for behaviour, c := range map[string]struct {
		guard    scriptedGuard
		inFlight bool
		declined string
	}{
		"one that is done has begun, though Clear still waits": {guard: scriptedGuard{clears: []string{"the gates"}, ruling: mustWait}},
		"Clear's reason is given":                              {guard: scriptedGuard{clears: []string{"a backup"}, ruling: undone}, declined: "a backup"},
		"or else what was to be done":                          {guard: scriptedGuard{ruling: undone}, declined: "this to take effect: Demote db-0"},
		"one that was cut off gets a flight":                   {guard: scriptedGuard{ruling: cutOff}},
		"in which it doesn't spin": {
			guard: scriptedGuard{clears: []string{"vtctld"}, ruling: cutOff}, inFlight: true, declined: "vtctld",
		},
	} {
		outcome, err := c.guard.stop().prepare(t.Context(), c.inFlight, 0)
		require.NoError(t, err, behaviour)
		require.Equal(t, rollout.Outcome{Declined: c.declined}, outcome, behaviour)
	}
}

func TestARecountHoldsUpItsOwnClusterAndNoOther(t *testing.T) {
	// The timeout passes only if the test fails.
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	ended, end := context.WithCancel(ctx)
	end()
	var locks clusterLocks
	unlockSlow, err := locks.lock(ctx, "slow")
	require.NoError(t, err)

	_, err = locks.lock(ctx, "other")
	require.NoError(t, err)
	for range 20 {
		_, err = locks.lock(ended, "slow")
		require.ErrorIs(t, err, context.Canceled)
	}

	unlockSlow()
	_, err = locks.lock(ctx, "slow")
	require.NoError(t, err)
}
