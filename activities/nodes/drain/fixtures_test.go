package drain

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// A trait changes a pod.
type trait func(*corev1.Pod)

// podOf returns a pod of the ReplicaSet of an app. It has been Ready for an hour.
func podOf(app, name string, traits ...trait) *corev1.Pod {
	anHourAgo := metav1.NewTime(now.Add(-time.Hour))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: "node", RestartPolicy: corev1.RestartPolicyAlways},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: &anHourAgo,
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: anHourAgo}},
		},
	}
	controlledBy(replicaSet, app)(pod)
	for _, apply := range traits {
		apply(pod)
	}
	return pod
}

func pods(all ...*corev1.Pod) []*corev1.Pod { return all }

func controlledBy(kind, name string) trait {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: builtIn, Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
}

func bare(pod *corev1.Pod)     { pod.OwnerReferences = nil }
func unready(pod *corev1.Pod)  { pod.Status.Conditions = nil }
func finished(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }
func stopping(pod *corev1.Pod) { pastGrace(0)(pod) }

func pastGrace(by time.Duration) trait {
	return func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: now.Add(-by)} }
}

func unrunnable(pod *corev1.Pod) {
	unready(pod)
	state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "InvalidImageName"}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: state}}
}

func withVolume(source corev1.VolumeSource) trait {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

func tolerating(toleration corev1.Toleration) trait {
	return func(pod *corev1.Pod) { pod.Spec.Tolerations = []corev1.Toleration{toleration} }
}

func nodeThatIs(ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

func labelled(label, value string) trait {
	return func(pod *corev1.Pod) { pod.Labels[label] = value }
}

func operatedBy(apiVersion, kind string) trait {
	return func(pod *corev1.Pod) {
		controlledBy(kind, pod.Labels["app"])(pod)
		pod.OwnerReferences[0].APIVersion = apiVersion
	}
}

// policyOf stops the pods of the app cdc first. Its worker is the pod of the name worker.
func policyOf(everyPod plan.Overrides, exceptions ...plan.DrainException) policy {
	rules, err := newPolicy(plan.Drain{Overrides: everyPod, StopFirst: "app=cdc", Exceptions: exceptions}, "worker")
	if err != nil {
		panic(err)
	}
	return rules
}

func exceptionFor(app string, set plan.Overrides) plan.DrainException {
	return plan.DrainException{Selector: "app=" + app, Overrides: set}
}

func liveTarget() Target { return Target{Node: nodeThatIs(corev1.ConditionTrue)} }

// budgetOf returns a disruption budget over an app, whose pods are as healthy as it asks.
func budgetOf(name, app string, allowed int) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: int32(allowed), ExpectedPods: 9, DesiredHealthy: int32(9 - allowed)},
	}
}

func deploymentOf(name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas},
	}
}

func recreating(name string, replicas int32) owner {
	deployment := deploymentOf(name, replicas)
	deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	return deploymentOwner(deployment)
}

func statefulSetOf(name string, replicas int32) owner {
	return builtInOwner(apps.StatefulSet, &metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}, &corev1.PodTemplateSpec{}, replicas, 0)
}

func operatorOf(name string, replicas int) owner {
	return owner{kind: "Cluster", namespace: "ns", name: name, uid: types.UID(name), replicas: replicas}
}
