package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/compose"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// BenchmarkFailover ends one of two workers, on the servers of docker-compose.yaml, at ten random moments of a rollout
// whose pods start in 0.3 s. Each time it takes the longest gap between two of the next replacements. The stall is
// that gap less the usual one.
func BenchmarkFailover(b *testing.B) {
	for name, signal := range map[string]syscall.Signal{"SIGKILL": syscall.SIGKILL, "SIGTERM": syscall.SIGTERM} {
		b.Run(name, func(b *testing.B) {
			stack := compose.Up(b)
			var stalls []time.Duration
			for range b.N {
				stalls = append(stalls, failOver(b, suite.Embedded(b).Use(stack.Temporal), signal)...)
			}
			b.Log("stalls:", stalls)
			slices.Sort(stalls)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(stalls[len(stalls)/2].Seconds(), "median-stall-s")
			b.ReportMetric(slices.Max(stalls).Seconds(), "longest-stall-s")
		})
	}
}

func failOver(b *testing.B, s *harness.Stagger, signal syscall.Signal) (stalls []time.Duration) {
	const rounds, podsPerRound, podStart = 10, 3, 300 * time.Millisecond
	ref := s.Deploy(sandbox.StatefulSet("db", 100, sandbox.OnDelete()))
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{Start: sandbox.Span{Min: podStart}})
	working := s.Worker()
	s.Run("run", "--detach", s.Plan(oneSetPlan))
	usual := gaps(replacements(b, ref, 6))
	slices.Sort(usual)

	for range rounds {
		// The worker that was alone has the workflows in memory and holds the wait, so it is the costly one to lose.
		spare := s.Start("worker")
		spare.WaitLine("Working")
		time.Sleep(rand.N(2 * podStart))
		before := len(replacements(b, ref, 0))
		working.Signal(signal)
		longest := slices.Max(gaps(replacements(b, ref, before+podsPerRound)[before-1:]))
		stalls = append(stalls, max(0, longest-usual[len(usual)/2]).Round(time.Millisecond))
		working = spare
	}
	s.Run("abort", s.Name)
	s.WaitState(s.Name, rollout.Aborted)
	ref.Require(b, referee.AtMostDown("app=db", 1))
	return stalls
}

// replacements waits until so many pods have been disrupted, and returns when each was.
func replacements(b *testing.B, ref *referee.Referee, atLeast int) (times []time.Time) {
	require.NoError(b, sandbox.Until(b.Context(), func(ctx context.Context) error {
		timeline, err := ref.Timeline(ctx)
		if err != nil {
			return err
		}
		times = nil
		for event := range timeline.Replay() {
			if event.Disrupted() != nil {
				times = append(times, event.Time)
			}
		}
		if len(times) < atLeast {
			return fmt.Errorf("%d of %d pods have been disrupted", len(times), atLeast)
		}
		return nil
	}))
	return times
}

func gaps(times []time.Time) (between []time.Duration) {
	for i := range len(times) - 1 {
		between = append(between, times[i+1].Sub(times[i]))
	}
	return between
}
