//go:build realnodes && linux

package real_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	ingesters = "app=ingester"
	api       = "app=api"
	perZone   = 3
)

// guidePlan is that of docs/guides/new-image.md.
const guidePlan = `
tiers:
  - name: ingesters
    workloads: {namespace: $NAMESPACE, selector: app=ingester, images: {app: "app:2"}, strategy: OnDelete, maxUnavailable: 2}
    afterFirstWave:
      - approval: first-zone
  - name: api
    workloads: {namespace: $NAMESPACE, names: [deployment/api], images: {app: "app:2"}}
`

// A job is that guide's, on real nodes. New pods fail their probe until the test opens the gate, so the rollout stands
// still with its budget spent.
type job struct {
	*harness.Stagger
	t     *testing.T
	nodes *realnodes.Cluster
	ref   *referee.Referee
	gate  gate
}

func newJob(t *testing.T) *job {
	nodes := shared.Cluster(t)
	push(t, nodes, map[string]realnodes.Image{"app:1": server("true"), "app:2": server("test -e /gate/open")})
	j := &job{Stagger: suite.On(t, nodes.Cluster), t: t, nodes: nodes, gate: newGate(t)}
	workloads := sandbox.SampleJob(perZone)
	for _, workload := range workloads {
		switch workload := workload.(type) {
		case *appsv1.StatefulSet:
			workload.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
			probed(&workload.Spec.Template)
			j.gate.mount(&workload.Spec.Template)
		case *appsv1.Deployment:
			probed(&workload.Spec.Template)
			j.gate.mount(&workload.Spec.Template)
		}
	}
	j.ref = j.Deploy(workloads...)
	logStatesOnFailure(t, j.ref)
	return j
}

func (j *job) run() *harness.Command { return j.Start("run", j.Plan(guidePlan)) }

func (j *job) waitAtTheGate() {
	waitPods(j.t, j.Stagger, ingesters, 2, sandbox.Runs("app:2"), func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

func (j *job) waitForZoneB() {
	j.t.Helper()
	require.NoError(j.t, sandbox.Until(j.t.Context(), func(ctx context.Context) error {
		timeline, err := j.ref.Timeline(ctx)
		if err == nil && len(timeline.Disrupted(ingesters)) <= perZone {
			return errors.New("zone b has not begun")
		}
		return err
	}))
}

func (j *job) approve(run *harness.Command) {
	run.WaitLine("approval first-zone")
	require.ElementsMatch(j.t, []string{"ingester-a-0", "ingester-a-1", "ingester-a-2"}, j.ref.Seen(j.t).Disrupted(ingesters))
	j.Run("approve", j.Name)
}

func (j *job) requireCompleted(run *harness.Command) {
	j.t.Helper()
	run.RequireExit(0)
	j.ref.Require(j.t, referee.OneZoneAtATime(ingesters), referee.AtMostDown(ingesters, 2), referee.InOrder(ingesters, api),
		referee.ReplacedOnce(ingesters), referee.NoLitter(j.Name))
	updated, err := j.Cluster.Pods(j.t.Context(), j.Namespace, "", sandbox.IsReady, sandbox.Runs("app:2"))
	require.NoError(j.t, err)
	require.Len(j.t, updated, 3*perZone+3)
}

// restartKubelets returns once all ingesters have turned unready for it, and those that were Ready are so again.
func (j *job) restartKubelets(ready int) {
	j.t.Helper()
	waitPods(j.t, j.Stagger, ingesters, ready, sandbox.IsReady)
	release := j.gate.stall()
	var restarts errgroup.Group
	for _, node := range shared.Options.FirstNodes() {
		restarts.Go(func() error { return j.nodes.Node(node.Name).RestartKubelet(j.t.Context()) })
	}
	require.NoError(j.t, restarts.Wait())
	waitPods(j.t, j.Stagger, ingesters, 0, sandbox.IsReady)
	release()
	waitPods(j.t, j.Stagger, ingesters, ready, sandbox.IsReady)
}

func TestTheJobCompletesThroughKill9(t *testing.T) {
	j := newJob(t)
	run := j.run()
	j.waitAtTheGate()
	run.Kill()
	j.gate.open()

	run = j.run()
	j.approve(run)
	j.waitForZoneB()
	run.Kill()

	j.requireCompleted(j.run())
}

func TestTheJobCompletesThroughKubeletRestarts(t *testing.T) {
	j := newJob(t)
	run := j.run()
	j.waitAtTheGate()
	// A new kubelet calls these pods Ready for a moment. Stagger doubts that of a pod that has run for two seconds.
	waitPods(t, j.Stagger, ingesters, 2, sandbox.Runs("app:2"), func(pod *corev1.Pod) bool {
		statuses := pod.Status.ContainerStatuses
		return len(statuses) > 0 && statuses[0].State.Running != nil && time.Since(statuses[0].State.Running.StartedAt.Time) > 2*time.Second
	})
	j.restartKubelets(3*perZone - 2)
	j.ref.Require(t, referee.DisruptedAtMost(ingesters, 2))
	j.gate.open()

	run.WaitLine("approval first-zone")
	j.restartKubelets(3 * perZone)
	j.approve(run)

	j.requireCompleted(run)
}

func TestTheJobCompletesThroughRebootsOfItsOwnZoneAndAnother(t *testing.T) {
	j := newJob(t)
	run := j.run()
	j.waitAtTheGate()

	for _, zone := range []string{"a", "c"} {
		require.NoError(t, j.nodes.Node("node-"+zone+"-0").Reboot(t.Context()))
		waitPods(t, j.Stagger, "name=ingester-"+zone, perZone, restarted(1))
	}
	j.gate.open()
	j.approve(run)

	j.requireCompleted(run)
}
