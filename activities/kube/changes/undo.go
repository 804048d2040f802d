package changes

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// AfterUndo returns an object as an operation from NextUndo would leave it, and fails as that operation would. It makes no
// request.
func (h History) AfterUndo(operation Operation, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	entry, err := draftUndo(h, Entry{Operation: operation}, live)
	if err != nil {
		return nil, err
	}
	return entry.Forward.onto(operation.Target, live)
}

// draftUndo fills in an undo's entry with the patch that takes its entries back from a live object, or with its deletion.
func draftUndo(history History, entry Entry, live *unstructured.Unstructured) (Entry, error) {
	restored := live
	for _, index := range entry.Undoes {
		undone := history.Entries[index]
		if undone.Creates {
			entry.Deletes = disposable(undone, live)
			return entry, nil
		}
		back, err := undone.Back.onto(entry.Target, restored)
		if err != nil {
			return entry, err
		}
		again, err := undone.Forward.onto(entry.Target, restored)
		if err != nil {
			return entry, err
		}
		// Neither our values nor the earlier ones are there: an undo would wipe out somebody's later change.
		if undone.Receipt != nil && contested(entry.Target, again, restored) && contested(entry.Target, back, restored) {
			failure := rollout.Fail(entry.Target.String(),
				"is superseded: %s, and a rollback would overwrite that; put it back by hand, or skip it", editedBy(entry.Target, live))
			failure.Unit, failure.Namespace = history.unit(), entry.Target.Namespace
			return entry, failure
		}
		restored = back
	}
	var err error
	if entry.Undone != Adopt {
		entry.Rolls = Fingerprint(restored) != Fingerprint(live)
		entry.Forward, err = between(entry.Target, live, restored)
	}
	return entry, err
}

// contested reports whether two states differ in what an undo must not take from others. A workload's replicas are not that.
func contested(target Target, a, b *unstructured.Unstructured) bool {
	if target.Group == appsv1.GroupName {
		return Fingerprint(a) != Fingerprint(b)
	}
	return Trial{Before: a, After: b}.Differs()
}

// disposable reports whether an object is the one that an entry created, and takes no data with it.
func disposable(creation Entry, live *unstructured.Unstructured) bool {
	byStagger := func(e metav1.ManagedFieldsEntry) bool { return e.Manager == kube.FieldManager }
	ours := slices.ContainsFunc(live.GetManagedFields(), byStagger)
	if creation.Receipt != nil {
		ours = creation.Receipt.UID == live.GetUID()
	}
	claims, _, _ := unstructured.NestedString(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return ours && !creation.Target.HoldsData() && claims != string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
}
