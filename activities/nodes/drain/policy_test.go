package drain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func forceAfter(minutes int) plan.Overrides {
	return plan.Overrides{ForceDeleteAfter: plan.Duration(time.Duration(minutes) * time.Minute)}
}

func TestAPodHasTheOverridesOfItsTierAndOfEveryExceptionThatSelectsIt(t *testing.T) {
	all := plan.Overrides{
		DeleteEmptyDirData: true, DeleteUnmanagedPods: true, IgnoreDisruptionBudgets: true, WaitForZeroBudgets: true, EvictJobs: true, AllowOverlap: true,
	}
	rules := policyOf(forceAfter(5), exceptionFor("lax", all), exceptionFor("lax", forceAfter(2)), exceptionFor("lax", forceAfter(1)),
		plan.DrainException{Namespace: "other", Selector: "app=web", Overrides: all})

	assert.Equal(t, forceAfter(5), rules.allows(podOf("web", "p")))
	all.ForceDeleteAfter = forceAfter(2).ForceDeleteAfter
	assert.Equal(t, all, rules.allows(podOf("lax", "p")))
}

func TestTheAdvisedExceptionCanBePastedAndSelectsTheWorkload(t *testing.T) {
	for want, podLabels := range map[string]map[string]string{
		"app.kubernetes.io/instance=eu,app.kubernetes.io/name=shop": {nameLabel: "shop", "app.kubernetes.io/instance": "eu", "helm.sh/chart": "shop-2"},
		"run=debug":                          {"run": "debug", "pod-template-hash": "7f3c"},
		"batch.kubernetes.io/job-name=seven": {batchv1.JobNameLabel: "seven", batchv1.ControllerUidLabel: "7f3c"},
		"":                                   nil,
	} {
		pod := podOf("", "p", func(p *corev1.Pod) { p.Labels = podLabels })
		entry := strings.TrimSuffix(strings.TrimPrefix(adviseException(pod, evictJobs), "add "), " to drain.exceptions")
		var pasted plan.DrainException
		require.NoError(t, yaml.UnmarshalStrict([]byte(entry), &pasted), entry)
		assert.Equal(t, plan.DrainException{Namespace: "ns", Selector: want, Overrides: plan.Overrides{EvictJobs: true}}, pasted)
		assert.True(t, policyOf(plan.Overrides{}, pasted).allows(pod).EvictJobs, entry)
	}
}

func TestThePreflightSaysWhoLosesWhatByEachOverride(t *testing.T) {
	emptyDir := withVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	db := statefulSetOf("db", 2)
	zero := kube.NewBudgets(budgetOf("zero", "zk", 0)).For(podOf("zk", "zk-0"))
	subjects := []subject{
		{resident: resident{pod: podOf("db", "db-0", emptyDir), owner: db}, budgeted: true},
		{resident: resident{pod: podOf("db", "db-1", emptyDir), owner: db}, budgeted: true},
		{resident: resident{pod: podOf("zk", "zk-0"), owner: statefulSetOf("zk", 1)}, budgeted: true, allowance: zero},
		{resident: resident{pod: podOf("debug", "debug", bare)}},
		{resident: resident{pod: podOf("etl", "etl-x"), owner: recreating("etl", 1)}},
		{resident: resident{pod: podOf("lax", "lax-x"), owner: recreating("lax", 1)}},
		{resident: resident{pod: jobPod("backup-x"), owner: owner{kind: "Job", namespace: "ns", name: "backup", uid: "backup"}}, lastTry: true},
	}
	rules := policyOf(plan.Overrides{DeleteEmptyDirData: true, DeleteUnmanagedPods: true, WaitForZeroBudgets: true, EvictJobs: true},
		exceptionFor("db", plan.Overrides{IgnoreDisruptionBudgets: true}), exceptionFor("etl", forceAfter(1)),
		exceptionFor("lax", plan.Overrides{AllowOverlap: true, ForceDeleteAfter: 1}))
	var preview rollout.Preview
	rules.inspectOverrides(subjects, now, &preview)
	assert.Equal(t, []string{
		"drain.deleteEmptyDirData lets these lose their emptyDir data: StatefulSet ns/db (2 pods)",
		"drain.deleteUnmanagedPods deletes these, which nothing replaces: pod ns/debug",
		"drain.waitForZeroBudgets waits for an operator to move these from under a budget of zero: StatefulSet ns/zk",
		"drain.evictJobs may fail these for good: Job ns/backup",
		"drain.exceptions[0].ignoreDisruptionBudgets takes these down with no budget: StatefulSet ns/db (2 pods)",
		"drain.exceptions[2].forceDeleteAfter may leave two copies of these running: Deployment ns/lax",
		"drain.exceptions[2].allowOverlap starts new pods of these while the old ones are stopping: Deployment ns/lax",
	}, preview.Warnings)
}

func TestAListOfWorkloadsIsBounded(t *testing.T) {
	var subjects []subject
	for n := range 100 {
		subjects = append(subjects, subject{resident: resident{pod: podOf("", fmt.Sprint(n), bare)}})
	}
	assert.Contains(t, listWorkloads(subjects, func(subject) bool { return true }), "pod ns/7 and 92 more")
}

func TestRightsAreNeededOnlyWhereAnExceptionOrAPodCallsForThem(t *testing.T) {
	needsWith := func(exceptions ...plan.DrainException) []kube.Need {
		return Needs(rollout.Request{Tier: plan.Tier{NodePools: &plan.NodePools{Drain: plan.Drain{Exceptions: exceptions}}}})
	}
	assert.Equal(t, needsWith(), needsWith(exceptionFor("web", plan.Overrides{DeleteEmptyDirData: true})))
	assert.Equal(t, append(needsWith(), kube.Need{Verbs: "delete", Resource: "pods", Namespace: "ns"}),
		needsWith(plan.DrainException{Namespace: "ns", Overrides: forceAfter(1)}))

	patches := func(pod *corev1.Pod, o owner) (resources []string) {
		for _, need := range policyOf(plan.Overrides{}).needsOf([]subject{{resident: resident{pod: pod, owner: o}}}) {
			resources = append(resources, need.Namespace+"/"+need.Resource)
		}
		return resources
	}
	assert.Empty(t, patches(podOf("web", "p"), deploymentOwner(deploymentOf("web", 2))))
	assert.Equal(t, []string{"ns/deployments.apps"}, patches(podOf("web", "p"), recreating("web", 1)))
	assert.Equal(t, []string{"ns/deployments.apps", "ns/pods"}, patches(podOf("web", "p"), recreating("web", 2)))
	assert.Equal(t, []string{"ns/pods"}, patches(broker("kafka", "p"), operatorOf("kafka", 3)))
}
