package vitess_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

func TestTheOtherShardsWaitForTheFirstAndHaltIfItCrashes(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2})
	s.Worker()
	s.Run("run", "--detach", s.plan(next, next, "-afterFirstWave: [{approval: first}]"))
	s.reachHold()
	s.edit("-80", 2, func(t *fake.Tablet) { t.Lag = 60 })
	replica := s.fake.Tablets("-80")[2].Pod

	s.Run("approve", s.Name)
	s.follow(func(status rollout.Status) bool { return strings.Contains(status.Reason, replica+" to catch up") })
	require.NoError(t, s.Cluster.SetOutcome(t.Context(), s.Namespace, replica, sandbox.CrashLoop))

	failure := s.reach(rollout.Halted).Failures[0]
	require.Equal(t, replica, failure.Unit)
	require.Contains(t, failure.Cause, "is crash-looping")
	s.ref.Require(t, referee.DisruptedAtMost(s.inShard("80-"), 0))
}

func TestATabletsBlipAndAWebhooksDenialAreWaitedOut(t *testing.T) {
	s := install(t, vitess.Layout{})
	allow := s.Cluster.DenyEvictions(t, s.Namespace, http.StatusForbidden, "not yet")
	s.Worker()
	s.Run("run", "--detach", s.plan(next, next))
	s.waitFor("denied the request: not yet")

	replica := s.fake.Tablets("-")[2].Pod
	require.NoError(t, s.Cluster.SetOutcome(t.Context(), s.Namespace, replica, sandbox.NeverReady))
	s.waitFor(replica + ", which is not ready")
	require.NoError(t, s.Cluster.SetOutcome(t.Context(), s.Namespace, replica, ""))
	allow()

	s.reach(rollout.Completed)
	s.requireSafe()
}
