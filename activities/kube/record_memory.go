package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
)

// These two annotations belong to the name, and stay when a new rollout replaces the record.
const (
	keysAnnotation      = "stagger.dev/idempotency-keys"
	takeoversAnnotation = "stagger.dev/takeovers"

	maxKeys      = 200
	maxTakeovers = 30
)

// usedKey is an idempotency key that a rollout has used up. Its Key is a digest.
type usedKey struct {
	rollout.Ending
	ID string `json:"id"`
}

// takeover bars an installation from going on with a rollout.
type takeover struct {
	rollout.Barred
	By             rollout.Runner `json:"by"`
	ByInstallation string         `json:"byInstallation"`
}

// Recall reads, live, what the record of the name says, whichever rollout it belongs to. The key may be empty.
func (r Record) Recall(ctx context.Context, idempotencyKey string) (rollout.Recalled, error) {
	stored, err := r.live(ctx)
	if stored == nil || err != nil {
		return rollout.Recalled{}, err
	}
	recalled := rollout.Recalled{Account: accountIn(stored), Entries: len(stored.BinaryData)}
	for _, t := range listIn[takeover](stored, takeoversAnnotation) {
		if t.ByInstallation == r.owner.Installation {
			recalled.Barred = append(recalled.Barred, t.Barred)
		}
	}
	wanted := keyDigest(idempotencyKey)
	for _, used := range listIn[usedKey](stored, keysAnnotation) {
		if used.Key == wanted {
			recalled.Keyed = &used.Ending
		}
	}
	return recalled, nil
}

// Conclude notes how the rollout has closed, and the key that it has used up. Repeating it is safe.
func (r Record) Conclude(ctx context.Context, ending rollout.Ending) error {
	return r.annotate(ctx, func(next *corev1.ConfigMap) error {
		if err := r.oustedIn(next); err != nil {
			return err
		}
		account := accountIn(next)
		isOwn := account != nil && account.Owner.ID == r.owner.ID
		// A successor that only finishes the earlier plan's change adds no entry, and so has not said that it supersedes it.
		if isOwn && supersedes(outlineOfEnding(ending), account) {
			r.useKeyUp(next, account.Outline)
		}
		storeList(next, keysAnnotation, withEnding(listIn[usedKey](next, keysAnnotation), r.owner.ID, ending), maxKeys)
		if !isOwn {
			return nil
		}
		account.Owner, account.Ended = r.owner, ending.State
		return r.storeAccount(next, account)
	})
}

func outlineOfEnding(ending rollout.Ending) rollout.Outline {
	return withKeyDigest(rollout.Outline{Digest: ending.PlanDigest, Key: ending.Key})
}

// withEnding adds the key of a rollout that has closed. A rollback also changes what the earlier keys of its rollout report.
func withEnding(keys []usedKey, id string, ending rollout.Ending) []usedKey {
	for i := range keys {
		if keys[i].ID == id && ending.State == rollout.RolledBack {
			keys[i].State, keys[i].At = ending.State, ending.At
		}
	}
	if ending.Key == "" {
		return keys
	}
	ending.Key = keyDigest(ending.Key)
	keys = slices.DeleteFunc(keys, func(used usedKey) bool { return used.Key == ending.Key })
	return append(keys, usedKey{ending, id})
}

// Oust bars other installations from going on with their rollouts of the name. If the record has this rollout's ID, its account
// now says that this installation has it open. Repeating it is safe.
func (r Record) Oust(ctx context.Context, rivals []rollout.Owner) error {
	return r.annotate(ctx, func(next *corev1.ConfigMap) error {
		takeovers := slices.DeleteFunc(listIn[takeover](next, takeoversAnnotation), func(t takeover) bool {
			return t.Is(r.owner) || slices.ContainsFunc(rivals, t.Is)
		})
		for _, rival := range rivals {
			barred := rollout.Barred{Installation: rival.Installation, ID: rival.ID}
			takeovers = append(takeovers, takeover{barred, r.owner.Runner, r.owner.Installation})
		}
		storeList(next, takeoversAnnotation, takeovers, maxTakeovers)
		account := accountIn(next)
		if account == nil || account.Owner.ID != r.owner.ID {
			return nil
		}
		account.Owner, account.Ended = r.owner, ""
		return r.storeAccount(next, account)
	})
}

// RequireNotOusted fails, from live state, if another installation has taken the rollout over.
func (r Record) RequireNotOusted(ctx context.Context) error {
	stored, err := r.live(ctx)
	if err != nil {
		return err
	}
	return r.oustedIn(stored)
}

func (r Record) oustedIn(stored *corev1.ConfigMap) error {
	for _, t := range listIn[takeover](stored, takeoversAnnotation) {
		if t.Is(r.owner) {
			return rollout.TakenOver(t.By)
		}
	}
	return nil
}

// annotate edits the ConfigMap's annotations by compare-and-swap. If there is something to say and no ConfigMap, it makes one
// that belongs to no rollout yet.
func (r Record) annotate(ctx context.Context, edit func(*corev1.ConfigMap) error) error {
	for {
		err := r.tryToAnnotate(ctx, edit)
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
}

func (r Record) tryToAnnotate(ctx context.Context, edit func(*corev1.ConfigMap) error) error {
	stored, err := r.live(ctx)
	if err != nil {
		return err
	}
	next := stored.DeepCopy()
	if next == nil {
		next = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.name, Labels: recordLabels()}}
	}
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, RolloutAnnotation, r.owner.Name)
	before := maps.Clone(next.Annotations)
	if err := edit(next); err != nil || maps.Equal(before, next.Annotations) {
		return err
	}
	return r.write(ctx, stored, next)
}

// write replaces stored, which is nil if there was no ConfigMap, unless somebody has changed it. It asks the API server not to send
// the entries back.
func (r Record) write(ctx context.Context, stored, next *corev1.ConfigMap) error {
	client := r.cluster.Typed.CoreV1().RESTClient()
	request := client.Put().Name(r.name)
	if stored == nil {
		request = client.Post()
	}
	err := request.UseProtobufAsDefault().Namespace(r.cluster.LockNamespace).Resource("configmaps").
		SetHeader("Accept", onlyMetadata).Body(next).Do(ctx).Error()
	if err != nil {
		return fmt.Errorf("write the rollback record: %w", err)
	}
	return nil
}

// listIn reads an annotation of a ConfigMap, which may be nil. One that can't be read is an empty list.
func listIn[T any](stored *corev1.ConfigMap, annotation string) []T {
	if stored == nil {
		return nil
	}
	list, _ := rollout.UnpackMark[[]T](stored.Annotations[annotation])
	return list
}

// storeList keeps the latest items of a list in an annotation.
func storeList[T any](next *corev1.ConfigMap, annotation string, list []T, limit int) {
	if len(list) == 0 {
		delete(next.Annotations, annotation)
		return
	}
	next.Annotations[annotation] = string(rollout.Pack(list[max(0, len(list)-limit):]))
}

// keyDigest has a fixed length, and keeps a key from whoever can read the record.
func keyDigest(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:16])
}
