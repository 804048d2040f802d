package nodes_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// connector is a Recreate singleton on the pool's one node. It doesn't stop until it is released.
func (r *rig) connector() {
	r.oneNode(r.metal(), sandbox.Deployment("cdc", 1, r.here(), sandbox.Recreate()))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStop: true})
}

func (r *rig) requireReplicas(name string, replicas int32) {
	r.t.Helper()
	deployment, err := r.Cluster.Client.AppsV1().Deployments(r.Namespace).Get(r.t.Context(), name, metav1.GetOptions{})
	require.NoError(r.t, err)
	require.Equal(r.t, replicas, *deployment.Spec.Replicas)
	require.NoError(r.t, r.Cluster.WaitReady(r.t.Context(), r.Namespace))
}

func (r *rig) waitTerminating(selector string) {
	_, err := r.Cluster.WaitPods(r.t.Context(), r.Namespace, selector, 1, sandbox.IsTerminating)
	require.NoError(r.t, err)
}

func TestAllowOverlapEvictsARecreatePodAndThePlanSaysSo(t *testing.T) {
	r := newRig(t)
	r.connector()
	const overlap = "drain: {allowOverlap: true}"
	assert.Contains(t, unwrapped(r.Run("plan", r.plan(overlap))), "while the old ones are stopping: Deployment "+r.Namespace+"/cdc")
	r.roll(overlap)
	_, err := r.Cluster.WaitPods(t.Context(), r.Namespace, "app=cdc", 2)
	require.NoError(t, err)
	assert.False(t, r.seen().Judge(referee.NeverTwoAlive("app=cdc")).Passed())
}

func TestARecreateDeploymentNeverHasTwoPodsAliveThoughItsWorkerIsKilled(t *testing.T) {
	r := newRig(t)
	r.connector()
	worker := r.Worker()
	r.Run("run", "--detach", r.plan())
	r.waitTerminating("app=cdc")
	worker.Kill()
	r.Cluster.ReleaseAll(r.Namespace)
	r.Worker()
	r.WaitState(r.Name, rollout.Completed)
	r.requireReplicas("cdc", 1)
	r.seen().Require(t, referee.NeverTwoAlive("app=cdc"), referee.ReplacedOnce("app=cdc"), referee.DrainedFirst("app=cdc"))
	r.requireClean()
}

func TestAnAbortWaitsForAStoppingPodAndScalesItsDeploymentBack(t *testing.T) {
	r := newRig(t)
	r.connector()
	allow := r.Cluster.DenyEvictions(t, r.Namespace, http.StatusForbidden, "not yet")
	r.roll()
	// A scale-down asks no webhook, so the stop has to.
	r.waitsFor("denied the request: not yet")
	allow()
	r.waitTerminating("app=cdc")
	abort := r.Start("abort", r.Name)
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Controls) > 0 })
	r.Cluster.ReleaseAll(r.Namespace)
	abort.RequireExit(0)
	r.requireReplicas("cdc", 1)
	r.seen().Require(t, referee.NeverTwoAlive("app=cdc"))
	r.requireClean()
}

func TestRecreateDeploymentsDontKeepANodeThatIsDownFromBeingReplaced(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	node := r.oneNode(cloud, sandbox.Deployment("cdc", 1, r.here(), sandbox.Recreate()), sandbox.Deployment("pair", 2, r.here(), sandbox.Recreate()))
	require.NoError(t, r.Cluster.SetNodeReady(t.Context(), node, false))
	r.roll("progressTimeout: 3s")
	r.reaches(rollout.Completed)
	assert.Len(t, cloud.Retired(), 1)
	r.requireReplicas("cdc", 1)
	r.requireReplicas("pair", 2)
	r.seen().Require(t, referee.NeverTwoAlive("app=cdc"))
	r.requireClean()
}

func TestARecreateDeploymentWhosePodsAllCrashIsStillStoppedFirst(t *testing.T) {
	r := newRig(t)
	node := r.oneNode(r.metal(), sandbox.Deployment("cdc", 2, r.here(), sandbox.Recreate()))
	pods, err := r.Cluster.Pods(t.Context(), r.Namespace, "app=cdc")
	require.NoError(t, err)
	for _, pod := range pods {
		require.Equal(t, node, pod.Spec.NodeName)
		require.NoError(t, r.Cluster.SetOutcome(t.Context(), r.Namespace, pod.Name, sandbox.CrashLoop))
	}
	r.roll().RequireExit(0)
	r.requireReplicas("cdc", 2)
	for _, state := range r.seen().Replay() {
		require.LessOrEqual(t, len(state.Pods("app=cdc")), 2)
	}
	r.requireClean()
}

func TestStopFirstTakesThePodsOfALargerDeploymentOneAtATime(t *testing.T) {
	r := newRig(t)
	r.oneNode(r.metal(), sandbox.Deployment("cdc", 2, r.here()), sandbox.DisruptionBudget("cdc", "cdc", 2))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{Stop: sandbox.Span{Min: 200 * time.Millisecond}})
	r.roll("drain: {stopFirst: app=cdc}").RequireExit(0)
	r.requireReplicas("cdc", 2)
	for _, state := range r.seen().Replay() {
		require.LessOrEqual(t, len(state.Pods("app=cdc")), 2)
		require.NotEmpty(t, state.Pods("app=cdc"))
	}
	r.seen().Require(t, referee.DrainedFirst("app=cdc"))
	r.requireClean()
}
