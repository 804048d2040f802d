package helm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestInitDraftsOnlyItsReleaseForeseesWhatCannotBeWithheldAndPointsToAReleaseElsewhere(t *testing.T) {
	t.Parallel()
	helm, err := programs.Helm().Path(t.Context(), "helm")
	require.NoError(t, err)
	root, err := programs.Checkout()
	require.NoError(t, err)
	s := &shop{Stagger: suite.Embedded(t), t: t, helm: helm, chart: root + "/testsuite/e2e/helm/testdata/shop"}
	s.Setenv("HELM_NAMESPACE", s.Namespace)
	s.plainHelm("install", "store", s.chart, "--no-hooks", "--set", "setsPartition=true")
	s.Deploy(sandbox.Deployment("bystander", 1))
	s.waitOnly("app:1")

	require.Contains(t, flat(s.Run("init", "-n", s.Namespace, "--release", "store").Stderr()),
		"while its chart sets spec.updateStrategy.rollingUpdate.partition")

	s.plainHelm("upgrade", "store", s.chart, "--no-hooks", "--set", "setsPartition=false")
	drafted := s.Run("init", "-n", s.Namespace, "--release", "store")
	require.NotContains(t, drafted.Output(), "Do first")
	require.NotContains(t, drafted.Output(), "bystander")
	plan := s.File("plan.yaml", drafted.Stdout())
	s.Run("plan", plan)
	require.Contains(t, flat(s.Run("plan", plan, "--", helm, "upgrade").Output()), "Wave 3: zone c")

	misspelt := s.Start("init", "-n", s.Namespace, "--release", "stroe").RequireExit(refused)
	require.Contains(t, misspelt.Stderr(), "The releases there are: store")
	require.Empty(t, misspelt.Stdout())
	require.Contains(t, s.Start("init", "--release", "store").RequireExit(refused).Stderr(), "stagger init --release store -n "+s.Namespace)
}
