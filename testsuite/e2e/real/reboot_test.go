//go:build realnodes && linux

package real_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAPoolIsRebootedZoneByZoneThoughItsWorkerIsKilled(t *testing.T) {
	p := newPool(t, []string{"a", "b", "c"}, sandbox.Template(probed))
	worker := p.start()

	// The next worker finds the node off.
	node := p.shutDown("node-a-0")
	worker.Kill()
	worker = p.Worker()
	p.powerOn(node)

	// The next worker finds the reboot over.
	node = p.shutDown("node-b-0")
	worker.Kill()
	p.powerOn(node)
	worker = p.Worker()

	// The next worker finds the node Ready, and its agent not yet.
	node = p.shutDown("node-c-0")
	release := p.gate.stall()
	p.powerOn(node)
	p.waitsForTheAgent(node.Name)
	worker.Kill()
	p.Worker()
	release()

	p.requireRebootedInTurn("node-a-0", "node-b-0", "node-c-0")
}

func TestAJobThatDiesWithItsNodeRebootsItOnce(t *testing.T) {
	p := newPool(t, []string{"a", "b"}, sandbox.Template(probed))
	p.rebootByJob()
	p.start()

	p.powerOn(p.shutDown("node-a-0"))
	p.powerOn(p.shutDown("node-b-0"))

	p.requireRebootedInTurn("node-a-0", "node-b-0")
	jobs, err := p.Cluster.Client.BatchV1().Jobs(p.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, jobs.Items)
}

func TestAnAgentThatDiesOnTheNewKernelHaltsAtTheFirstNode(t *testing.T) {
	// With no probe, the kubelet calls the agent Ready whenever it catches it running.
	for name, options := range map[string][]sandbox.Option{"with a probe": {sandbox.Template(probed)}, "with none": nil} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t, []string{"a", "b"}, options...)
			p.start()
			node := p.shutDown("node-a-0")
			p.breakTheKernel()

			release := p.delayPodReports()
			p.powerOn(node)
			p.waitsForTheAgent(node.Name)
			stale := p.agentOn(node.Name)
			require.True(t, sandbox.IsReady(&stale), "the agent still shows its last run")
			release()

			status := p.WaitState(p.Name, rollout.Halted)
			require.Contains(t, fmt.Sprint(status.Failures), "network-agent")
			require.Equal(t, []string{node.Name}, p.desk.Asked())
			require.True(t, p.isCordoned(node.Name), "a node with no network takes no pods")
			require.False(t, p.isCordoned("node-b-0"))
		})
	}
}
