package fitness_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/fitness"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func node(name string, taints ...string) *corev1.Node {
	made := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	made.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	for _, key := range taints {
		made.Spec.Taints = append(made.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return made
}

func on(node *corev1.Node, pods ...*corev1.Pod) fitness.Sample {
	return fitness.Sample{Node: node, Pods: pods}
}

// tenant is an ordinary pod that tolerates some taints. The key "" stands for all.
func tenant(keys ...string) *corev1.Pod {
	pod := &corev1.Pod{}
	for _, key := range keys {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	return pod
}

// agent is a pod of the DaemonSet ns/cni that has been ready for an hour, after some restarts.
func agent(restarts int32) *corev1.Pod {
	long := metav1.NewTime(now.Add(-time.Hour))
	pod := tenant("starting")
	pod.ObjectMeta = metav1.ObjectMeta{Namespace: "ns", Name: "cni-1", UID: "1", OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: "cni", Controller: new(true)}}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: long}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "cni", RestartCount: restarts, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: long}}}}
	return pod
}

func crashed(restarts int32) *corev1.Pod {
	pod := agent(restarts)
	pod.Status.Conditions = nil
	pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}
	return pod
}

func inspect(sample fitness.Sample, template corev1.PodSpec, old ...fitness.Sample) fitness.Flaw {
	set := &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: template}}}
	return fitness.NewInspector(fitness.Measure(old, now), map[string]*appsv1.DaemonSet{"ns/cni": set}, now).Inspect(sample)
}

func TestANewNodeMayHaveOnlyTheTaintsThatTurnNoPodAway(t *testing.T) {
	olds := func(all ...fitness.Sample) []fitness.Sample { return all }
	for name, c := range map[string]struct {
		old    []fitness.Sample
		node   *corev1.Node
		flawed bool
	}{
		"a new taint":                            {olds(on(node("1"), tenant())), node("new", "starting"), true},
		"even if the old nodes had no pods":      {olds(on(node("1"))), node("new", "starting"), true},
		"or their pods put up with anything":     {olds(on(node("1"), tenant(""))), node("new", "starting"), true},
		"or only some named it":                  {olds(on(node("1"), tenant("starting"), tenant())), node("new", "starting"), true},
		"or one old node was stuck with it":      {olds(on(node("1", "starting"), crashed(9)), on(node("2"))), node("new", "starting"), true},
		"a node's own trouble":                   {olds(on(node("1"), tenant(corev1.TaintNodeDiskPressure))), node("new", corev1.TaintNodeDiskPressure), true},
		"a cordon":                               {olds(on(node("1"))), node("new", corev1.TaintNodeUnschedulable), false},
		"the pool's own taint":                   {olds(on(node("1", "gpu")), on(node("2", "gpu"))), node("new", "gpu"), false},
		"that of some old nodes that were used":  {olds(on(node("1", "spot"), tenant("spot")), on(node("2"), tenant())), node("new", "spot"), false},
		"one that all pods are prepared for":     {olds(on(node("1"), tenant("db"), tenant("db"))), node("new", "db"), false},
		"one that this very node had before":     {olds(on(node("1", "control-plane")), on(node("2"))), node("1", "control-plane"), false},
		"but not one that only another node had": {olds(on(node("1", "control-plane")), on(node("2"))), node("2", "control-plane"), true},
	} {
		flaw := inspect(on(c.node), corev1.PodSpec{}, c.old...)
		assert.Equal(t, c.flawed, flaw.Why != "", "%s: %s", name, flaw.Why)
	}
}

func TestTheAgentsThatWereReadyMustBeReady(t *testing.T) {
	old := on(node("1"), agent(0))
	rebooted := func(before, after *corev1.Pod) fitness.Sample {
		return fitness.Sample{Node: node("1"), Pods: []*corev1.Pod{after}, Earlier: fitness.RunsOf([]*corev1.Pod{before}), Rebooted: true}
	}
	upgraded := rebooted(agent(0), agent(0))
	upgraded.Rebooted = false
	for name, c := range map[string]struct {
		sample   fitness.Sample
		why      string
		hopeless bool
	}{
		"it is ready":                              {on(node("new"), agent(0)), "", false},
		"it has no pod yet":                        {on(node("new")), "it has no pod there", false},
		"it has exited once":                       {on(node("new"), crashed(1)), "pod cni-1 is restarting", false},
		"it crash-loops":                           {on(node("new"), crashed(4)), "pod cni-1 is crash-looping: container cni exited with code 1", true},
		"its status is that of before the reboot":  {rebooted(agent(0), agent(0)), "pod cni-1 has not started since the reboot", false},
		"it has started since":                     {rebooted(agent(0), agent(1)), "", false},
		"there was no reboot":                      {upgraded, "", false},
		"its restarts are those of earlier boots":  {rebooted(agent(9), crashed(10)), "pod cni-1 is crash-looping: container cni exited with code 1", false},
		"it has crash-looped since the last of it": {rebooted(agent(9), crashed(13)), "pod cni-1 is crash-looping: container cni exited with code 1", true},
	} {
		flaw := inspect(c.sample, corev1.PodSpec{}, old)
		if c.why != "" {
			c.why = "lacks its agent, DaemonSet ns/cni: " + c.why
		}
		assert.Equal(t, c.why, flaw.Why, name)
		assert.Equal(t, c.hopeless, flaw.Hopeless, name)
	}
}

func TestAnAgentIsNotMissedWhereItNeverWorkedOrIsNotWanted(t *testing.T) {
	works, broken := on(node("1"), agent(0)), on(node("2"), crashed(9))
	assert.Empty(t, inspect(on(node("new"), crashed(9)), corev1.PodSpec{}, broken).Why, "it was ready nowhere")
	assert.Empty(t, inspect(broken, corev1.PodSpec{}, works, broken).Why, "it was broken on this node")
	assert.NotEmpty(t, inspect(on(node("1"), crashed(9)), corev1.PodSpec{}, works, broken).Why, "it was broken only on another")
	assert.Empty(t, inspect(on(node("new")), corev1.PodSpec{NodeSelector: map[string]string{"pool": "old"}}, works).Why, "it selects other nodes")
	assert.Empty(t, fitness.NewInspector(fitness.Measure([]fitness.Sample{works}, now), nil, now).Inspect(on(node("new"))).Why, "it has been removed")
}

func TestADeadAgentIsNamedBeforeTheTaintThatItWouldLift(t *testing.T) {
	flaw := inspect(on(node("new", "starting"), crashed(4)), agent(0).Spec, on(node("1"), agent(0), tenant()))
	assert.Contains(t, flaw.Why, "DaemonSet ns/cni")
}

func TestAnAgentThatManyOldNodesDidWithoutIsNotAskedOfTheirSuccessors(t *testing.T) {
	sets := map[string]*appsv1.DaemonSet{"ns/cni": {}}
	for working, asked := range map[int]bool{17: false, 18: true} {
		old := append(slices.Repeat([]fitness.Sample{on(node("works"), agent(0))}, working), on(node("crashes"), crashed(9)), on(node("has no room")))
		standard := fitness.Measure(old, now)
		standard.DropPatchyAgents(old, sets, now)
		assert.Equal(t, asked, len(standard.Agents) > 0, working)
	}
}
