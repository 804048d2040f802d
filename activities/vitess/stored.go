package vitess

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
)

// Admission may rewrite an image, for example to pin its digest. So the plan is compared with what the API server would
// store of it, and not with its own words.

func (t *tier) ledger() changes.Ledger { return changes.Open(t.cluster, t.Request) }

// effective returns the plan's patch for an object, or nil if sending it would change nothing.
func (t *tier) effective(ctx context.Context, history changes.History, object metav1.Object, patch plan.Document) (plan.Document, error) {
	// A JSON Patch that has been sent may not apply a second time.
	sent := history.Pin(t.Goal) != nil || history.Unfinished(changes.Change)
	if patch == nil || sent || t.Goal.Undo {
		return patch, nil
	}
	effect, err := t.ledger().Foresee(ctx, history.Target, object, changes.Edit{Patch: patch})
	if !t.counts(effect) {
		patch = nil
	}
	return patch, err
}

// counts reports whether an effect is a reason to write. What admission adds to the metadata beside images is none.
func (t *tier) counts(effect changes.Effect) bool {
	return effect.Rolls || effect.Differs && t.spec.Patch != nil
}

// lacksExpected reports whether the rollout has to wait for somebody to give a workload the expected images.
func (t *tier) lacksExpected(ctx context.Context, w *apps.Workload) (bool, error) {
	if t.spec.Expect == nil || t.Goal.Undo {
		return false, nil
	}
	lacked, err := w.Unsynced(ctx, t.ledger(), t.spec.Expect.Images)
	return lacked != "", err
}

// clusterLacksExpected is lacksExpected for a VitessCluster.
func (t *tier) clusterLacksExpected(ctx context.Context, cluster *unstructured.Unstructured) (bool, error) {
	if t.spec.Expect == nil || t.Goal.Undo {
		return false, nil
	}
	spec, doubtful := specOf(cluster), plan.Images{}
	for component, image := range t.spec.Expect.Images {
		if !changes.Pins(spec.Images.of(component), image) {
			doubtful[component] = image
		}
	}
	if len(doubtful) == 0 {
		return false, nil
	}
	met, err := t.ledger().Meets(ctx, t.clusterTarget(), cluster, spec.imagesPatch(doubtful))
	return !met, err
}
