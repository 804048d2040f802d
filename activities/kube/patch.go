package kube

import (
	"context"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
// is a later one. An object with no resourceVersion is patched whatever its version.
//
// The edit gets a copy, and only what it changes is sent. So the object may come trimmed from a cache, and fields that this
// client doesn't know survive. A list that changes is sent whole, so never edit one that the cache trims.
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

// sendDifference sends the merge patch between two states of an object.
func sendDifference[T cache.Object](ctx context.Context, client Patcher[T], before, after T) error {
	from, err := fieldsToCompare(before)
	if err != nil {
		return err
	}
	to, err := fieldsToCompare(after)
	if err != nil {
		return err
	}
	// With its version left out on one side, the patch names the version, which the API server takes as a precondition.
	unstructured.RemoveNestedField(from, "metadata", "resourceVersion")
	patch, err := jsonpatch.CreateMergePatch(rollout.Pack(from), rollout.Pack(to))
	if err != nil {
		return err
	}
	written, err := client.Patch(ctx, before.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: FieldManager})
	if err != nil {
		return err
	}
	return HandBack(ctx, client, before, written)
}

// fieldsToCompare returns an object as JSON fields, which have labels and annotations even if those are empty. Otherwise an
// edit that removes the last one would drop the whole map, and with it those that the caller's copy lacks.
func fieldsToCompare(object cache.Object) (map[string]any, error) {
	fields, err := rollout.Unpack[map[string]any](rollout.Pack(object))
	if metadata, ok := fields["metadata"].(map[string]any); ok {
		for _, name := range []string{"labels", "annotations"} {
			if metadata[name] == nil {
				metadata[name] = map[string]any{}
			}
		}
	}
	return fields, err
}
