package vitess_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/vitess"
)

func TestInitGivesVitessATierOfItsOwnThatPassesThePreflight(t *testing.T) {
	forBothKinds(t, vitess.Layout{}, func(t *testing.T, s *site) {
		// Stagger's user has only the rights of a vitess tier here.
		plan := s.Run("init", "-n", s.Namespace, "--kubeconfig", s.Cluster.AdminKubeconfig).Stdout()

		require.NotContains(t, plan, "workloads:")
		require.Contains(t, s.Run("plan", s.File("plan.yaml", plan)).Output(), "(vitess)")

		upgrade := strings.NewReplacer("# images:", "images:", vitess.Image, next).Replace(plan)
		require.Contains(t, s.Run("plan", s.File("plan.yaml", upgrade)).Output(), "approval first-shard")
	})
}
