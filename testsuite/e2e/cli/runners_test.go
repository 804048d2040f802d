package cli_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestOneRunnerIsKilledTheNextFinishesAndAThirdRollsEverythingBack(t *testing.T) {
	t.Parallel()
	first := suite.Embedded(t)
	first.Setenv("CI", "true")
	ref := first.Deploy(
		sandbox.StatefulSet("db", 2, sandbox.OnDelete(), sandbox.AcrossZones("a", "b")),
		sandbox.StatefulSet("cache", 2, sandbox.OnDelete(), sandbox.AcrossZones("a", "b")),
	)
	second, third, fourth := first.NewRunner(), first.NewRunner(), first.NewRunner()
	first.Setenv("CI_JOB_URL", "https://ci.example/jobs/1")
	plan := first.Plan(`tiers:
  - name: flags
    workloads: {namespace: $NAMESPACE, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: flags}, data: {mode: fast}}]}
  - name: db
    workloads: {namespace: $NAMESPACE, selector: app=db, images: {app: "app:2"}}
  - name: cache
    workloads: {namespace: $NAMESPACE, selector: app=cache, restart: true}
    ` + atApproval)
	run := first.Start("run", plan, "--idempotency-key", "v2")
	run.WaitLine("approval go")
	run.Kill()
	killed := ref.Mark(t)
	require.Regexp(t, first.Name+" is run by .*@.*, CI job https://ci.example/jobs/1; .*`stagger rollback "+first.Name+"`", second.Run("locks").Stdout())
	require.Contains(t, second.Run("plan", plan).Stdout(), "would wait for the lock on statefulset/"+first.Namespace+"/db, held by rollout")

	began := time.Now()
	run = second.Start("run", plan, "--idempotency-key", "v2")
	run.WaitLine("Took over from")
	t.Logf("the takeover took %s", time.Since(began).Round(100*time.Millisecond))
	run.WaitLine("approval go")
	ref.Require(t, referee.NoDisruptionSince("app=cache", killed))
	second.Run("approve", first.Name)
	run.RequireExit(0)
	ref.Require(t, referee.ReplacedOnce(pods), referee.ReplacedOnce("app=cache"), referee.NoLitter(first.Name))
	require.Equal(t, map[string]int{"app:2": 2}, images(t, first))

	third.Run("rollback", first.Name)
	require.Equal(t, map[string]int{"app:1": 2}, images(t, first))
	_, err := first.Cluster.Client.CoreV1().ConfigMaps(first.Namespace).Get(t.Context(), "flags", metav1.GetOptions{})
	require.True(t, apierrors.IsNotFound(err), "the ConfigMap that the first runner created: %v", err)
	ref.Require(t, referee.OneZoneAtATime(pods), referee.OneZoneAtATime("app=cache"), referee.NoLitter(first.Name))

	undone := ref.Mark(t)
	repeated := fourth.Start("run", plan, "--idempotency-key", "v2").RequireExit(1)
	require.Regexp(t, "RolledBack.*already run with this idempotency key", repeated.Stdout())
	ref.Require(t, referee.NoDisruptionSince(pods, undone))
}

func TestAStoppedLaptopIsTakenOverOnlyWithReplaceAndWritesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	laptop := suite.Embedded(t)
	ref := deploy(laptop)
	asleep, _ := stuck(t, laptop)
	asleep.Signal(syscall.SIGSTOP)

	other := laptop.NewRunner()
	fix := dbPlan(other, "app:3", atApproval)
	run := other.Start("run", fix)
	run.WaitLine("`stagger run --replace`")
	other.Start("run", fix, "--replace").WaitLine("approval go")
	record, woken := laptop.Record(), ref.Mark(t)

	asleep.Signal(syscall.SIGCONT)
	require.Contains(t, asleep.RequireExit(1).Stdout(), "another run of this name has taken the rollout over")
	require.Equal(t, record.ResourceVersion, laptop.Record().ResourceVersion)
	ref.Require(t, referee.NoDisruptionSince(pods, woken))

	other.Run("rollback", laptop.Name)
	run.RequireExit(1)
	require.Equal(t, map[string]int{"app:1": 2}, images(t, laptop))
	ref.Require(t, referee.NoLitter(laptop.Name))
}
