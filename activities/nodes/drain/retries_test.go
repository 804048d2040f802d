package drain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
)

func jobPod(name string, traits ...trait) *corev1.Pod {
	pod := podOf("backup", name, append(traits, operatedBy("batch/v1", "Job"))...)
	pod.Finalizers = []string{batchv1.JobTrackingFinalizer}
	return pod
}

func stopInJobOf(backoffLimit int32) jobStop {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "backup"}, Spec: batchv1.JobSpec{BackoffLimit: &backoffLimit}}
	return jobStop{job: job, pod: jobPod("this"), evicted: true}
}

func onDisruption(action batchv1.PodFailurePolicyAction) batchv1.PodFailurePolicyRule {
	pattern := batchv1.PodFailurePolicyOnPodConditionsPattern{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}
	return batchv1.PodFailurePolicyRule{Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{pattern}}
}

func onExit(action batchv1.PodFailurePolicyAction, operator batchv1.PodFailurePolicyOnExitCodesOperator, codes ...int32) batchv1.PodFailurePolicyRule {
	return batchv1.PodFailurePolicyRule{Action: action, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: operator, Values: codes}}
}

func TestAJobsPodIsKeptIfItsStopWouldFailTheJobForGood(t *testing.T) {
	type edit func(*jobStop)
	failed := func(s *jobStop) { s.job.Status.Failed = 1 }
	listed := func(s *jobStop) {
		s.job.Status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{Failed: []types.UID{"other"}}
	}
	beside := func(pod *corev1.Pod) edit { return func(s *jobStop) { s.all = append(s.all, pod) } }
	counted := jobPod("other", stopping)
	counted.Finalizers = nil
	rules := func(rules ...batchv1.PodFailurePolicyRule) edit {
		return func(s *jobStop) { s.job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: rules} }
	}
	perIndex := func(failures string) edit {
		return func(s *jobStop) {
			s.job.Spec.BackoffLimitPerIndex = new(int32(1))
			s.pod.Annotations = map[string]string{batchv1.JobCompletionIndexAnnotation: "3", batchv1.JobIndexFailureCountAnnotation: failures}
		}
	}
	deleted := func(s *jobStop) { s.evicted = false }
	doomed := func(s *jobStop) {
		s.job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailureTarget, Status: corev1.ConditionTrue}}
	}
	setUp := func(s *jobStop) {
		s.pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "setup", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
	}
	ignore := onDisruption("Ignore")
	ofSetup := onExit("FailJob", "NotIn", 0)
	ofSetup.OnExitCodes.ContainerName = new("setup")
	const noRetry, byPolicy = "Job ns/backup to finish, since it has no retry left", "its podFailurePolicy fails it"
	for name, c := range map[string]struct {
		limit    int32
		edits    []edit
		waitsFor string
		retries  int
	}{
		"it never retries":                       {waitsFor: noRetry},
		"it has retries":                         {limit: 2, retries: 2},
		"it has used them":                       {limit: 1, edits: []edit{failed}, waitsFor: noRetry},
		"a failure is only listed so far":        {limit: 1, edits: []edit{listed}, waitsFor: noRetry},
		"another pod has just been evicted":      {limit: 1, edits: []edit{beside(jobPod("other", stopping))}, waitsFor: noRetry},
		"which counts once if it is listed":      {limit: 2, edits: []edit{beside(jobPod("other", stopping)), listed}, retries: 1},
		"or counted":                             {limit: 2, edits: []edit{beside(counted), failed}, retries: 1},
		"a pod that succeeded is no failure":     {limit: 1, edits: []edit{beside(jobPod("other", stopping, finished))}, retries: 1},
		"it ignores disruptions":                 {edits: []edit{rules(ignore)}},
		"of which a deletion is none":            {edits: []edit{rules(ignore), deleted}, waitsFor: noRetry},
		"a rule for another exit code is passed": {edits: []edit{rules(onExit("FailJob", "In", 42), ignore)}},
		"an earlier rule for a signal is not":    {limit: 6, edits: []edit{rules(onExit("FailJob", "NotIn", 1), ignore)}, waitsFor: byPolicy},
		"unless its container has exited":        {edits: []edit{rules(ofSetup, ignore), setUp}},
		"it fails on a disruption":               {limit: 6, edits: []edit{rules(onDisruption("FailJob"))}, waitsFor: byPolicy},
		"or its index does":                      {limit: 6, edits: []edit{rules(onDisruption("FailIndex"))}, waitsFor: byPolicy},
		"it ignores one signal only":             {edits: []edit{rules(onExit("Ignore", "In", exitOnTerm))}, waitsFor: noRetry},
		"it ignores both":                        {edits: []edit{rules(onExit("Ignore", "In", exitOnKill, exitOnTerm))}},
		"the index has a retry":                  {limit: 99, edits: []edit{perIndex("0")}, retries: 99},
		"the index has none":                     {limit: 99, edits: []edit{perIndex("1")}, waitsFor: "its index 3 has no retry left"},
		"it has failed already":                  {edits: []edit{doomed}},
	} {
		stop := stopInJobOf(c.limit)
		for _, apply := range c.edits {
			apply(&stop)
		}
		ruling := stop.ruling()
		assert.Equal(t, c.waitsFor == "", ruling.WaitsFor == "", name)
		assert.Contains(t, ruling.WaitsFor, c.waitsFor, name)
		retries := 0
		for _, claim := range ruling.Claims {
			retries += claim.Limit
		}
		assert.Equal(t, c.retries, retries, name)
	}
}

func TestOfTwoPodsOfAJobWithOneRetryOnlyOneIsEvicted(t *testing.T) {
	ruling := stopInJobOf(1).ruling()
	survey := newAdmission(policyOf(plan.Overrides{}), kube.Budgets{})
	first := survey.round(liveTarget(), []candidate{{pod: jobPod("1"), ruling: ruling}}, now)
	second := survey.round(liveTarget(), []candidate{{pod: jobPod("2"), ruling: ruling}}, now)
	assert.Equal(t, listed("1"), first.Round.Evict)
	assert.Equal(t, Status{WaitsFor: "room in the retries of Job ns/backup to evict ns/2"}, second)
}
