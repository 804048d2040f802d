package apps

import (
	"context"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// PendingChange returns the difference between the template of a workload's first old pod and its present one. It reports
// false if there is no old pod, or if Kubernetes no longer has, or won't show, what that pod was made from.
func (s *State) PendingChange(ctx context.Context, c *kube.Cluster) (rollout.Change, bool) {
	at := slices.IndexFunc(s.Places, func(p Place) bool { return !p.Updated })
	if at < 0 || !s.Observed {
		return rollout.Change{}, false
	}
	old := s.templateOf(ctx, c, s.Places[at].Pod)
	if old == nil {
		return rollout.Change{}, false
	}
	// Both were JSON a moment ago.
	before, _ := yaml.Marshal(old)
	after, _ := yaml.Marshal(s.Template)
	return rollout.Change{Target: s.Target.String(), Namespace: s.Target.Namespace, Before: string(before), After: string(after)}, true
}

// templateOf returns the template from which one of the workload's pods was made, or nil.
func (w *Workload) templateOf(ctx context.Context, c *kube.Cluster, pod *corev1.Pod) *corev1.PodTemplateSpec {
	if w.Target.Kind == Deployment {
		set, _ := c.ReplicaSets(pod.Namespace).Get(ctx, metav1.GetControllerOfNoCopy(pod).Name)
		if set == nil {
			return nil
		}
		return withoutHash(set.Spec.Template)
	}
	name := Revision(pod)
	if w.Target.Kind == DaemonSet {
		name = w.Target.Name + "-" + name
	}
	// It is listed, since that is the right that a DaemonSet's revisions take anyway.
	found, err := c.Typed.AppsV1().ControllerRevisions(pod.Namespace).List(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: name}))
	// The revisions of both kinds keep the template under the same path.
	var stored appsv1.StatefulSet
	if err != nil || len(found.Items) == 0 || json.Unmarshal(found.Items[0].Data.Raw, &stored) != nil {
		return nil
	}
	return &stored.Spec.Template
}
