package changes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// ErrOvertaken says that an operation was not taken, because the history has gone on without it.
var ErrOvertaken = errors.New("the rollback record has moved on")

// Do takes an operation: it stores the entry, writes the object and stores the receipt. Adopt and Undo need no edit.
//
// It may be repeated. The first entry at a position wins, what it writes can be written twice, and each write applies
// only to the version of the object that was read before the history was last found to end with that entry.
func (l Ledger) Do(ctx context.Context, operation Operation, edit Edit) (err error) {
	for range tries {
		if err = l.attempt(ctx, operation, edit); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}

func (l Ledger) attempt(ctx context.Context, operation Operation, edit Edit) error {
	history, err := l.history(ctx, operation.Target)
	switch {
	case err != nil:
		return err
	case operation.Index < len(history.Entries) && history.Entries[operation.Index].Receipt != nil:
		return nil
	case operation.Index > len(history.Entries), operation.Index < len(history.Entries)-1:
		return ErrOvertaken
	}
	entry, live, err := l.draft(ctx, history, operation, edit)
	if err != nil {
		return err
	}
	put := l.lines.PutSparing
	if operation.Purpose == Undo {
		put = l.lines.Put
	}
	stored, err := put(ctx, entryKey(operation), line{Entry: &entry})
	if err != nil {
		return err
	}
	if entry = *stored.Entry; entry.Purpose != operation.Purpose || !history.own(entry) {
		return ErrOvertaken
	}
	if live, err = l.write(ctx, entry, edit, live); err != nil {
		return fmt.Errorf("write %s: %w", operation.Target, err)
	}
	receipt := Receipt{At: time.Now()}
	if live != nil {
		receipt.UID, receipt.Generation, receipt.Fingerprint = live.GetUID(), live.GetGeneration(), Fingerprint(live)
	}
	_, err = l.lines.Put(ctx, receiptKey(entryKey(operation)), line{Receipt: &receipt})
	return err
}

// draft returns the entry of an operation, and the live object that it starts from.
func (l Ledger) draft(ctx context.Context, history History, operation Operation, edit Edit) (Entry, *unstructured.Unstructured, error) {
	entry := Entry{Operation: operation, Tier: l.request.Tier.Name, Began: l.request.Began}
	if operation.Index == len(history.Entries) && (operation.Purpose == Change || operation.Purpose == Prepare) {
		return l.draftEdit(ctx, history, entry, edit)
	}
	if operation.Purpose == Adopt {
		entry.Outdated = edit.Outdated
	}
	live, err := operation.Target.Get(ctx, l.cluster)
	switch {
	case err != nil:
		return entry, nil, fmt.Errorf("read %s: %w", operation.Target, err)
	case live == nil && operation.Purpose != Undo && edit.Manifest == nil:
		return entry, nil, vanished(operation.Target)
	case operation.Index < len(history.Entries):
		return history.Entries[operation.Index], live, nil
	case operation.Purpose == Undo && live != nil:
		entry, err = draftUndo(history, entry, live)
	}
	return entry, live, err
}

func (l Ledger) draftEdit(ctx context.Context, history History, entry Entry, edit Edit) (Entry, *unstructured.Unstructured, error) {
	entry.Edit, entry.Outdated = digest([2][]byte{edit.Patch, edit.Manifest}), edit.Outdated
	// A plan that is replaced by one with the same JSON Patch must not add to a list a second time.
	if notUndone := history.NotUndone(); len(notUndone) > 0 && notUndone[0].Edit == entry.Edit && edit.isJSONPatch() {
		entry.Forward, entry.Back, entry.Rolls = notUndone[0].Forward, notUndone[0].Back, notUndone[0].Rolls
		live, err := entry.Target.Get(ctx, l.cluster)
		if err == nil && live == nil {
			err = vanished(entry.Target)
		}
		return entry, live, err
	}
	trial, err := DryRun(ctx, l.cluster, entry.Target, edit)
	if err != nil {
		return entry, nil, err
	}
	if refusal := trial.GitOps(); refusal != nil && !edit.OverrideGitOps {
		return entry, nil, refusal
	}
	entry.Creates, entry.Rolls = trial.Before == nil, trial.Rolls()
	if entry.Creates {
		return entry, nil, nil
	}
	if entry.Back, err = between(entry.Target, trial.After, trial.Before); err == nil {
		entry.Forward, err = between(entry.Target, trial.Before, trial.After)
	}
	return entry, trial.Before, err
}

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
			failure := rollout.Fail(entry.Target.String(), "is superseded: %s, and a rollback would overwrite that; put it back by hand, or skip it",
				editedBy(entry.Target, live))
			failure.Unit = entry.Target.String()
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
	ours := slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == kube.FieldManager })
	if creation.Receipt != nil {
		ours = creation.Receipt.UID == live.GetUID()
	}
	claims, _, _ := unstructured.NestedString(live.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return ours && !creation.Target.HoldsData() && claims != string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
}

// write carries an entry out, and returns the object as that leaves it.
func (l Ledger) write(ctx context.Context, entry Entry, edit Edit, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var err error
	client := entry.Target.client(l.cluster)
	switch {
	case edit.Manifest != nil && entry.Purpose == Change:
		if edit.Manifest, err = guarded(edit.Manifest, live); err != nil {
			return nil, err
		}
		return edit.send(ctx, l.cluster, entry.Target)
	case live != nil && entry.Deletes:
		options := metav1.NewPreconditionDeleteOptions(string(live.GetUID()))
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
		if entry.Target.Group == appsv1.GroupName {
			// In the foreground a workload stays until its pods have gone, so that a survey can wait for them.
			options.PropagationPolicy = new(metav1.DeletePropagationForeground)
		}
		if err := client.Delete(ctx, live.GetName(), *options); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	case live != nil && entry.Forward != nil:
		data, err := guarded(entry.Forward.Data, live)
		if err != nil {
			return nil, err
		}
		return client.Patch(ctx, live.GetName(), entry.Forward.kind(), data, metav1.PatchOptions{FieldManager: kube.FieldManager})
	}
	return live, nil
}
