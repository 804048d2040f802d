package vitess_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

func TestRewrittenImagesAreRolledOnceAndRolledBackOnlyWithTheRecord(t *testing.T) {
	forBothKinds(t, vitess.Layout{}, func(t *testing.T, s *site) {
		// Under the operator the first is rewritten in the VitessCluster, and the second in the gates' Deployment.
		const gates, stored = "vitess/lite:v24.0.2", "mirror.example.com/vitess/lite:v24.0.2"
		s.Cluster.Mutate(t, s.Namespace, sandbox.StoreAs(next, gates), "vitessclusters", "deployments")
		s.Cluster.Mutate(t, s.Namespace, sandbox.StoreAs(gates, stored), "deployments")
		change, expect := []string{`images: {vtgate: "` + next + `"}`}, []string{`expect: {images: {vtgate: "` + next + `"}}`}
		if !s.layout.Operator {
			const tablets = "tablets: {selector: component=vttablet}"
			change = []string{tablets, `gates: {selector: component=vtgate, images: {vtgate: "` + gates + `"}}`}
			expect = []string{tablets, "gates: {selector: component=vtgate}", `expect: {images: {vtgate: "` + gates + `"}}`}
		}
		s.Worker()
		s.roll(s.tier(change...))
		require.Equal(t, stored, s.gateDeployment().Spec.Template.Spec.Containers[0].Image)

		require.Contains(t, s.Run("run", s.tier(change...)).Output(), "nothing to roll")
		require.Contains(t, s.Run("run", s.tier(expect...)).Output(), "nothing to roll")

		putBack := s.DeleteRecord()
		s.Start("rollback", s.Name).RequireExit(3)
		require.Contains(t, s.Status(s.Name).Reason, "the rollback record has been deleted")
		putBack()
		s.Run("resume", s.Name)
		s.reach(rollout.RolledBack)
		s.requireRuns(vitess.Image)
		s.requireSafe(referee.Untouched(s.tablets))
	})
}
