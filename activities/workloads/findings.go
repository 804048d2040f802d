package workloads

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A finding is a failure without its evidence. Events and logs cost requests, so explain gathers them only once the
// failure is certain to be reported.
type finding struct {
	// Failure is what is known without a request.
	rollout.Failure
	// pod, if set, is the one to blame. It becomes the failure's object, and its condition the cause.
	pod *corev1.Pod
	// allowed is the time that the pod has used up, and limit words any other limit that it has passed.
	allowed time.Duration
	limit   string
	// workload or support, if set, is the object whose events may explain the failure.
	workload *apps.Workload
	support  *unstructured.Unstructured
}

// findingOf returns a finding that needs no evidence.
func findingOf(failure *rollout.Failure) *finding { return &finding{Failure: *failure} }

// hopelessPod blames a pod that will never be available. The unit is empty if a move in flight supplies it.
func hopelessPod(m *member, p *apps.Place, unit string) *finding {
	return &finding{Failure: rollout.Failure{Unit: unit}, pod: p.Pod, workload: m.state.Workload}
}

// pastLimit blames the slow pod of a workload for passing a limit, or the workload itself if no pod is starting.
func pastLimit(m *member, slow *apps.Place, limit, waitsFor string) *finding {
	f := &finding{Failure: *rollout.Fail(m.name, "%s, waiting for %s", limit, waitsFor), limit: limit, workload: m.state.Workload}
	f.TimedOut = true
	if slow != nil && !slow.Terminating() {
		f.pod = slow.Pod
	}
	return f
}

// timedOut is pastLimit for the time that a move is allowed.
func timedOut(m *member, slow *apps.Place, allowed time.Duration, waitsFor string) *finding {
	f := pastLimit(m, slow, fmt.Sprintf("timed out after %s", plan.Duration(allowed)), waitsFor)
	f.allowed = allowed
	return f
}

// explain gathers the evidence of a finding.
func (t *tier) explain(ctx context.Context, f *finding) *rollout.Failure {
	failure := f.Failure
	switch {
	case f.pod != nil:
		return t.explainPod(ctx, f)
	case f.workload != nil:
		failure.Namespace = f.workload.Target.Namespace
		failure.Evidence = t.cluster.Events(ctx, t.related(ctx, f.workload)...)
	case f.support != nil:
		failure.Namespace = f.support.GetNamespace()
		failure.Evidence = t.supportEvidence(ctx, f.support)
	}
	return &failure
}

func (t *tier) explainPod(ctx context.Context, f *finding) *rollout.Failure {
	related := t.related(ctx, f.workload)
	if f.allowed > 0 {
		return t.cluster.ExplainOverdue(ctx, f.pod, f.allowed, related...)
	}
	failure := t.cluster.Explain(ctx, f.pod, related...)
	failure.Unit = f.Unit
	if f.TimedOut {
		failure.TimedOut = true
		failure.Cause = f.limit + ": it " + failure.Cause
	}
	return failure
}

// related returns the objects whose events may explain a failure: the workload, and its ReplicaSets that lack pods.
func (t *tier) related(ctx context.Context, w *apps.Workload) []metav1.Object {
	objects := []metav1.Object{w.Object}
	if w.Target.Kind != apps.Deployment {
		return objects
	}
	// A report without their events is better than none.
	sets, _ := t.cluster.ReplicaSets(w.Target.Namespace).OwnedBy(ctx, w.Object.GetUID())
	for _, set := range sets {
		if set.Spec.Replicas != nil && set.Status.Replicas < *set.Spec.Replicas {
			objects = append(objects, set)
		}
	}
	return objects
}

// supportEvidence returns the events of a supporting object, with the cause and the log of its pod if it has one.
func (t *tier) supportEvidence(ctx context.Context, live *unstructured.Unstructured) []string {
	// A report without a pod's log is better than none.
	var pod *corev1.Pod
	switch live.GetKind() {
	case "Job":
		if pods, _ := t.cluster.Pods(live.GetNamespace()).OwnedBy(ctx, live.GetUID()); len(pods) > 0 {
			pod = pods[0]
		}
	case "Pod":
		pod, _ = t.cluster.Pods(live.GetNamespace()).Get(ctx, live.GetName())
	}
	if pod == nil {
		return t.cluster.Events(ctx, live)
	}
	failure := t.cluster.Explain(ctx, pod, live)
	return append([]string{failure.Error()}, failure.Evidence...)
}
