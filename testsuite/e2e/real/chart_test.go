//go:build realnodes && linux

package real_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
)

func TestTheChartsWorkersRebootAllNodesOfTheirOwnCluster(t *testing.T) {
	const a, b, c = "node-a-0", "node-b-0", "node-c-0"
	r := install(t, "a", "b", "c")
	ofWorkers := referee.Watch(t, r.Cluster, r.home)

	// The containers die at the first node's cordon, between its claim and its command, and while it is off.
	cordoned := r.proxy.WithholdPatch(`"unschedulable":true`)
	r.startRollout()
	r.until(cordoned)
	claimed := r.proxy.WithholdPatch(`"stagger.dev/action"`)
	r.killWorkers()
	r.until(claimed)
	r.killWorkers()
	r.commandOn(a)
	r.starts.letGoOn()
	node := r.shutDown(a)
	r.killWorkers()
	r.powerOn(node)

	// Helm replaces the workers while the second node's command runs.
	pod := r.commandOn(b)
	r.helm("upgrade", "--reuse-values", "--set", "logLevel=debug")
	r.waitsForItsCommand(pod)
	r.finishCommand(b, pod)

	// The third node's command has its worker evicted, as by the drain of another node.
	pod = r.commandOn(c)
	r.until(func() bool {
		return r.Cluster.Client.CoreV1().Pods(r.home).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}}) == nil
	})
	r.waitsForItsCommand(pod)
	r.finishCommand(c, pod)

	r.requireRebootedInTurn(a, b, c)
	for _, node := range []string{a, b, c} {
		require.Len(t, r.starts.podsFor(node), 1, "commands for %s", node)
	}
	ofWorkers.Require(t, referee.DrainedFirst(workers))
	r.readyWorkers()
}

// finishCommand lets the command of a stopping worker end. It requires that the worker reports the success and then goes,
// and reboots the node.
func (r *release) finishCommand(node, pod string) {
	r.t.Helper()
	r.starts.letGoOn()
	r.until(func() bool { return strings.Contains(r.runOn(node), `"exit":0`) })
	_, err := r.Cluster.WaitPods(r.t.Context(), r.home, workers, 0, func(p *corev1.Pod) bool { return p.Name == pod })
	require.NoError(r.t, err)
	r.powerOn(r.shutDown(node))
}

func TestACommandThatDiesWithItsContainerHaltsTheRolloutSoonAndIsNotRepeatedUnasked(t *testing.T) {
	const a, b = "node-a-0", "node-b-0"
	r := install(t, "a", "b")
	r.startRollout()
	pod := r.commandOn(a)
	r.until(func() bool { return strings.Contains(r.runOn(a), `"seen"`) })
	r.killWorkers()
	killed := time.Now()

	failures := fmt.Sprint(r.WaitState(r.Name, rollout.Halted).Failures)
	t.Logf("halted %s after the kill: %s", time.Since(killed).Round(time.Second), failures)
	require.Contains(t, failures, "the command of reboot is lost, since its worker "+pod)
	require.Contains(t, failures, "kubectl annotate node "+a+" stagger.dev/action-")
	require.Len(t, r.starts.podsFor(a), 1)
	require.True(t, r.isCordoned(a))

	_, err := r.Cluster.Client.CoreV1().Nodes().Patch(t.Context(), a, types.MergePatchType,
		[]byte(`{"metadata": {"annotations": {"stagger.dev/action": null}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	r.Run("resume", r.Name)
	for _, node := range []string{a, b} {
		r.starts.letGoOn()
		r.powerOn(r.shutDown(node))
	}
	r.requireRebootedInTurn(a, b)
}
