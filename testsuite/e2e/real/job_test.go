//go:build realnodes && linux

package real_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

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

// readmePlan is the README's first rollout.
const readmePlan = `
tiers:
  - name: ingesters
    workloads: {namespace: $NAMESPACE, selector: app=ingester, images: {app: "app:2"}, maxUnavailable: 2}
    afterFirstWave:
      - approval: first-zone
  - name: api
    workloads: {namespace: $NAMESPACE, names: [deployment/api], images: {app: "app:2"}}
`

// A job is the README's, on real nodes. New pods fail their probe until the test opens the gate, so the rollout stands
// still with its budget spent.
type job struct {
	*harness.Stagger
	t     *testing.T
	nodes *realnodes.Cluster
	ref   *referee.Referee
	gate  string
}

func newJob(t *testing.T) *job {
	nodes := shared.Cluster(t)
	push(t, nodes, map[string]realnodes.Image{"app:1": server("true"), "app:2": server("test -e /gate/open")})
	j := &job{Stagger: suite.On(t, nodes.Cluster), t: t, nodes: nodes, gate: t.TempDir()}
	gated := mount("gate", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: j.gate}})
	workloads := sandbox.SampleJob(perZone)
	for _, workload := range workloads {
		switch workload := workload.(type) {
		case *appsv1.StatefulSet:
			probed(&workload.Spec.Template)
			gated(&workload.Spec.Template)
		case *appsv1.Deployment:
			probed(&workload.Spec.Template)
			gated(&workload.Spec.Template)
		}
	}
	j.ref = j.Deploy(workloads...)
	return j
}

func (j *job) run() *harness.Command { return j.Start("run", j.Plan(readmePlan)) }

func (j *job) waitAtTheGate() {
	waitPods(j.t, j.Stagger, ingesters, 2, sandbox.Runs("app:2"), func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

func (j *job) openGate() {
	require.NoError(j.t, os.WriteFile(filepath.Join(j.gate, "open"), nil, 0o600))
}

func (j *job) waitUntil(what string, holds func(referee.Timeline) bool) {
	j.t.Helper()
	require.NoError(j.t, sandbox.Until(j.t.Context(), func(ctx context.Context) error {
		timeline, err := j.ref.Timeline(ctx)
		if err == nil && !holds(timeline) {
			return errors.New("not seen: " + what)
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

// restartKubelets returns once the Ready ingesters have turned unready for it, and are Ready again.
func (j *job) restartKubelets(ready int) {
	j.t.Helper()
	pods := waitPods(j.t, j.Stagger, ingesters, ready, sandbox.IsReady)
	before := j.ref.Mark(j.t)
	var restarts errgroup.Group
	for _, node := range shared.Options.FirstNodes() {
		restarts.Go(func() error { return j.nodes.Node(node.Name).RestartKubelet(j.t.Context()) })
	}
	require.NoError(j.t, restarts.Wait())
	for _, pod := range pods {
		j.waitUntil(pod.Name+" turns unready", func(timeline referee.Timeline) bool {
			return slices.ContainsFunc(timeline, func(event referee.Event) bool {
				return event.Moment > before && event.Object.GetUID() == pod.UID && !sandbox.IsReady(event.Object.(*corev1.Pod))
			})
		})
	}
	waitPods(j.t, j.Stagger, ingesters, ready, sandbox.IsReady)
}

func TestTheJobCompletesThroughKill9(t *testing.T) {
	j := newJob(t)
	run := j.run()
	j.waitAtTheGate()
	run.Kill()
	j.openGate()

	run = j.run()
	j.approve(run)
	j.waitUntil("zone b begins", func(timeline referee.Timeline) bool { return len(timeline.Disrupted(ingesters)) > perZone })
	run.Kill()

	j.requireCompleted(j.run())
}

func TestTheJobCompletesThroughKubeletRestarts(t *testing.T) {
	j := newJob(t)
	run := j.run()
	j.waitAtTheGate()
	j.restartKubelets(3*perZone - 2)
	j.openGate()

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
	j.openGate()
	j.approve(run)

	j.requireCompleted(run)
}
