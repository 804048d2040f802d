package workloads

import (
	"bytes"
	"context"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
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
func (t *task) edit(o object, w *apps.Workload) changes.Edit {
	edit := t.manifestEdit(o)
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
	case w != nil && w.Target.Kind != apps.Deployment && !w.Has(apps.Free):
		// The edit would otherwise lift the restraint.
		*document = withPresentStrategy(*document, w)
	case !t.recreates(o.Target):
	case edit.Manifest != nil, strategyIn(*document, apps.Deployment) != "":
		// The edit would otherwise take the switch back.
		*document = withStrategy(*document, apps.Deployment, apps.Recreate)
	}
	return edit
}

// edits returns all that the tier writes to an object, in order: the switch of its strategy, and the change.
func (t *task) edits(o object, w *apps.Workload) (edits []changes.Edit) {
	if w != nil && t.switchTo(o, w) != "" {
		edits = append(edits, t.switchEdit(w, t.switchTo(o, w)))
	}
	if edit := t.edit(o, w); edit.Patch != nil || edit.Manifest != nil {
		edits = append(edits, edit)
	}
	return edits
}

// recreates reports whether the tier puts an object under the strategy Recreate.
func (t *task) recreates(target changes.Target) bool {
	return t.spec.Strategy == plan.Recreate && target.Kind == apps.Deployment
}

// switchEdit returns the edit that switches a workload's strategy.
func (t *task) switchEdit(w *apps.Workload, strategy string) changes.Edit {
	return changes.Edit{Patch: w.StrategyPatch(strategy), OverrideGitOps: t.spec.OverrideGitOps}
}

// switchTo returns the strategy to which a workload must be switched before its template changes, or "".
func (t *task) switchTo(o object, w *apps.Workload) string {
	wanted := strategyIn(o.Manifest, o.Target.Kind)
	switch {
	case t.recreates(o.Target):
		wanted = apps.Recreate
	case o.Manifest == nil:
		wanted = strategyIn(t.spec.Patch, o.Target.Kind)
	}
	// These two can't be set beside the rollingUpdate that the workload has, so they take a write of their own.
	needsSwitch := wanted == apps.Recreate || wanted == apps.OnDelete
	if !needsSwitch || wanted == w.Strategy {
		return ""
	}
	return wanted
}

// strategyIn returns the strategy that a patch or a manifest sets, or "". Every survey asks, and most documents have none,
// so it looks for the word before it decodes.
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

// withPresentStrategy gives a patch or a manifest the updateStrategy that a set has now. A JSON Patch stays as it is.
func withPresentStrategy(document plan.Document, w *apps.Workload) plan.Document {
	if !bytes.HasPrefix(bytes.TrimSpace(document), []byte("{")) {
		return document
	}
	// Both are JSON objects.
	merged, _ := jsonpatch.MergePatch(withStrategy(document, w.Target.Kind, ""), w.PresentStrategy())
	return merged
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
	if live == nil && t.reads == fresh {
		// Nothing watches a supporting object, so nothing else shows that it has changed since its last dry run.
		foresee = t.ledger.ForeseeAgain
	}
	effect, err := foresee(ctx, o.Target, live, edit)
	if apierrors.IsNotFound(err) || t.schemaLags(o.Target, err) {
		// Not found is the object's namespace or kind, which an earlier manifest brings.
		return changes.Effect{Differs: true, Rolls: true}, nil
	}
	imagesOnly := edit.Manifest == nil && len(t.spec.Images) > 0
	effect.Differs = effect.Counts(imagesOnly)
	return effect, err
}
