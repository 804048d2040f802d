package workloads

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
)

// scaling is an autoscaler, with what it scales in its own namespace.
type scaling struct{ autoscaler, namespace, kind, name string }

func (s scaling) scales(target changes.Target) bool {
	return s.namespace == target.Namespace && s.kind == target.Kind && s.name == target.Name
}

// findAutoscalers notes the autoscaler of each object whose manifest sets replicas: one that exists, or one that the
// manifests bring.
func (t *tier) findAutoscalers(ctx context.Context, objects []object) error {
	if t.Goal.Undo {
		return nil
	}
	brought := scalingsIn(objects)
	for i, o := range objects {
		if !o.setsReplicas() {
			continue
		}
		existing, err := t.scalingsOf(ctx, o.Target.Namespace)
		if err != nil {
			return err
		}
		all := slices.Concat(brought, existing)
		if at := slices.IndexFunc(all, func(s scaling) bool { return s.scales(o.Target) }); at >= 0 {
			objects[i].autoscaler = all[at].autoscaler
		}
	}
	return nil
}

// setsReplicas reports whether the manifest has spec.replicas. Every survey asks, so it looks for the word before it decodes.
func (o object) setsReplicas() bool {
	var manifest struct {
		Spec struct{ Replicas *int32 }
	}
	mayHave := o.Target.Namespace != "" && bytes.Contains(o.Manifest, []byte(`"replicas"`))
	return mayHave && json.Unmarshal(o.Manifest, &manifest) == nil && manifest.Spec.Replicas != nil
}

func (t *tier) scalingsOf(ctx context.Context, namespace string) (found []scaling, err error) {
	resource := autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers")
	all, err := kube.Builtin[*autoscalingv2.HorizontalPodAutoscaler](t.cluster, resource, namespace).List(ctx)
	for _, autoscaler := range all {
		scaled := autoscaler.Spec.ScaleTargetRef
		found = append(found, scaling{"horizontalpodautoscaler/" + autoscaler.Name, namespace, scaled.Kind, scaled.Name})
	}
	return found, err
}

// scalingsIn finds the HorizontalPodAutoscalers among the manifests, and the ScaledObjects from which KEDA makes one.
func scalingsIn(objects []object) (found []scaling) {
	for _, o := range objects {
		var manifest struct {
			Spec struct{ ScaleTargetRef struct{ Kind, Name string } }
		}
		isAutoscaler := o.Target.Kind == "HorizontalPodAutoscaler" || o.Target.Kind == "ScaledObject"
		if isAutoscaler && json.Unmarshal(o.Manifest, &manifest) == nil {
			scaled := manifest.Spec.ScaleTargetRef
			found = append(found, scaling{o.Target.String(), o.Target.Namespace, cmp.Or(scaled.Kind, apps.Deployment), scaled.Name})
		}
	}
	return found
}
