package vitess

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// The resources of vitess-operator.
const (
	clusters  = "vitessclusters"
	cells     = "vitesscells"
	keyspaces = "vitesskeyspaces"
	shards    = "vitessshards"
)

// The operator's labels and annotations. Under updateStrategy External it marks an object with a pending change as
// scheduled, applies the change once the object is released, and removes both marks in the same write.
const (
	clusterLabel   = "planetscale.com/cluster"
	componentLabel = "planetscale.com/component"
	cellLabel      = "planetscale.com/cell"
	keyspaceLabel  = "planetscale.com/keyspace"
	shardLabel     = "planetscale.com/shard"
	poolLabel      = "planetscale.com/tablet-type"
	uidLabel       = "planetscale.com/tablet-uid"

	scheduled    = "rollout.planetscale.com/scheduled"
	released     = "rollout.planetscale.com/released"
	cascade      = "rollout.planetscale.com/cascade"
	drainStarted = "drain.planetscale.com/started"
	// comparedWith is the generation of its shard that a pod was last compared with, not the one that it runs.
	comparedWith = "planetscale.com/observed-shard-generation"
)

func operatorResource(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "planetscale.com", Version: "v2", Resource: resource}
}

func (t *tier) custom(resource string) cache.Cache[*unstructured.Unstructured] {
	return t.cluster.Custom(operatorResource(resource), t.namespace)
}

func (t *tier) clusterTarget() changes.Target {
	resource := operatorResource(clusters)
	return changes.Target{
		Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Kind: "VitessCluster",
		Namespace: t.namespace, Name: t.spec.VitessCluster,
	}
}

func has(object metav1.Object, annotation string) bool {
	_, ok := object.GetAnnotations()[annotation]
	return ok
}

// settled reports whether the operator has consumed any release of one of its resources, and has been over its children
// since. Its other status fields are computed before the children are written, and prove nothing.
func settled(object metav1.Object) bool {
	observed, _, _ := unstructured.NestedInt64(object.(*unstructured.Unstructured).Object, "status", "observedGeneration")
	return observed >= object.GetGeneration() && !has(object, released)
}

// releaseMark is the value of the releases that this rollout makes. The operator reads only the key.
func (t *tier) releaseMark() string { return "stagger.dev/" + t.Owner.Name }

func (t *tier) release(ctx context.Context, object metav1.Object) error {
	return t.annotate(ctx, object, map[string]*string{released: new(t.releaseMark())})
}

// unversioned returns a copy to which a write applies whatever has become of the object.
func unversioned(object metav1.Object) metav1.Object {
	copied := object.(cache.Object).DeepCopyObject().(cache.Object)
	copied.SetResourceVersion("")
	return copied
}

// withdraw takes back a release that the operator has not carried out, and the drain that it began for that.
func (t *tier) withdraw(ctx context.Context, object metav1.Object) error {
	marks := map[string]*string{released: nil}
	if object.GetAnnotations()[drainStarted] == "rolling update" {
		marks[drainStarted] = nil
	}
	return t.annotate(ctx, object, marks)
}

// annotate writes only to the version that was judged: a release names no revision, and a successor has the same name.
func (t *tier) annotate(ctx context.Context, object metav1.Object, annotations map[string]*string) error {
	type metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations"`
	}
	var resource schema.GroupVersionResource
	switch object := object.(type) {
	case *corev1.Pod:
		resource = corev1.SchemeGroupVersion.WithResource("pods")
	case *appsv1.Deployment:
		resource = appsv1.SchemeGroupVersion.WithResource("deployments")
	case *unstructured.Unstructured:
		resource = operatorResource(map[string]string{"VitessCell": cells, "VitessKeyspace": keyspaces, "VitessShard": shards}[object.GetKind()])
	}
	patch := rollout.Pack(map[string]metadata{"metadata": {object.GetResourceVersion(), annotations}})
	_, err := t.cluster.Dynamic.Resource(resource).Namespace(t.namespace).
		Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
