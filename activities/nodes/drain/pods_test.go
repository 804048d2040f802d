package drain

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestWhichPodsLeaveANode(t *testing.T) {
	living := func(traits ...trait) resident { return resident{pod: podOf("web", "p", traits...)} }
	daemon := controlledBy(apps.DaemonSet, "agent")
	pinned := owner{template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeName: "node"}}}
	everything := tolerating(corev1.Toleration{Operator: corev1.TolerationOpExists})
	grace := func(seconds int64) trait { return func(p *corev1.Pod) { p.DeletionGracePeriodSeconds = &seconds } }
	target := Target{Node: nodeThatIs(corev1.ConditionTrue), Clinging: []types.UID{"first"}}
	for name, c := range map[string]struct {
		resident
		// leaves says that the node is not drained while it is there, and late that it is judged right before the node goes.
		leaves, late bool
	}{
		"a workload's pod":                 {living(), true, true},
		"one that is terminating":          {living(stopping), true, false},
		"a finished pod":                   {living(finished), false, false},
		"one that its kubelet still holds": {living(stopping, finished, grace(30)), true, false},
		"one that only a finalizer keeps":  {living(stopping, finished, grace(0)), false, false},
		"a mirror pod":                     {living(func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: ""} }), false, false},
		"a node action's pod":              {living(func(p *corev1.Pod) { p.Labels[ActionLabel] = ActionComponent }), false, false},
		"a DaemonSet's pod":                {living(daemon), false, false},
		"one whose DaemonSet is gone":      {resident{pod: podOf("agent", "p", daemon), orphanedDaemon: true}, true, true},
		"one that tolerates another taint": {living(tolerating(corev1.Toleration{Key: "gpu"})), true, true},
		"one that tolerates only eviction": {living(tolerating(corev1.Toleration{Effect: corev1.TaintEffectNoExecute})), true, true},
		"one that clung before the cordon": {resident{pod: podOf("web", "first", everything)}, true, true},
		"its successor":                    {living(everything), false, true},
		"one that tolerates the cordon":    {living(tolerating(corev1.Toleration{Key: corev1.TaintNodeUnschedulable})), false, true},
		"one that names its node":          {resident{pod: podOf("web", "p"), owner: pinned}, false, true},
		"one that Cluster API would skip":  {resident{pod: podOf("web", "p"), wish: toStay}, false, false},
		"one that it would wait for":       {resident{pod: podOf("web", "p"), wish: toComplete}, true, true},
		"one that ends with its dead node": {resident{pod: podOf("cdc", "p"), endsWithNode: true}, false, false},
	} {
		residents := []resident{c.resident}
		rules := policyOf(plan.Overrides{})
		assert.Equal(t, c.leaves, len(target.leavers(residents)) == 1, name)
		assert.Equal(t, c.leaves, rules.straggler(target, residents) != nil, name)
		assert.Equal(t, c.late, len(latecomers(residents)) == 1, name)
	}
}

func TestOnANodeThatIsDownOnlyAPodThatIsNotYetEvictedIsAStraggler(t *testing.T) {
	target := Target{Node: nodeThatIs(corev1.ConditionUnknown)}
	residents := []resident{{pod: podOf("web", "evicted", stopping)}, {pod: podOf("web", "bound")}}
	assert.Equal(t, "bound", policyOf(plan.Overrides{}).straggler(target, residents).Name)
}

func TestThePreflightRefusesEachPodThatCouldNeverBeEvicted(t *testing.T) {
	emptyDir := withVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	zero := []*policyv1.PodDisruptionBudget{budgetOf("never", "web", 0)}
	broken := budgetOf("stale", "web", 1)
	broken.Status.DisruptionsAllowed = 0
	usedUp := []*policyv1.PodDisruptionBudget{broken}
	twice := []*policyv1.PodDisruptionBudget{budgetOf("one", "web", 1), budgetOf("two", "web", 1)}
	for name, c := range map[string]struct {
		pod              *corev1.Pod
		rules            plan.Overrides
		budgets          []*policyv1.PodDisruptionBudget
		problem, warning string
	}{
		"a workload's pod":                  {pod: podOf("web", "p"), budgets: twice[:1]},
		"a bare pod":                        {pod: podOf("web", "p", bare), problem: "pod ns/p: has no controller"},
		"one whose DaemonSet is gone":       {pod: podOf("web", "p", controlledBy(apps.DaemonSet, "gone")), problem: "has no controller"},
		"a bare pod, opted in":              {pod: podOf("web", "p", bare), rules: plan.Overrides{DeleteUnmanagedPods: true}},
		"an emptyDir":                       {pod: podOf("web", "p", emptyDir), problem: "would lose the data in its emptyDir volume data"},
		"an emptyDir, opted in":             {pod: podOf("web", "p", emptyDir), rules: plan.Overrides{DeleteEmptyDirData: true}},
		"a budget of zero":                  {pod: podOf("web", "p"), budgets: zero, problem: "never allows the eviction of pod ns/p; loosen it"},
		"a budget of zero, opted in":        {pod: podOf("web", "p"), budgets: zero, rules: plan.Overrides{WaitForZeroBudgets: true}},
		"a budget that is used up":          {pod: podOf("web", "p"), budgets: usedUp, warning: "remove them, or add {namespace: ns"},
		"by this pod too":                   {pod: podOf("web", "p", unready), budgets: usedUp, warning: "unhealthyPodEvictionPolicy: AlwaysAllow"},
		"CloudNativePG's zero":              {pod: postgres("web", "p", primaryRole), budgets: zero},
		"Zalando's zero":                    {pod: spilo("web", "p", "master"), budgets: zero},
		"Strimzi's zero":                    {pod: broker("web", "p"), budgets: zero},
		"zero for a Zalando replica":        {pod: spilo("web", "p", "replica"), budgets: zero, problem: "loosen it"},
		"two overrides are advised at once": {pod: podOf("web", "p", bare, emptyDir), problem: "deleteUnmanagedPods: true, deleteEmptyDirData: true}"},
		"two budgets":                       {pod: podOf("web", "p"), budgets: twice, rules: plan.Overrides{WaitForZeroBudgets: true}, problem: "narrow or remove one"},
	} {
		var preview rollout.Preview
		policyOf(c.rules).inspectEviction(c.pod, kube.NewBudgets(c.budgets...).For(c.pod), now, &preview)
		assertSays(t, c.problem, preview.Problems, name)
		assertSays(t, c.warning, preview.Warnings, name)
	}
}

// assertSays checks that one of the lines has a text, or if that is empty that there is no line.
func assertSays(t *testing.T, text string, lines []string, name string) {
	t.Helper()
	if text == "" {
		assert.Empty(t, lines, name)
	}
	assert.Contains(t, strings.Join(lines, "\n"), text, name)
}

func TestThePreflightWarnsOfASuccessorThatComesBackOrTooEarly(t *testing.T) {
	recreate := deploymentOf("d", 1)
	recreate.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	operated := recreate.DeepCopy()
	operated.OwnerReferences = []metav1.OwnerReference{{Kind: "Grafana", Name: "main", Controller: new(true)}}
	pinned := deploymentOf("d", 1)
	pinned.Spec.Template.Spec.NodeName = "node"
	for name, c := range map[string]struct {
		pod        string
		deployment *appsv1.Deployment
		warning    string
	}{
		"a rolling Deployment":    {"p", deploymentOf("d", 1), ""},
		"one that names its node": {"p", pinned, "a cordon doesn't keep the pods of Deployment ns/d off a node"},
		"Recreate":                {"p", recreate, ""},
		"an operator's":           {"p", operated, "Grafana main manages Deployment ns/d"},
		"the worker's own":        {"worker", recreate, "the rollout can't go on without it"},
	} {
		var preview rollout.Preview
		policyOf(plan.Overrides{}).inspectSuccessor(resident{pod: podOf("web", c.pod), owner: deploymentOwner(c.deployment)}, &preview)
		assertSays(t, c.warning, preview.Warnings, name)
	}
}

func TestThePodsOfARecreateDeploymentStopFirstUnlessTheyMayOverlapOrRunTheRollout(t *testing.T) {
	overlap := plan.Overrides{AllowOverlap: true}
	rules := policyOf(plan.Overrides{}, exceptionFor("lax", overlap), exceptionFor("cdc", overlap))
	recreate, rolling := recreating("d", 1), deploymentOwner(deploymentOf("d", 1))
	for name, c := range map[string]struct {
		pod   *corev1.Pod
		owner owner
		want  bool
	}{
		"Recreate":                {podOf("web", "p"), recreate, true},
		"RollingUpdate":           {podOf("web", "p"), rolling, false},
		"allowed to overlap":      {podOf("lax", "p"), recreate, false},
		"selected, whatever else": {podOf("cdc", "p"), rolling, true},
		"this worker":             {podOf("web", "worker"), recreate, false},
		"another worker":          {podOf("web", "p", labelled(nameLabel, "stagger")), recreate, false},
		"Temporal":                {podOf("web", "p", labelled(nameLabel, "temporal")), recreate, false},
	} {
		assert.Equal(t, c.want, rules.stopsFirst(c.pod, c.owner), name)
	}
}

func TestClusterAPIsLabelCountsOnlyOnItsOwnNodes(t *testing.T) {
	machine := func(ready corev1.ConditionStatus) *corev1.Node {
		node := nodeThatIs(ready)
		node.Annotations = map[string]string{machineAnnotation: "m"}
		return node
	}
	wishing := func(value string) *corev1.Pod { return podOf("web", "p", labelled(drainLabel, value)) }
	assert.Equal(t, toStay, wishOf(wishing("skip"), machine(corev1.ConditionTrue)))
	assert.Equal(t, toComplete, wishOf(wishing("wait-completed"), machine(corev1.ConditionTrue)))
	assert.Equal(t, toStay, wishOf(wishing("wait-completed"), machine(corev1.ConditionUnknown)))
	assert.Zero(t, wishOf(wishing("drain"), machine(corev1.ConditionTrue)))
	assert.Zero(t, wishOf(wishing("skip"), nodeThatIs(corev1.ConditionTrue)))
}

func TestOnlyAVolumeThatNoRunningPodUsesIsWaitedFor(t *testing.T) {
	claimed := withVolume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "claim"}})
	ephemeral := withVolume(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}})
	assert.Equal(t, []string{"ns/claim", "ns/p-data"}, volumeClaimsOf(podOf("db", "p", claimed, ephemeral, withVolume(corev1.VolumeSource{}))))
	assert.Empty(t, volumeClaimsOf(podOf("db", "p", claimed, finished)))

	attachments := []*storagev1.VolumeAttachment{{}, {}, {}}
	attachments[1].Spec.Source.PersistentVolumeName = new("agent's")
	attachments[2].Spec.Source.PersistentVolumeName = new("evicted pod's")
	assert.Equal(t, "evicted pod's", firstUnused(attachments, map[string]bool{"agent's": true}))
	assert.Empty(t, firstUnused(attachments[:2], map[string]bool{"agent's": true}))
}
