package vitess_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

func TestAReparentOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	for _, access := range []string{"PortForward", "Direct"} {
		t.Run(access, func(t *testing.T) {
			s := install(t, vitess.Layout{})
			s.Settings("clusters: [{name: sandbox, podAccess: " + access + "}]")
			worker, demoted, plan := s.Worker(), s.stallAt(fake.Demoted), s.plan(next, vitess.Image)
			s.Run("run", "--detach", plan)
			s.await(demoted.reached)
			worker.Kill()
			// This goes to vtctld by the same way, and so arrives after any news of the kill.
			asked := s.fake.Calls("GetTablets")
			s.Start("plan", plan).ExitCode()
			require.Greater(t, s.fake.Calls("GetTablets"), asked)
			require.NoError(t, demoted.call.Err(), "vtctld has lost its caller")

			demoted.end <- nil
			s.Worker()
			s.reach(rollout.Completed)
			s.requireSafe(referee.ReplacedOnce(s.tablets))
			require.Equal(t, 1, s.fake.Calls("PlannedReparentShard"))
		})
	}
}

func TestAReparentThatIsCutOffIsFinishedAndNeverRepeated(t *testing.T) {
	s := install(t, vitess.Layout{Shards: 4})
	worker, stalled := s.Worker(), s.stallAt(fake.Requested)
	s.Run("run", "--detach", s.plan(next, vitess.Image, "maxParallelShards: 3"))
	for _, stage := range []fake.Stage{fake.Demoted, fake.Promoted, fake.Finished} {
		s.cutOff(stalled, worker)
		stalled = s.stallAt(stage)
		worker = s.Worker()
	}
	s.cutOff(stalled, worker)
	s.Worker()
	s.reach(rollout.Completed)
	s.requireSafe(referee.ReplacedOnce(s.tablets))
	require.Len(t, s.fake.Reparents(), 4)
}

func TestAnAbortFinishesAReparentThatWasCutOff(t *testing.T) {
	s := install(t, vitess.Layout{})
	worker, demoted := s.Worker(), s.stallAt(fake.Demoted)
	s.Run("run", "--detach", s.plan(next, vitess.Image))
	s.cutOff(demoted, worker)
	require.NoError(t, s.Temporal.Client.SignalWorkflow(t.Context(), s.Name, "", "abort", nil))
	s.Worker()
	require.Empty(t, s.reach(rollout.Aborted).Left)
	s.requireSafe(referee.DisruptedAtMost(s.tablets, 2))
	require.Len(t, s.fake.Reparents(), 1)
}

// A stall stops a reparent at a stage.
type stall struct {
	reached chan struct{}
	// call is the reparent's context, once the stage is reached.
	call context.Context
	// end lets the reparent go on, or ends it with an error.
	end chan error
}

// stallAt stalls the next reparent that comes to a stage.
func (s *site) stallAt(stage fake.Stage) *stall {
	stalled := &stall{reached: make(chan struct{}), end: make(chan error, 1)}
	s.fake.Interrupt(func(ctx context.Context, at fake.Stage) error {
		if at != stage {
			return nil
		}
		s.fake.Interrupt(nil)
		stalled.call = ctx
		close(stalled.reached)
		select {
		case err := <-stalled.end:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return stalled
}

// cutOff kills a worker and has vtctld drop the stalled reparent, as happens when a worker dies that calls an endpoint.
func (s *site) cutOff(stalled *stall, worker *harness.Command) {
	s.t.Helper()
	s.await(stalled.reached)
	worker.Kill()
	stalled.end <- context.Canceled
}
