package vitess_test

import (
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

// follow waits for a status. A Vitess rollout has many moves, so its patience lasts for as long as there is news.
func (s *site) follow(reached func(rollout.Status) bool) (status rollout.Status) {
	s.t.Helper()
	for heard := 0; ; {
		status = s.WaitStatus(s.Name, func(status rollout.Status) bool { return reached(status) || latest(status) != heard })
		if heard = latest(status); reached(status) {
			return status
		}
		require.False(s.t, status.State == rollout.Halted || status.State.Closed(), "%s: %s %v", status.State, status.Reason, status.Problems)
	}
}

func latest(status rollout.Status) int {
	if len(status.Events) == 0 {
		return 0
	}
	return status.Events[len(status.Events)-1].Seq
}

func tierOf(status rollout.Status) rollout.TierStatus {
	if len(status.Clusters) == 0 {
		return rollout.TierStatus{}
	}
	return status.Clusters[0].Tiers[0]
}

func (s *site) reach(state rollout.State) rollout.Status {
	s.t.Helper()
	return s.follow(func(status rollout.Status) bool { return status.State == state })
}

// roll runs a plan to its end.
func (s *site) roll(plan string) rollout.Status {
	s.t.Helper()
	s.Run("run", "--detach", plan)
	return s.reach(rollout.Completed)
}

func (s *site) reachHold() rollout.Status {
	s.t.Helper()
	return s.follow(func(status rollout.Status) bool { return len(status.Holds) > 0 })
}

// waitFor waits until the tier, or a move in flight, waits for something.
func (s *site) waitFor(text string) {
	s.t.Helper()
	s.follow(func(status rollout.Status) bool {
		tier := tierOf(status)
		return strings.Contains(tier.WaitsFor, text) ||
			slices.ContainsFunc(tier.InFlight, func(move rollout.MoveStatus) bool { return strings.Contains(move.WaitsFor, text) })
	})
}

// await returns the moment that something happens in Vitess, so that a kill lands on it.
func (s *site) await(event <-chan struct{}) {
	s.t.Helper()
	for heard := -1; ; {
		select {
		case <-event:
			return
		case <-time.After(sandbox.Patience):
			status := s.Status(s.Name)
			require.NotEqual(s.t, heard, latest(status), "the rollout stands still: %+v", status)
			heard = latest(status)
		}
	}
}
