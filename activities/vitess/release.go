package vitess

import (
	"context"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
)

// releaser tells the operator what to roll, through annotations.
type releaser struct {
	cluster   *kube.Cluster
	namespace string
	// mark is the value of this rollout's releases. The operator reads only the key.
	mark string
}

// release has the operator apply what it withholds from an object. It writes only to the version that was judged: a release
// names no revision, and a pod's successor has the same name.
func (r releaser) release(ctx context.Context, object metav1.Object) error {
	return r.annotate(ctx, object, func(annotations map[string]string) { annotations[released] = r.mark })
}

// releaseAnyVersion is release, whatever has become of the object since it was read.
func (r releaser) releaseAnyVersion(ctx context.Context, object metav1.Object) error {
	unversioned := object.(cache.Object).DeepCopyObject().(cache.Object)
	unversioned.SetResourceVersion("")
	// Only a difference is sent, and the operator may have consumed a release that the copy still shows.
	editAnnotations(unversioned, func(annotations map[string]string) { delete(annotations, released) })
	return r.release(ctx, unversioned)
}

// hasReleased reports whether an object has a release of this rollout's that the operator has not carried out.
func (r releaser) hasReleased(object metav1.Object) bool {
	return object.GetAnnotations()[released] == r.mark
}

// withdraw takes a release back, and with it the drain that the operator began for it.
func (r releaser) withdraw(ctx context.Context, object metav1.Object) error {
	return r.annotate(ctx, object, func(annotations map[string]string) {
		delete(annotations, released)
		if annotations[drainStarted] == "rolling update" {
			delete(annotations, drainStarted)
		}
	})
}

func (r releaser) annotate(ctx context.Context, object metav1.Object, edit func(map[string]string)) error {
	switch object := object.(type) {
	case *corev1.Pod:
		return patchAnnotations(ctx, r.cluster.Typed.CoreV1().Pods(r.namespace), object, edit)
	case *appsv1.Deployment:
		return patchAnnotations(ctx, r.cluster.Typed.AppsV1().Deployments(r.namespace), object, edit)
	case *custom:
		resource := map[string]string{"VitessCell": cells, "VitessKeyspace": keyspaces, "VitessShard": shards}[object.GetKind()]
		return patchAnnotations(ctx, r.cluster.Dynamic.Resource(operatorResource(resource)).Namespace(r.namespace), object, edit)
	}
	return fmt.Errorf("annotate %s: vitess-operator releases no %T", object.GetName(), object)
}

func patchAnnotations[T cache.Object](ctx context.Context, client kube.Patcher[T], judged T, edit func(map[string]string)) error {
	return kube.PatchIfUnchanged(ctx, client, judged, func(object T) { editAnnotations(object, edit) })
}

func editAnnotations(object metav1.Object, edit func(map[string]string)) {
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	edit(annotations)
	object.SetAnnotations(annotations)
}
