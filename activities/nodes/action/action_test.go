package action

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func nodeAt(boot, kubelet string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{"pool": "metal"}},
		Spec:       corev1.NodeSpec{Unschedulable: true},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{BootID: boot, KubeletVersion: kubelet}},
	}
}

// memberOn is outdated until its node has the kubelet v2.
func memberOn(node *corev1.Node) pool.Member {
	return pool.Member{Node: node, Outdated: node.Status.NodeInfo.KubeletVersion != "v2"}
}

func byBoot(node *corev1.Node) string { return node.Name + "@" + node.Status.NodeInfo.BootID }

// An outcome is what a member says of its action.
type outcome struct {
	asked, hopeless bool
	trouble         string
}

func (want outcome) check(t *testing.T, name string, member pool.Member) {
	t.Helper()
	assert.Equal(t, want.asked, !member.Asked.IsZero(), name)
	assert.Equal(t, want.hopeless, member.Hopeless, name)
	assert.Contains(t, member.Trouble, want.trouble, name)
}

func TestWhatACommandsRunSaysOfItsNode(t *testing.T) {
	for name, c := range map[string]struct {
		node *corev1.Node
		exit *int
		outcome
	}{
		"it runs":                          {nodeAt("first", "v1"), nil, outcome{asked: true, trouble: "has not been seen to end; to run it again"}},
		"it succeeded, with no effect yet": {nodeAt("first", "v1"), new(0), outcome{asked: true, trouble: "has succeeded"}},
		"it failed":                        {nodeAt("first", "v1"), new(128), outcome{asked: true, hopeless: true, trouble: "exited with code 128 (said)"}},
		"ssh lost its connection":          {nodeAt("first", "v1"), new(255), outcome{asked: true}},
		"a signal ended it":                {nodeAt("first", "v1"), new(-1), outcome{asked: true}},
		"a reboot is no proof":             {nodeAt("second", "v1"), new(0), outcome{asked: true}},
		"the proof shows while it runs":    {nodeAt("first", "v2"), nil, outcome{asked: true, trouble: "to go on regardless"}},
		"the proof shows, but it failed":   {nodeAt("first", "v2"), new(1), outcome{asked: true, hopeless: true}},
		"the proof shows after its end":    {nodeAt("first", "v2"), new(0), outcome{}},
		"the proof shows after a reboot":   {nodeAt("second", "v2"), nil, outcome{}},
	} {
		run{Member: "n", Boot: "first", At: now, Exit: c.exit, Said: "said"}.store(c.node)
		member := memberOn(c.node)
		Action{}.noteCommand(&member, "n", now)
		c.check(t, name, member)
	}
}

func TestOnlyOneAttemptClaimsACordonedMember(t *testing.T) {
	first := run{Member: "n@first", At: now}
	second := run{Member: "n@first", At: now.Add(time.Second)}
	node := nodeAt("first", "v1")
	require.True(t, first.mayClaim(node, byBoot))
	first.store(node)
	assert.False(t, second.mayClaim(node, byBoot))
	assert.True(t, first.isOn(node))
	assert.False(t, second.isOn(node))

	node.Status.NodeInfo.BootID = "second"
	assert.True(t, run{Member: "n@second"}.mayClaim(node, byBoot), "an earlier member's run doesn't count")
	assert.False(t, first.mayClaim(nodeAt("second", "v1"), byBoot), "the node has rebooted meanwhile")
	uncordoned := nodeAt("first", "v1")
	uncordoned.Spec.Unschedulable = false
	assert.False(t, first.mayClaim(uncordoned, byBoot), "the node may have pods again")
}

func TestWhatAJobSaysOfItsNode(t *testing.T) {
	podIn := func(phase corev1.PodPhase, exit int32) []*corev1.Pod {
		pod := &corev1.Pod{Status: corev1.PodStatus{Phase: phase}}
		if phase != corev1.PodRunning {
			state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: exit}}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: state}}
		}
		return []*corev1.Pod{pod}
	}
	byJob := Action{NodeAction: config.NodeAction{Job: &config.NodeJob{}}}
	byJob.scope.Request.Tier.NodePools = &plan.NodePools{}
	job := byJob.newJob(nodeAt("first", "v1"), "n")
	job.CreationTimestamp.Time = now
	for name, c := range map[string]struct {
		node *corev1.Node
		pods []*corev1.Pod
		outcome
	}{
		"it has no pod":                    {nodeAt("first", "v1"), nil, outcome{asked: true, trouble: "has no pod"}},
		"it succeeded, with no effect yet": {nodeAt("first", "v1"), podIn(corev1.PodSucceeded, 0), outcome{asked: true, trouble: "has succeeded"}},
		"it failed":                        {nodeAt("first", "v1"), podIn(corev1.PodFailed, 7), outcome{asked: true, hopeless: true, trouble: "delete job"}},
		"it died with its node":            {nodeAt("first", "v1"), podIn(corev1.PodFailed, 137), outcome{asked: true}},
		"the proof shows while it runs":    {nodeAt("first", "v2"), podIn(corev1.PodRunning, 0), outcome{asked: true}},
		"the proof shows after its end":    {nodeAt("first", "v2"), podIn(corev1.PodSucceeded, 0), outcome{}},
		"the proof shows after a reboot":   {nodeAt("second", "v2"), podIn(corev1.PodRunning, 0), outcome{}},
	} {
		member := memberOn(c.node)
		noteJob(&member, job, c.pods, now)
		c.check(t, name, member)
	}
}
