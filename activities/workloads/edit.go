package workloads

import (
	"bytes"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// edit returns the plan's change to an object. The workload is nil for a supporting object, and for one that is absent.
func (t *tier) edit(o object, w *apps.Workload) changes.Edit {
	edit := changes.Edit{Manifest: o.Manifest, OverrideGitOps: t.spec.OverrideGitOps}
	if o.Manifest == nil && w != nil {
		edit = w.Edit(t.spec, t.Began)
	}
	document := &edit.Patch
	if edit.Manifest != nil {
		document = &edit.Manifest
	}
	switch {
	case w != nil && t.switchTo(o, w) != "":
		// Only a dry run comes here, before the switch. With the strategy it would be refused for rollingUpdate.
		*document = withStrategy(*document, o.Target.Kind, "")
	case t.spec.Strategy == plan.Recreate && o.Target.Kind == apps.Deployment && (edit.Manifest != nil || strategyIn(*document, apps.Deployment) != ""):
		*document = withStrategy(*document, apps.Deployment, apps.Recreate)
	}
	return edit
}

// switchTo returns the strategy to which a workload must be switched before its template changes, or "".
func (t *tier) switchTo(o object, w *apps.Workload) string {
	wanted := strategyIn(o.Manifest, o.Target.Kind)
	switch {
	case t.spec.Strategy == plan.Recreate && o.Target.Kind == apps.Deployment:
		wanted = apps.Recreate
	case o.Manifest == nil:
		wanted = strategyIn(t.spec.Patch, o.Target.Kind)
	}
	if wanted == w.Strategy || (wanted != apps.Recreate && wanted != apps.OnDelete) {
		return ""
	}
	return wanted
}

func strategyIn(document plan.Document, kind string) string {
	var fields map[string]any
	if !bytes.Contains(document, []byte(`trategy"`)) || json.Unmarshal(document, &fields) != nil {
		return ""
	}
	strategy, _, _ := unstructured.NestedString(fields, "spec", apps.StrategyField(kind), "type")
	return strategy
}

// withStrategy sets a patch's or a manifest's strategy, or with "" removes it. A JSON Patch stays as it is.
func withStrategy(document plan.Document, kind, strategy string) plan.Document {
	var fields map[string]any
	if json.Unmarshal(document, &fields) != nil {
		return document
	}
	unstructured.RemoveNestedField(fields, "spec", apps.StrategyField(kind))
	if strategy != "" && unstructured.SetNestedField(fields, strategy, "spec", apps.StrategyField(kind), "type") != nil {
		return document
	}
	return rollout.Pack(fields)
}

// effectOn says what the plan's change would do to an object. The workload is as for edit.
func (t *tier) effectOn(ctx context.Context, o object, w *apps.Workload) (changes.Effect, error) {
	edit := t.edit(o, w)
	var live metav1.Object
	if w != nil {
		live = w.Object
	}
	switch {
	case edit.Patch == nil && edit.Manifest == nil:
		return changes.Effect{}, nil
	case edit.Manifest == nil && t.spec.Restart:
		return changes.Effect{Differs: true, Rolls: true}, nil
	}
	foresee := t.ledger.Foresee
	if live == nil && t.fresh {
		// Nothing watches a supporting object, so nothing else shows that it has changed since its last dry run.
		foresee = t.ledger.ForeseeAgain
	}
	effect, err := foresee(ctx, o.Target, live, edit)
	switch {
	case apierrors.IsNotFound(err):
		// Not found is the object's namespace or kind, which an earlier manifest brings.
		return changes.Effect{Differs: true, Rolls: true}, nil
	case edit.Manifest == nil && len(t.spec.Images) > 0:
		// What admission adds to the metadata of every write is no reason to write.
		effect.Differs = effect.Rolls
	}
	return effect, err
}
