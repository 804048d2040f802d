package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

const (
	helmReleaseAnnotation = "meta.helm.sh/release-name"
	// RestartAnnotation is the one that `kubectl rollout restart` sets on a pod template.
	RestartAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// HelmRelease names the Helm release that an object belongs to, or gives "".
func HelmRelease(object metav1.Object) string { return object.GetAnnotations()[helmReleaseAnnotation] }

// IsHelm reports whether an entry of managedFields is Helm's. Helm goes by the name of its program, which may be anything,
// so it is known by the annotation that it sets.
func IsHelm(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager != FieldManager && Owns(entry, "metadata", "annotations", helmReleaseAnnotation)
}

// HandBack takes Stagger out of the managedFields of an object of a Helm release, and changes nothing else. Helm 4 applies
// without force, so its next upgrade would fail half way on any field that Stagger owns.
//
// It follows every write. before is the object that the write started from, and written its result. It may be repeated.
func HandBack[T cache.Object](ctx context.Context, client Patcher[T], before metav1.Object, written T) error {
	options := metav1.PatchOptions{FieldManager: FieldManager}
	var helms *fieldpath.Set
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if HelmRelease(written) == "" {
			return nil
		}
		if helms == nil {
			helms = OwnedBy(before, IsHelm)
		}
		entries, differ := handedBack(written.GetManagedFields(), helms)
		if !differ {
			return nil
		}
		patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: written.GetResourceVersion(), ManagedFields: entries}}
		_, err := client.Patch(ctx, written.GetName(), types.MergePatchType, rollout.Pack(patch), options)
		if !apierrors.IsConflict(err) {
			return err
		}
		// The controller has answered the write already. An empty patch reads the object, and needs no further right.
		latest, readErr := client.Patch(ctx, written.GetName(), types.MergePatchType, []byte("{}"), options)
		if readErr != nil {
			return readErr
		}
		written = latest
		return err
	})
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	// The cause is only quoted: a caller takes a conflict for a write that never happened.
	return fmt.Errorf("hand the fields of %s back to Helm: %s", before.GetName(), err.Error())
}

// handedBack returns managedFields without Stagger's entries, and whether there is such a thing to write. Helm gets
// Stagger's fields, so that it can still remove them. Those of the operations go to nobody, unless they were among helms:
// an upgrade that removed the stamp of a restart would restart every pod.
func handedBack(entries []metav1.ManagedFieldsEntry, helms *fieldpath.Set) ([]metav1.ManagedFieldsEntry, bool) {
	isOurs := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == FieldManager && entry.Subresource == ""
	}
	others := slices.DeleteFunc(slices.Clone(entries), isOurs)
	at := slices.IndexFunc(others, IsHelm)
	if at < 0 || len(others) == len(entries) {
		return nil, false
	}
	owned := fieldsOf(others[at])
	for _, entry := range entries {
		if !isOurs(entry) || entry.APIVersion != others[at].APIVersion {
			continue
		}
		for path := range fieldsOf(entry).All() {
			if helms.Has(path) || !isOperational(path.String()) {
				owned.Insert(path.Copy())
			}
		}
	}
	text, err := owned.ToJSON()
	others[at].FieldsV1 = &metav1.FieldsV1{}
	others[at].FieldsV1.SetRawBytes(text)
	return others, err == nil
}

// isOperational reports whether a field says how a workload is scaled, rolled or marked, and not what it runs.
func isOperational(path string) bool {
	const templateAnnotations = ".spec.template.metadata.annotations"
	prefixes := []string{
		".spec.replicas", ".spec.paused", ".spec.strategy", ".spec.updateStrategy", templateAnnotations + "." + RestartAnnotation,
		".metadata.annotations.stagger.dev/", ".metadata.labels.stagger.dev/",
	}
	return path == templateAnnotations || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}
