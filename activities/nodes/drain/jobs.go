package drain

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
)

var needJobs = kube.Need{Verbs: "list watch", Resource: "jobs.batch"}

// jobGuard keeps the pod of a Job that can't retry until it has finished. The rule is in retries.go.
type jobGuard struct {
	guard.NoOpinion
	cluster *kube.Cluster
	policy  policy
}

// A jobReader returns the Job of a name, or nil.
type jobReader func(ctx context.Context, namespace, name string) (*batchv1.Job, error)

// Needs implements guard.Guard.
func (g jobGuard) Needs(_ context.Context, stop guard.Stop) []kube.Need {
	if !g.protects(stop.Pod) {
		return nil
	}
	return []kube.Need{needJobs}
}

// Judge implements guard.Guard.
func (g jobGuard) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	if !g.protects(stop.Pod) {
		return guard.Ruling{}, nil
	}
	return g.judge(ctx, stop.Pod, g.cachedJob)
}

// Clear implements guard.Guard. It reads the Job live, since the cache may not show a failure whose pod is gone already.
func (g jobGuard) Clear(ctx context.Context, stop guard.Stop) (waitsFor string, err error) {
	if !g.protects(stop.Pod) {
		return "", nil
	}
	ruling, err := g.judge(ctx, stop.Pod, g.liveJob)
	return ruling.WaitsFor, err
}

// protects leaves out a terminating pod, which needs no claim because retriesLeft counts it.
func (g jobGuard) protects(pod *corev1.Pod) bool {
	return jobOf(pod) != nil && !terminating(pod) && !g.policy.allows(pod).EvictJobs
}

// judge rules on the pod of a Job, whatever evictJobs says. On a node that is down the pod will never finish.
func (g jobGuard) judge(ctx context.Context, pod *corev1.Pod, read jobReader) (guard.Ruling, error) {
	if down, err := onNodeThatIsDown(ctx, g.cluster, pod); down || err != nil {
		return guard.Ruling{}, err
	}
	// The pods are read first, so that a failure which has left them is in the Job's status.
	controller := jobOf(pod)
	all, err := g.cluster.Pods("").OwnedBy(ctx, controller.UID)
	if err != nil {
		return guard.Ruling{}, err
	}
	job, err := read(ctx, pod.Namespace, controller.Name)
	if job == nil || job.UID != controller.UID {
		return guard.Ruling{}, err
	}
	return jobStop{job: job, pod: pod, all: all, evicted: !g.policy.allows(pod).IgnoreDisruptionBudgets}.ruling(), nil
}

func (g jobGuard) cachedJob(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	return kube.Builtin[*batchv1.Job](g.cluster, batchv1.SchemeGroupVersion.WithResource("jobs"), "").Get(ctx, namespace+"/"+name)
}

// liveJob lists by name, since a drain's user need only list and watch Jobs.
func (g jobGuard) liveJob(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
	named, err := g.cluster.Typed.BatchV1().Jobs(namespace).List(ctx, byName)
	if err != nil {
		return nil, fmt.Errorf("read Job %s/%s: %w", namespace, name, err)
	}
	if len(named.Items) == 0 {
		return nil, nil
	}
	return &named.Items[0], nil
}

// jobOf returns the pod's controller if that is a Job.
func jobOf(pod *corev1.Pod) *metav1.OwnerReference {
	return controllerOfKind(pod, batchv1.GroupName, "Job")
}
