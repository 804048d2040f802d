package drain

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestOnlyADeploymentIsScaledAndAnOwnerThatWouldOverlapIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		owner           owner
		scaled, refused bool
	}{
		"a Deployment":  {owner: deploymentOwner(deploymentOf("cdc", 1)), scaled: true},
		"a StatefulSet": {owner: statefulSetOf("cdc", 1)},
		"no owner":      {},
		"an operator":   {owner: operatorOf("cdc", 1), refused: true},
	} {
		scaled, err := needsScaling(podOf("cdc", "p"), c.owner)
		assert.Equal(t, c.scaled, scaled, name)
		assert.Equal(t, c.refused, err != nil, name)
	}
}

func TestADeploymentIsScaledDownOnlyIfThatTakesThisPod(t *testing.T) {
	pod := podOf("cdc", "this", unready)
	const others = "the other pods of Deployment ns/cdc to be ready, so that a scale-down takes this"
	const stops = "a pod of Deployment ns/cdc to stop before its replacement starts"
	unplacedFor := func(age time.Duration) *corev1.Pod {
		return podOf("cdc", "other", unready, func(p *corev1.Pod) { p.Spec.NodeName, p.CreationTimestamp = "", metav1.NewTime(now.Add(-age)) })
	}
	for name, c := range map[string]struct {
		replicas int32
		short    bool
		others   []*corev1.Pod
		waitsFor string
		// along is how many other pods the scale-down takes.
		along   int32
		recheck time.Duration
	}{
		"it is the only one":            {replicas: 1},
		"the other is available":        {replicas: 2, others: pods(podOf("cdc", "other"))},
		"the other is not":              {replicas: 2, others: pods(podOf("cdc", "other", unready)), waitsFor: others},
		"the other is missing":          {replicas: 2, waitsFor: others},
		"the other is of another set":   {replicas: 2, others: pods(podOf("cdc", "other", controlledBy(replicaSet, "newer"))), waitsFor: others},
		"a hopeless one is taken along": {replicas: 3, others: pods(podOf("cdc", "up"), podOf("cdc", "other", unrunnable)), along: 1},
		"as is one that finds no node":  {replicas: 2, others: pods(unplacedFor(time.Hour)), along: 1},
		"but not while a node may come": {replicas: 2, others: pods(unplacedFor(time.Minute)), waitsFor: others, recheck: 4 * time.Minute},
		"an earlier pod has yet to end": {replicas: 1, others: pods(podOf("cdc", "other", stopping)), waitsFor: "pod ns/other to be gone before Deployment ns/cdc is scaled down"},
		"it is one short already":       {replicas: 2, short: true, waitsFor: stops},
		"it is scaled to nothing":       {replicas: 0, waitsFor: stops},
	} {
		deployment := deploymentOf("cdc", c.replicas)
		if c.short {
			scaleDown(deployment, 1, "somebody", "another node")
		}
		scaling := judgeScaleDown(pod, deploymentOwner(deployment), append(c.others, pod), now)
		ruling := scaling.ruling
		assert.Equal(t, 1+c.along, scaling.by, name)
		assert.Equal(t, c.recheck, ruling.Recheck, name)
		assert.Equal(t, c.waitsFor, ruling.WaitsFor, name)
		assert.Equal(t, []rollout.Claim{{Of: "Deployment ns/cdc", Count: 1, Limit: 1}}, ruling.Claims, name)
	}
}

func TestADeploymentIsScaledBackOnlyOnceItsPodIsGone(t *testing.T) {
	deployment := deploymentOf("cdc", 2)
	scaleDown(deployment, 1, "us", "node")
	other := podOf("cdc", "other")
	for name, c := range map[string]struct {
		pods         []*corev1.Pod
		due, overdue bool
	}{
		"the scale-down is yet to be seen": {pods: pods(other, podOf("cdc", "this"))},
		"the pod is stopping":              {pods: pods(podOf("cdc", "this", pastGrace(time.Second)))},
		"the pod is long past its grace":   {pods: pods(other, podOf("cdc", "this", pastGrace(time.Minute))), overdue: true},
		"the pod is gone":                  {pods: pods(other), due: true},
	} {
		assert.Equal(t, Stopped{Deployment: deployment, Due: c.due, Overdue: c.overdue}, judgeStopped(deployment, c.pods, now), name)
	}
	stopped := Stopped{Deployment: deployment}
	assert.True(t, stopped.On("node"))
	assert.False(t, stopped.On("another"))
	assert.Contains(t, stopped.Advice(), "kubectl -n ns scale deployment/cdc --replicas=2")
}

func TestScalingBackKeepsASizeThatSomebodyHasSetMeanwhile(t *testing.T) {
	for meanwhile, want := range map[int32]int32{2: 3, 7: 7, 0: 0} {
		deployment := deploymentOf("cdc", 3)
		scaleDown(deployment, 1, "us", "node")
		require.EqualValues(t, 2, *deployment.Spec.Replicas)
		deployment.Spec.Replicas = &meanwhile
		scaleBack(deployment)
		assert.Equal(t, want, *deployment.Spec.Replicas)
		assert.Empty(t, deployment.Labels)
	}
}

func TestScalingBackReturnsEveryReplicaThatWasTaken(t *testing.T) {
	deployment := deploymentOf("cdc", 3)
	scaleDown(deployment, 2, "us", "node")
	require.EqualValues(t, 1, *deployment.Spec.Replicas)
	scaleBack(deployment)
	assert.EqualValues(t, 3, *deployment.Spec.Replicas)
	assert.Empty(t, deployment.Labels)
}

func TestATierUnmarksOnlyItsOwnPods(t *testing.T) {
	rules := policyOf(plan.Overrides{})
	lowered := func(by string) trait { return func(pod *corev1.Pod) { lowerCost(pod, by) } }
	byTheFirstRelease := func(pod *corev1.Pod) { pod.Annotations = map[string]string{earlierCostAnnotation: ""} }
	assert.True(t, rules.marked(podOf("web", "p", lowered("us")), "us"))
	assert.False(t, rules.marked(podOf("cdc", "p", lowered("them")), "us"))
	assert.True(t, rules.marked(podOf("cdc", "p", byTheFirstRelease), "us"))
	assert.False(t, rules.marked(podOf("web", "p", byTheFirstRelease), "us"))

	asked := broker("kafka", "p")
	askRestart(asked, "them")
	askRestart(asked, "us")
	assert.False(t, rules.marked(asked, "us"))
	unmark(asked)
	assert.Empty(t, asked.Annotations)
}

func TestAPodGetsItsOwnDeletionCostBack(t *testing.T) {
	for _, annotations := range []map[string]string{{}, {corev1.PodDeletionCost: "5"}} {
		before := podOf("cdc", "p", func(p *corev1.Pod) { p.Annotations = annotations })
		pod := before.DeepCopy()
		lowerCost(pod, "us")
		require.True(t, costLowered(pod))
		require.Equal(t, "-2147483648", pod.Annotations[corev1.PodDeletionCost])
		unmark(pod)
		assert.Equal(t, before, pod)
	}
}
