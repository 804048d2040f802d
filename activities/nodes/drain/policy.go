package drain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// policy is what the plan says about pods.
type policy struct {
	// everyPod has the overrides of the whole tier. Ask allows for those of one pod.
	everyPod   plan.Overrides
	exceptions []exception
	stopFirst  labels.Selector
	// hostname is this worker's, and so the name of its pod if it has one.
	hostname string
}

// An exception is an entry of drain.exceptions, with its selector parsed.
type exception struct {
	plan.DrainException
	// path is its place in the plan.
	path     string
	selector labels.Selector
}

func newPolicy(spec plan.Drain, hostname string) (policy, error) {
	rules := policy{everyPod: spec.Overrides, stopFirst: labels.Nothing(), hostname: hostname}
	if spec.StopFirst != "" {
		var err error
		if rules.stopFirst, err = labels.Parse(spec.StopFirst); err != nil {
			return policy{}, rollout.Fail("drain.stopFirst", "%v", err)
		}
	}
	for i, entry := range spec.Exceptions {
		path := fmt.Sprintf("drain.exceptions[%d]", i)
		selector, err := labels.Parse(entry.Selector)
		if err != nil {
			return policy{}, rollout.Fail(path, "%v", err)
		}
		rules.exceptions = append(rules.exceptions, exception{DrainException: entry, path: path, selector: selector})
	}
	return rules, nil
}

func (e exception) selects(pod *corev1.Pod) bool {
	inNamespace := e.Namespace == "" || e.Namespace == pod.Namespace
	return inNamespace && e.selector.Matches(labels.Set(pod.Labels))
}

// allows returns the overrides of one pod: those of the tier, and of every exception that selects it. An exception's
// forceDeleteAfter takes the place of the tier's, and of several the longest holds.
func (p policy) allows(pod *corev1.Pod) plan.Overrides {
	all := p.everyPod
	var forceAfter plan.Duration
	for _, e := range p.exceptions {
		if !e.selects(pod) {
			continue
		}
		all.DeleteEmptyDirData = all.DeleteEmptyDirData || e.DeleteEmptyDirData
		all.DeleteLocalVolumeData = all.DeleteLocalVolumeData || e.DeleteLocalVolumeData
		all.DeleteUnmanagedPods = all.DeleteUnmanagedPods || e.DeleteUnmanagedPods
		all.IgnoreDisruptionBudgets = all.IgnoreDisruptionBudgets || e.IgnoreDisruptionBudgets
		all.WaitForZeroBudgets = all.WaitForZeroBudgets || e.WaitForZeroBudgets
		all.EvictJobs = all.EvictJobs || e.EvictJobs
		all.AllowOverlap = all.AllowOverlap || e.AllowOverlap
		forceAfter = max(forceAfter, e.ForceDeleteAfter)
	}
	all.ForceDeleteAfter = cmp.Or(forceAfter, all.ForceDeleteAfter)
	return all
}

// The names of the overrides in a plan.
const (
	deleteEmptyDirData      = "deleteEmptyDirData"
	deleteLocalVolumeData   = "deleteLocalVolumeData"
	deleteUnmanagedPods     = "deleteUnmanagedPods"
	ignoreDisruptionBudgets = "ignoreDisruptionBudgets"
	waitForZeroBudgets      = "waitForZeroBudgets"
	forceDeleteAfter        = "forceDeleteAfter"
	evictJobs               = "evictJobs"
	allowOverlap            = "allowOverlap"
)

// adviseException words the advice to allow some overrides for a pod's workload alone. The entry can be pasted.
func adviseException(pod *corev1.Pod, overrides ...string) string {
	fields := []string{"namespace: " + pod.Namespace}
	if selector := workloadSelector(pod); selector != "" {
		fields = append(fields, fmt.Sprintf("selector: %q", selector))
	}
	for _, override := range overrides {
		fields = append(fields, override+": true")
	}
	return "add {" + strings.Join(fields, ", ") + "} to drain.exceptions"
}

const nameLabel = "app.kubernetes.io/name"

var (
	// namingLabels are those by which charts and operators name a workload.
	namingLabels = []string{
		nameLabel, "app.kubernetes.io/instance", "app.kubernetes.io/component", "app", "k8s-app",
		"cnpg.io/cluster", "strimzi.io/name", "cluster-name",
	}
	// passingLabels differ between the pods of a workload, or between its revisions or runs.
	passingLabels = []string{
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel,
		batchv1.ControllerUidLabel, "controller-uid", batchv1.JobNameLabel, "job-name", batchv1.JobCompletionIndexAnnotation,
	}
)

// workloadSelector returns a selector for a pod that is likely to match its successors too, or "" if it has no such labels.
func workloadSelector(pod *corev1.Pod) string {
	for _, fits := range []func(string) bool{
		func(label string) bool { return slices.Contains(namingLabels, label) },
		func(label string) bool { return !slices.Contains(passingLabels, label) },
		func(label string) bool { return label == batchv1.JobNameLabel },
	} {
		chosen := labels.Set(maps.Clone(pod.Labels))
		maps.DeleteFunc(chosen, func(label, _ string) bool { return !fits(label) })
		if len(chosen) > 0 {
			return chosen.String()
		}
	}
	return ""
}
