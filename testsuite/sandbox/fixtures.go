package sandbox

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// An Option adjusts a workload fixture. For anything else, edit the object that the builder returns.
type Option func(*fixture)

type fixture struct {
	meta                             metav1.ObjectMeta
	template                         corev1.PodTemplateSpec
	selector                         *metav1.LabelSelector
	onDelete, orderedReady, recreate bool
	minReadySeconds                  int32
}

func newFixture(name string, options []Option) *fixture {
	f := &fixture{
		meta:     metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name, "name": name}, Annotations: map[string]string{}},
		selector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": name}},
		template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name, "name": name}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}},
		},
	}
	for _, option := range options {
		option(f)
	}
	return f
}

// Label sets a label on the workload and its pods. Both start with app=NAME and name=NAME; the latter is the selector.
func Label(key, value string) Option {
	return func(f *fixture) { f.meta.Labels[key], f.template.Labels[key] = value, value }
}

// Image replaces app:1, the image of the one container, which is named app.
func Image(image string) Option {
	return func(f *fixture) { f.template.Spec.Containers[0].Image = image }
}

// Template edits the pod template.
func Template(edit func(*corev1.PodTemplateSpec)) Option {
	return func(f *fixture) { edit(&f.template) }
}

// OnNodes keeps the pods on nodes with a label.
func OnNodes(key, value string) Option {
	return func(f *fixture) {
		if f.template.Spec.NodeSelector == nil {
			f.template.Spec.NodeSelector = map[string]string{}
		}
		f.template.Spec.NodeSelector[key] = value
	}
}

// InZone keeps the pods in one zone.
func InZone(zone string) Option { return OnNodes(corev1.LabelTopologyZone, zone) }

// AcrossZones deals a StatefulSet's ordinals out to the zones in turn. Create gives each a zonal volume, which brings
// its replacements back to the same zone. There are volumes for one more ordinal per zone, to scale into.
func AcrossZones(zones ...string) Option {
	return func(f *fixture) { f.meta.Annotations[zonesAnnotation] = strings.Join(zones, ",") }
}

// OnDelete sets the update strategy of a StatefulSet or a DaemonSet.
func OnDelete() Option { return func(f *fixture) { f.onDelete = true } }

// OrderedReady sets the pod management policy of a StatefulSet, which is otherwise Parallel.
func OrderedReady() Option { return func(f *fixture) { f.orderedReady = true } }

// Recreate sets the strategy of a Deployment.
func Recreate() Option { return func(f *fixture) { f.recreate = true } }

// MinReadySeconds sets how long a pod must be Ready to be available.
func MinReadySeconds(seconds int32) Option { return func(f *fixture) { f.minReadySeconds = seconds } }

// StatefulSet builds a StatefulSet.
func StatefulSet(name string, replicas int32, options ...Option) *appsv1.StatefulSet {
	f := newFixture(name, options)
	set := &appsv1.StatefulSet{ObjectMeta: f.meta, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: f.selector, Template: f.template, ServiceName: name,
		MinReadySeconds: f.minReadySeconds, PodManagementPolicy: appsv1.ParallelPodManagement,
	}}
	if f.onDelete {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	}
	if f.orderedReady {
		set.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	}
	if f.meta.Annotations[zonesAnnotation] != "" {
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{volumeClaim(volumeName)}
	}
	return set
}

// Deployment builds a Deployment.
func Deployment(name string, replicas int32, options ...Option) *appsv1.Deployment {
	f := newFixture(name, options)
	deployment := &appsv1.Deployment{ObjectMeta: f.meta, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: f.selector, Template: f.template, MinReadySeconds: f.minReadySeconds,
	}}
	if f.recreate {
		deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	}
	return deployment
}

// DaemonSet builds a DaemonSet.
func DaemonSet(name string, options ...Option) *appsv1.DaemonSet {
	f := newFixture(name, options)
	set := &appsv1.DaemonSet{ObjectMeta: f.meta, Spec: appsv1.DaemonSetSpec{
		Selector: f.selector, Template: f.template, MinReadySeconds: f.minReadySeconds,
	}}
	if f.onDelete {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType
	}
	return set
}

// Pod builds a pod that no controller manages.
func Pod(name string, options ...Option) *corev1.Pod {
	template := newFixture(name, options).template
	template.Name = name
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// DisruptionBudget builds a PodDisruptionBudget over the pods labelled app=APP.
func DisruptionBudget(name, app string, maxUnavailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
	}}
}

// SampleJob builds Stagger's main job: the OnDelete StatefulSets ingester-a, ingester-b and ingester-c, one in each
// zone and all labelled app=ingester, and the Deployment api, of three pods, in front of them.
func SampleJob(podsPerZone int32) []runtime.Object {
	var objects []runtime.Object
	for _, zone := range []string{"a", "b", "c"} {
		objects = append(objects, StatefulSet("ingester-"+zone, podsPerZone, OnDelete(), InZone(zone), Label("app", "ingester")))
	}
	return append(objects, Deployment("api", 3))
}

// SamplePlan rolls SampleJob in the namespace "default".
const SamplePlan = `apiVersion: stagger/v1
name: sample
tiers:
  - name: ingesters
    workloads:
      selector: app=ingester
      images: {app: "app:2"}
      maxUnavailable: 2
  - name: api
    workloads:
      names: [deployment/api]
      images: {app: "app:2"}
`
