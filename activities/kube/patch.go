package kube

import (
	"context"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

// Patcher is a typed or a dynamic client of one resource, such as Typed.AppsV1().Deployments(namespace).
type Patcher[T cache.Object] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// Editor is a typed client of one resource.
type Editor[T cache.Object] interface {
	Patcher[T]
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
}

// PatchIfUnchanged applies an edit to the very version of an object that was judged, and fails with a conflict if there
// is a later one. The edit gets a copy, and only what it changes is sent. So the object may come trimmed from a cache, and
// fields that this client doesn't know survive. An object with no resourceVersion is patched whatever its version.
func PatchIfUnchanged[T cache.Object](ctx context.Context, client Patcher[T], judged T, edit func(T)) error {
	edited := judged.DeepCopyObject().(T)
	edit(edited)
	return sendDifference(ctx, client, judged, edited)
}

// EditLive reads an object, applies an edit to it, and reports whether that changed anything. After a conflict it calls
// the edit again, on a newer copy.
func EditLive[T cache.Object](ctx context.Context, client Editor[T], name string, edit func(T)) (wrote bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := live.DeepCopyObject().(T)
		edit(edited)
		if equality.Semantic.DeepEqual(live, edited) {
			return nil
		}
		err = sendDifference(ctx, client, live, edited)
		wrote = err == nil
		return err
	})
	return wrote, err
}

func sendDifference[T cache.Object](ctx context.Context, client Patcher[T], before, after T) error {
	// With its version left out on one side, the patch names the version, which the API server takes as a precondition.
	unversioned := before.DeepCopyObject().(T)
	unversioned.SetResourceVersion("")
	patch, err := jsonpatch.CreateMergePatch(rollout.Pack(unversioned), rollout.Pack(after))
	if err == nil {
		_, err = client.Patch(ctx, before.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: FieldManager})
	}
	return err
}
