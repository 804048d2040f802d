package changes

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
)

// Effect is what an edit would do to an object. Admission may rewrite what is sent, for example to pin an image to its
// digest, so only a dry run tells.
type Effect struct {
	Differs bool
	// Rolls says that the object's Fingerprint would change.
	Rolls bool
}

// Effect sums the trial up.
func (t Trial) Effect() Effect { return Effect{Differs: t.Differs(), Rolls: t.Rolls()} }

// effectKey names an edit of one version of an object, under one plan. A tag may lead to another digest in the next run.
type effectKey struct {
	rollout, target, edit string
	began                 int64
	keepsReplicas         bool
	// The rest is empty for an object that the caller has not read.
	uid        types.UID
	generation int64
	metadata   string
}

// refusedKey marks a dry run that was refused.
type refusedKey struct{ effectKey }

func (l Ledger) effectKey(target Target, live metav1.Object, edit Edit) effectKey {
	key := effectKey{rollout: l.request.Owner.ID, began: l.request.Began.UnixNano(), target: target.Key(), edit: edit.digest()}
	key.keepsReplicas = edit.KeepReplicas
	if live != nil {
		key.uid, key.generation = live.GetUID(), live.GetGeneration()
		key.metadata = digest([2]map[string]string{live.GetLabels(), live.GetAnnotations()})
	}
	return key
}

// Try is DryRun, and spares the surveys that follow it their own.
func (l Ledger) Try(ctx context.Context, target Target, edit Edit) (Trial, error) {
	trial, err := DryRun(ctx, l.cluster, target, edit)
	if err == nil && trial.Before != nil {
		l.cluster.Foreseen.Add(l.effectKey(target, trial.Before, edit), trial.Effect())
	}
	return trial, err
}

// Foresee returns the effect of an edit on an object, as a cache shows that. It is cheap enough for every survey: it
// repeats the dry run only once the object has been edited. With a nil object it never does.
func (l Ledger) Foresee(ctx context.Context, target Target, live metav1.Object, edit Edit) (Effect, error) {
	if known, ok := l.cluster.Foreseen.Get(l.effectKey(target, live, edit)); ok {
		return known.(Effect), nil
	}
	return l.ForeseeAgain(ctx, target, live, edit)
}

// ForeseeAgain is Foresee with a new dry run.
func (l Ledger) ForeseeAgain(ctx context.Context, target Target, live metav1.Object, edit Edit) (Effect, error) {
	trial, err := DryRun(ctx, l.cluster, target, edit)
	effect := Effect{Differs: true, Rolls: true}
	if err == nil {
		effect = trial.Effect()
	}
	// Not found is the object's namespace or kind, which an earlier manifest may bring.
	if err == nil || apierrors.IsNotFound(err) {
		l.cluster.Foreseen.Add(l.effectKey(target, live, edit), effect)
	}
	return effect, err
}

// Meets reports whether an object runs what it would run after somebody else had sent a patch. A patch whose dry run is
// refused is not met: waiting for one needs no right to write, and its image may not have been published yet.
func (l Ledger) Meets(ctx context.Context, target Target, live metav1.Object, patch plan.Document) (bool, error) {
	edit := Edit{Patch: patch}
	refused := refusedKey{l.effectKey(target, live, edit)}
	if _, known := l.cluster.Foreseen.Get(refused); known {
		return false, nil
	}
	effect, err := l.Foresee(ctx, target, live, edit)
	if err != nil && kube.Permanent(err) != nil {
		l.cluster.Foreseen.Add(refused, struct{}{})
		return false, nil
	}
	return err == nil && !effect.Rolls, err
}

// Pins reports whether a stored image is the expected one, as it is or with a digest added.
func Pins(stored, expected string) bool {
	return stored == expected || strings.HasPrefix(stored, expected+"@")
}
