package fleet_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// refusal runs a command that has to fail, and returns its output.
func (f *fleet) refusal(args ...string) string {
	f.t.Helper()
	command := f.Start(args...)
	require.NotZero(f.t, command.ExitCode(), command.Output())
	return command.Output()
}

func TestAContextPicksTheClusterOnAnotherProcessesWorkerAndNoOtherContextReachesItsRollout(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(sandbox.Deployment("web", 1))
	f.us1.deploy(sandbox.Deployment("web", 1))
	f.Worker()
	toImage := func(image string) string {
		return f.Plan(`tiers: [{name: web, workloads: {namespace: $NAMESPACE, selector: app=web, images: {app: "` + image + `"}}, after: [{approval: end}]}]`)
	}
	const elsewhere = "is in cluster us-1, and --context picks eu-1"

	f.Run("run", "--context", "us-1", "--detach", "--idempotency-key", "k", toImage("app:2"))
	f.awaits("end@us-1")
	require.Contains(t, f.refusal("run", "--context", "eu-1", toImage("app:2")), elsewhere)
	require.Contains(t, f.refusal("abort", "--context", "eu-1", f.Name), elsewhere)
	require.Contains(t, f.refusal("run", "--replace", toImage("app:3")), "is in cluster us-1, and the new plan would roll eu-1")
	f.Run("approve", "--context", "us-1", f.Name)
	f.ends(rollout.Completed)
	require.Equal(t, "1×app:2", f.us1.runs("app=web"))

	require.Contains(t, f.refusal("run", "--context", "eu-1", "--idempotency-key", "k", toImage("app:2")), elsewhere)
	require.Contains(t, f.refusal("rollback", "--context", "eu-1", f.Name), elsewhere)
	f.Run("rollback", "--context", "us-1", f.Name)
	require.Equal(t, "1×app:1", f.us1.runs("app=web"))
	f.eu1.ref.Require(t, referee.Untouched("app=web"))
}

func TestAContextThatCannotBeObeyedIsRefused(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.eu1.deploy(sandbox.Deployment("web", 1))
	f.Worker()
	const tiers = "tiers: [{name: web, workloads: {namespace: $NAMESPACE, selector: app=web, restart: true}}]"

	require.Contains(t, f.refusal("locks", "--context", "us-2"), `no context "us-2"; it has eu-1, eu-2, us-1`)
	require.Contains(t, f.refusal("locks", "--context", "us-1", "--cluster", "eu-1"), "give only one")
	require.Contains(t, f.refusal("run", "--context", "us-1", f.Plan("steps: [{name: all, extendTo: [eu-1]}]\n"+tiers)), "also reach eu-1")

	// In the command's kubeconfig, the context eu-1 leads to another cluster than in the worker's.
	own, err := clientcmd.LoadFromFile(shared.fleet.Kubeconfig)
	require.NoError(t, err)
	own.Contexts["eu-1"] = own.Contexts["us-1"]
	path := filepath.Join(f.Dir, "own-kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*own, path))
	require.Contains(t, f.refusal("run", "--kubeconfig", path, "--context", "eu-1", f.Plan(tiers)), "leads the command to another cluster")
	f.eu1.ref.Require(t, referee.Untouched("app=web"))
}

func TestTheCommandAndARollbackFromTheRecordFollowTheContext(t *testing.T) {
	t.Parallel()
	f := embedded(t)
	f.eu1.deploy(sandbox.Deployment("web", 1))
	f.us1.deploy(sandbox.Deployment("web", 1))
	kubectl, err := programs.Kubectl().Path(t.Context(), "kubectl")
	require.NoError(t, err)
	setImage := func(image string) []string {
		return []string{"--context", "us-1", "--", kubectl, "set", "image", "-n", f.Namespace, "deploy/web", "app=" + image}
	}

	f.Run(append([]string{"run", f.Plan("tiers: [{name: web, workloads: {namespace: $NAMESPACE, selector: app=web}}]")}, setImage("app:2")...)...)
	require.Equal(t, "1×app:2", f.us1.runs("app=web"))

	f.Run(append([]string{"rollback", f.Name, "--state-dir", filepath.Join(f.Dir, "another")}, setImage("app:1")...)...)
	require.Equal(t, "1×app:1", f.us1.runs("app=web"))
	f.eu1.ref.Require(t, referee.Untouched("app=web"))
}
