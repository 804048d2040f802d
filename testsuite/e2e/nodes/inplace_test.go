package nodes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

// script makes the action a shell script that first logs its environment, and returns a reader of that log.
func (r *rig) script(script, more string) (runs func() []string) {
	log := filepath.Join(r.Dir, "runs")
	script = `echo "$STAGGER_CLUSTER,$STAGGER_NODE,$STAGGER_ZONE,$STAGGER_BOOT_ID" >> "$0"; ` + script
	r.Settings(fmt.Sprintf("nodeActions: [{name: reboot, command: [sh, -c, %q, %q], %s}]", script, log, more))
	return func() []string {
		text, _ := os.ReadFile(log)
		return strings.Fields(string(text))
	}
}

func TestACommandRunsOnceThoughItsWorkerIsKilledAndItsConnectionDrops(t *testing.T) {
	r := newRig(t)
	name := r.oneNode(r.metal())
	node := r.nodes()[0]
	runs := r.script("exit 255", "")
	worker := r.Worker()
	r.Run("run", "--detach", r.plan())
	r.until("the command", func() bool { return len(runs()) > 0 })
	worker.Kill()
	r.Worker()
	r.waitsFor("reboot to take effect on " + name)
	// A quick reboot never shows the node as NotReady.
	require.NoError(t, r.Cluster.RebootNode(t.Context(), name))
	r.WaitState(r.Name, rollout.Completed)
	assert.Equal(t, []string{"sandbox," + name + ",a," + node.Status.NodeInfo.BootID}, runs())
	r.requireClean()
}

func TestAFailedCommandHaltsAtOnceAndRunsAgainOnlyWhenAskedTo(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	name := r.oneNode(cloud)
	cloud.Break("the BMC refuses")
	assert.Contains(t, unwrapped(r.roll().RequireExit(3)), "exited with code 1 (the BMC refuses)")
	cloud.Break("")
	r.Run("resume", r.Name)
	r.haltsOn("kubectl annotate node " + name + " stagger.dev/action-")
	assert.Empty(t, cloud.Retired())
	r.patchNode(name, `{"metadata": {"annotations": {"stagger.dev/action": null}}}`)
	r.Run("resume", r.Name)
	r.WaitState(r.Name, rollout.Completed)
	assert.Len(t, cloud.Retired(), 1)
}

func TestANodeWhoseActionMayBeUnderWayStaysCordonedAndTheNextRunWaitsForIt(t *testing.T) {
	r := newRig(t)
	name := r.oneNode(r.metal())
	runs := r.script("", "doneWhen: {kubeletVersion: v1.35.0}")
	r.roll("progressTimeout: 2s")
	r.haltsOn("its command has succeeded")
	r.Run("abort", r.Name)
	assert.Contains(t, fmt.Sprint(r.Status(r.Name).Left), name+" stays cordoned")

	r.Run("run", "--detach", r.plan())
	require.NoError(t, r.Cluster.RebootNode(t.Context(), name))
	r.waitsFor("reboot to take effect")
	r.patchNode(name, `{"status": {"nodeInfo": {"kubeletVersion": "v1.35.0"}}}`, "status")
	r.WaitState(r.Name, rollout.Completed)
	r.Run("run", r.plan())
	assert.Len(t, runs(), 1, "a node that shows the proof needs no action")
	r.requireClean()
}

func TestAProofCountsOnlyOnceTheActionHasEndedAndANewNodeWithoutItIsNotRecreatedAgain(t *testing.T) {
	r := newRig(t)
	r.pool(r.metal(), "p", "a", "b")
	name, end := r.nodeNames(), filepath.Join(r.Dir, "end")
	runs := r.script(`while test -e "$0" && ! test -e `+end+`; do sleep 0.1; done`, "doneWhen: {selector: patched}")
	r.roll()
	r.until("the command", func() bool { return len(runs()) == 1 })
	r.patchNode(name[0], `{"metadata": {"labels": {"patched": "yes"}}}`)
	r.waitsFor("to go on regardless")
	assert.True(t, r.nodes()[0].Spec.Unschedulable)
	r.File("end", "")

	r.until("the second command", func() bool { return len(runs()) == 2 })
	require.NoError(t, r.Cluster.RemoveNode(t.Context(), name[1]))
	again := sandbox.Node{Name: name[1], Zone: "b", Labels: map[string]string{clouds.SiteLabel: r.site.Name, clouds.PoolLabel: "p"}}
	require.NoError(t, r.Cluster.AddNode(t.Context(), again))
	r.waitsFor("the new node " + name[1] + " to show")
	r.patchNode(name[1], `{"metadata": {"labels": {"patched": "yes"}}}`)
	r.WaitState(r.Name, rollout.Completed)
	assert.Len(t, runs(), 2)
}

func TestAJobRunsOnItsNodeWithTheHostInReachAndAFailedOneHalts(t *testing.T) {
	r := newRig(t)
	cloud := r.metalByJob()
	name := r.oneNode(cloud)
	boot := r.nodes()[0].Status.NodeInfo.BootID
	r.Cluster.Script(r.Namespace, "tools:1", sandbox.Script{Outcome: sandbox.Fail, ExitCode: 7})
	assert.Contains(t, unwrapped(r.roll().RequireExit(3)), "exited with code 7")
	r.Cluster.Script(r.Namespace, "tools:1", sandbox.Script{})
	r.Run("run", "--replace", r.plan("maxUnavailable: 1"))
	require.Len(t, cloud.Jobs(), 1)
	pod := cloud.Jobs()[0].Spec.Template.Spec
	assert.Equal(t, []any{name, true, true}, []any{pod.NodeName, pod.HostPID, *pod.Containers[0].SecurityContext.Privileged})
	assert.Contains(t, pod.Containers[0].Env, corev1.EnvVar{Name: "STAGGER_BOOT_ID", Value: boot})
	r.requireClean()
}

func TestAFailedActionDoesNotHaltItsOwnRollback(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.oneNode(cloud)
	cloud.Break("the BMC refuses")
	r.roll("onFailure: Rollback").RequireExit(1)
	assert.Equal(t, rollout.RolledBack, r.Status(r.Name).State)
	r.requireClean()
}
