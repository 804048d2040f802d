package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestACommandRunsInEachClusterAtItsTurnAndItsRevertOnlyWhereItHas(t *testing.T) {
	t.Parallel()
	f := service(t)
	for _, m := range f.all() {
		m.deploy(sandbox.Deployment("web", 2))
	}
	kubectl, err := programs.Kubectl().Path(t.Context(), "kubectl")
	require.NoError(t, err)
	setImage := func(image string) []string {
		script := `echo "$STAGGER_CLUSTER $STAGGER_CONTEXT ` + image + `" >> turns; ` + kubectl + " set image -n " + f.Namespace + " deploy/web app=" + image
		return []string{"--", "sh", "-c", script}
	}
	f.Worker()

	run := f.Start(append([]string{"run", f.Plan(`
steps:
  - {name: europe, extendTo: [region=eu], after: [{approval: world}]}
  - {name: world, extendTo: [us-1]}
tiers: [{name: web, workloads: {namespace: $NAMESPACE, selector: app=web}}]`)}, setImage("app:2")...)...)
	run.WaitLine("Waiting for approval world")
	require.Equal(t, "2×app:2", f.eu1.runs("app=web"))
	require.Equal(t, "2×app:2", f.eu2.runs("app=web"))

	f.Run(append([]string{"rollback", f.Name}, setImage("app:1")...)...)

	f.ends(rollout.RolledBack)
	turns, err := os.ReadFile(filepath.Join(f.Dir, "turns"))
	require.NoError(t, err)
	require.Equal(t, []string{"eu-1 eu-1 app:2", "eu-2 eu-2 app:2", "eu-2 eu-2 app:1", "eu-1 eu-1 app:1"},
		strings.Split(strings.TrimSpace(string(turns)), "\n"))
	f.us1.ref.Require(t, referee.Untouched("app=web"))
	for _, m := range f.all() {
		require.Equal(t, "2×app:1", m.runs("app=web"))
		m.ref.Require(t, referee.NoLitter(f.Name))
	}
}
