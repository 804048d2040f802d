package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// oneNode deploys onto a pool of one node, and then adds a spare node for the pods to go to.
func (r *rig) oneNode(cloud clouds.Cloud, objects ...runtime.Object) (name string) {
	r.pool(cloud, "p", "a")
	name = r.nodeNames()[0]
	require.NoError(r.t, r.Cluster.Deploy(r.t.Context(), r.Namespace, objects...))
	r.spare()
	r.deploy()
	cloud.Publish()
	return name
}

func emptyDir() sandbox.Option {
	return sandbox.Template(func(t *corev1.PodTemplateSpec) {
		t.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	})
}

// operated is a pod as an operator would create it.
func (r *rig) operated(name, apiVersion, kind string, labels ...sandbox.Option) *corev1.Pod {
	pod := sandbox.Pod(name, append(labels, r.here())...)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID(r.Name + name), Controller: new(true)}}
	return pod
}

func podLabel(key, value string) sandbox.Option {
	return sandbox.Template(func(t *corev1.PodTemplateSpec) { t.Labels[key] = value })
}

// budgetOfOne needs one healthy pod, as an operator's budget for its primary does.
func budgetOfOne(app string) *policyv1.PodDisruptionBudget {
	budget := sandbox.DisruptionBudget(app, app, 0)
	budget.Spec.MaxUnavailable, budget.Spec.MinAvailable = nil, new(intstr.FromInt32(1))
	return budget
}

// finish lets the running pods of an app succeed.
func (r *rig) finish(app string) {
	pods, err := r.Cluster.Pods(r.t.Context(), r.Namespace, "app="+app, sandbox.IsReady)
	require.NoError(r.t, err)
	for _, pod := range pods {
		require.NoError(r.t, r.Cluster.SetOutcome(r.t.Context(), r.Namespace, pod.Name, sandbox.Succeed))
	}
}

func (r *rig) evictions() (count int) {
	requests, err := r.Cluster.Writes(sandbox.StaggerUser)
	require.NoError(r.t, err)
	for _, request := range requests {
		if request.Namespace == r.Namespace && request.Subresource == "eviction" {
			count++
		}
	}
	return count
}

func TestEachPodThatCouldNeverBeEvictedIsListedBeforeAnyCordon(t *testing.T) {
	r := newRig(t)
	r.oneNode(r.metal(), sandbox.Pod("bare", r.here()), sandbox.StatefulSet("cache", 1, r.here(), emptyDir()),
		sandbox.StatefulSet("zero", 1, r.here()), sandbox.DisruptionBudget("never", "zero", 0),
		r.operated("lone", "postgresql.cnpg.io/v1", "Cluster", podLabel("cnpg.io/instanceRole", "primary")), budgetOfOne("lone"),
		sandbox.StatefulSet("twice", 1, r.here()))
	// These budgets come once their pod is ready, because a change of a pod makes Kubernetes update only one of its budgets.
	require.NoError(t, r.Cluster.Deploy(t.Context(), r.Namespace,
		sandbox.DisruptionBudget("one", "twice", 1), sandbox.DisruptionBudget("two", "twice", 1)))
	for _, output := range []string{r.refused(), unwrapped(r.roll().RequireExit(2))} {
		assert.Contains(t, output, r.Namespace+"/bare: has no controller")
		assert.Contains(t, output, r.Namespace+"/cache-0: would lose the data in its emptyDir volume scratch")
		assert.Contains(t, output, "never allows the eviction of pod "+r.Namespace+"/zero-0")
		assert.Contains(t, output, r.Namespace+"/lone is the only instance of its CloudNativePG cluster")
		assert.Contains(t, output, "budgets one, two all cover pod "+r.Namespace+"/twice-0")
	}
	assert.Empty(t, r.cordons())
}

func TestADrainLeavesWhatBelongsToTheNodeAndTakesWhatThePlanOptsIn(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	mirror := sandbox.Pod("mirror")
	mirror.Annotations, mirror.Spec.NodeName = map[string]string{corev1.MirrorPodAnnotationKey: "1"}, r.Name+"-p-0"
	pinned := sandbox.Template(func(t *corev1.PodTemplateSpec) { t.Spec.NodeName = mirror.Spec.NodeName })
	r.oneNode(cloud, mirror, sandbox.DaemonSet("agent", r.here()), sandbox.Pod("bare", r.here()),
		sandbox.StatefulSet("cache", 1, r.here(), emptyDir()), sandbox.Deployment("clinging", 1, pinned))
	run := r.roll("drain: {deleteUnmanagedPods: true, deleteEmptyDirData: true}").RequireExit(0)
	r.seen().Require(t, referee.DisruptedAtMost("app in (agent, mirror)", 0), referee.DrainedFirst("app in (bare, cache)"), referee.DisruptedAtMost("app=clinging", 3))
	assert.NotEmpty(t, r.seen().Disrupted("app=clinging"))
	assert.Contains(t, unwrapped(run), "a cordon doesn't keep the pods of Deployment "+r.Namespace+"/clinging off a node")
}

func TestAnExceptionTakesTheBudgetOfItsOwnPodsOnly(t *testing.T) {
	r := newRig(t)
	r.oneNode(r.metal(), sandbox.StatefulSet("lone", 1, r.here()), sandbox.DisruptionBudget("lone", "lone", 0),
		sandbox.StatefulSet("db", 2, r.here()), sandbox.DisruptionBudget("db", "db", 1))
	run := r.roll("drain: {exceptions: [{selector: app=lone, ignoreDisruptionBudgets: true}, {selector: app=typo, evictJobs: true}]}").RequireExit(0)
	r.seen().Require(t, referee.DrainedFirst("app in (lone, db)"), referee.AtMostDown("app=db", 1))
	assert.Contains(t, unwrapped(run), "with no budget: StatefulSet "+r.Namespace+"/lone")
	assert.Contains(t, unwrapped(run), "drain.exceptions[1] matches no pod")
}

func TestADrainUsesAJobsOneRetryAndThenWaitsForIt(t *testing.T) {
	r := newRig(t)
	pod := sandbox.Pod("backup", r.here(), sandbox.Image("app:ready"))
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	r.oneNode(r.metal(), &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "backup"}, Spec: batchv1.JobSpec{
		Parallelism: new(int32(2)), BackoffLimit: new(int32(1)), Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}})
	running, err := r.Cluster.WaitPods(t.Context(), r.Namespace, "app=backup", 2, sandbox.IsReady)
	require.NoError(t, err)
	require.Equal(t, running[0].Spec.NodeName, running[1].Spec.NodeName)
	run := r.roll()
	r.waitsFor("Job " + r.Namespace + "/backup to finish, since it has no retry left")
	r.finish("backup")
	run.RequireExit(0)
	assert.Equal(t, 1, r.evictions())
}

func TestOnANodeOfClusterAPIAPodsLabelKeepsItFromBeingEvicted(t *testing.T) {
	r := newRig(t)
	const label = "cluster.x-k8s.io/drain"
	export := sandbox.Pod("export", r.here(), sandbox.Image("app:ready"), podLabel(label, "wait-completed"))
	export.Spec.RestartPolicy = corev1.RestartPolicyNever
	node := r.oneNode(r.metal(), export, sandbox.Pod("storage", r.here(), podLabel(label, "skip")))
	r.patchNode(node, `{"metadata": {"annotations": {"cluster.x-k8s.io/machine": "m"}}}`)
	run := r.roll()
	r.waitsFor("pod " + r.Namespace + "/export to complete")
	r.finish("export")
	run.RequireExit(0)
	assert.Zero(t, r.evictions())
}

func TestStrimziIsAskedToRestartItsBrokerAndAnAbortTakesThatBack(t *testing.T) {
	r := newRig(t)
	r.oneNode(r.metal(), r.operated("kafka", "core.strimzi.io/v1", "StrimziPodSet", podLabel("strimzi.io/kind", "Kafka")), budgetOfOne("kafka"))
	asked := func(pod *corev1.Pod) bool { return pod.Annotations["strimzi.io/manual-rolling-update"] == "true" }
	r.roll()
	_, err := r.Cluster.WaitPods(t.Context(), r.Namespace, "app=kafka", 1, asked)
	require.NoError(t, err)
	r.Run("abort", r.Name)
	stillAsked, err := r.Cluster.Pods(t.Context(), r.Namespace, "app=kafka", asked)
	require.NoError(t, err)
	assert.Empty(t, stillAsked)
	assert.Zero(t, r.evictions())
	r.requireClean()
}

func TestAPodThatComesBackDespiteTheCordonIsStillSubjectToItsBudget(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	pinned := sandbox.Template(func(t *corev1.PodTemplateSpec) { t.Spec.NodeName = r.Name + "-p-0" })
	r.oneNode(cloud, sandbox.StatefulSet("holder", 1, r.here()), sandbox.DisruptionBudget("strict", "late", 0))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStop: true})
	run := r.roll()
	r.waitsFor("holder-0 to stop")
	require.NoError(t, r.Cluster.Create(t.Context(), r.Namespace, sandbox.StatefulSet("late", 1, pinned)))
	_, err := r.Cluster.WaitPods(t.Context(), r.Namespace, "app=late", 1, sandbox.IsReady)
	require.NoError(t, err)
	r.Cluster.ReleaseAll(r.Namespace)
	r.waitsFor("the disruption budget strict")
	assert.Empty(t, cloud.Retired())
	require.NoError(t, r.Cluster.Client.PolicyV1().PodDisruptionBudgets(r.Namespace).Delete(t.Context(), "strict", metav1.DeleteOptions{}))
	run.RequireExit(0)
	assert.NotEmpty(t, r.seen().Disrupted("app=late"))
}

func TestABudgetOfZeroThatIsWaitedForIsNamedAndAskedAgainWithPauses(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.oneNode(cloud, sandbox.StatefulSet("db", 1, r.here()), sandbox.DisruptionBudget("strict", "db", 0))
	run := r.roll("drain: {waitForZeroBudgets: true}")
	r.waitsFor("the disruption budget strict to allow the eviction of " + r.Namespace + "/db-0")
	r.until("a second eviction", func() bool { return r.evictions() >= 2 })
	assert.Empty(t, r.seen().Disrupted("app=db"))
	_, err := r.Cluster.Client.PolicyV1().PodDisruptionBudgets(r.Namespace).
		Patch(t.Context(), "strict", types.MergePatchType, []byte(`{"spec": {"maxUnavailable": 1}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	run.RequireExit(0)
	assert.Less(t, r.evictions(), 8, "the pauses double, so seven would take a minute")
}

func TestBudgetsAreIgnoredAndPodsForcedOnlyWhenThePlanAsks(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	quick := sandbox.Template(func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(1)) })
	r.oneNode(cloud, sandbox.StatefulSet("db", 1, r.here(), quick), sandbox.DisruptionBudget("strict", "db", 0))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStop: true})
	r.roll("progressTimeout: 3s", "drain: {ignoreDisruptionBudgets: true}")
	r.haltsOn("pod " + r.Namespace + "/db-0 to stop")
	assert.Empty(t, cloud.Retired())
	r.Run("run", "--replace", r.plan("drain: {ignoreDisruptionBudgets: true, forceDeleteAfter: 1s}"))
	assert.Len(t, cloud.Retired(), 1)
	r.requireClean()
}

func TestANodeWaitsForItsVolumesToDetachAndThenForItsWorkloads(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	node := r.oneNode(cloud, sandbox.StatefulSet("db", 1, r.here()))
	attachment := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: r.Name}, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "sandbox.test", NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: new("data")},
	}}
	require.NoError(t, r.Cluster.Create(t.Context(), "", attachment))
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStart: true})
	run := r.roll()
	r.waitsFor("volume data to detach")
	assert.Empty(t, cloud.Retired())
	require.NoError(t, r.Cluster.Client.StorageV1().VolumeAttachments().Delete(t.Context(), r.Name, metav1.DeleteOptions{}))
	r.waitsFor("StatefulSet " + r.Namespace + "/db to be available again")
	r.Cluster.ReleaseAll(r.Namespace)
	run.RequireExit(0)
}

func TestAPodThatCrashesAfterItsMoveHaltsTheRolloutAtOnce(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.oneNode(cloud, sandbox.StatefulSet("db", 1, r.here()))
	r.pool(cloud, "later", "b")
	r.Cluster.Script(r.Namespace, "", sandbox.Script{Outcome: sandbox.CrashLoop})
	assert.Contains(t, r.roll().RequireExit(3).Output(), "crash-looping")
	assert.Len(t, r.cordons(), 1)
}

func TestPauseLetsTheNodeInFlightFinishAndStartsNoOther(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.oneNode(cloud, sandbox.StatefulSet("db", 1, r.here()))
	r.pool(cloud, "later", "b")
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStop: true})
	run := r.roll()
	r.waitsFor("db-0 to stop")
	r.Run("pause", r.Name)
	r.WaitState(r.Name, rollout.Paused)
	r.Cluster.ReleaseAll(r.Namespace)
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return s.Clusters[0].Tiers[0].Replaced == 1 })
	assert.Len(t, r.cordons(), 1)
	r.Run("resume", r.Name)
	run.RequireExit(0)
}
