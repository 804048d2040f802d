package workloads

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// manifests returns the plan's objects. The first write stores them in the rollback record, so that they need not travel
// with every activity while later zones wait for theirs.
func (t *tier) manifests(ctx context.Context) ([]object, error) {
	// A request that has no manifests and names no workload can only be one that was stripped of them.
	namesNothing := !t.spec.Searches() && len(t.spec.Names) == 0
	mayBeStored := t.memo.Stored.Equal(t.Began) || namesNothing || t.reads == fresh
	if len(t.spec.Manifests) == 0 && !mayBeStored {
		return nil, nil
	}
	cached, err := t.manifestStore().ListCached(ctx, t.manifestsKey())
	objects, found := cached[t.manifestsKey()]
	if err == nil && !found && len(t.spec.Manifests) == 0 {
		objects, found, err = t.manifestStore().Get(ctx, t.manifestsKey())
	}
	t.manifestsStored = found
	if found || err != nil || t.Goal.Undo {
		return objects, err
	}
	return t.parseManifests()
}

// storeManifests follows a write and never comes before the first, so that a run which changes nothing leaves the record
// of the run before it. It may be repeated: the first write wins.
func (t *tier) storeManifests(ctx context.Context) error {
	if t.manifestsStored || len(t.spec.Manifests) == 0 || t.Goal.Undo {
		return nil
	}
	objects, err := t.parseManifests()
	if err == nil {
		_, err = t.manifestStore().PutSparing(ctx, t.manifestsKey(), objects)
	}
	return err
}

func (t *tier) manifestStore() kube.Entries[[]object] {
	return kube.EntriesOf[[]object](t.cluster.Record(t.Owner))
}

func (t *task) manifestsPrefix() string { return "manifests/" + t.Tier.Name + "/" }

func (t *task) manifestsKey() string {
	return t.manifestsPrefix() + strconv.FormatInt(t.Began.UnixNano(), 10)
}

// find returns the tier's object of a target.
func (t *tier) find(target changes.Target) (object, bool) {
	for _, o := range slices.Concat(t.workloads, t.supports) {
		if o.Target.Key() == target.Key() {
			return o, true
		}
	}
	return object{Target: target}, false
}

// manifestEdit returns the edit that gives an object its manifest, if it has one.
func (t *task) manifestEdit(o object) changes.Edit {
	edit := changes.Edit{
		Manifest: o.Manifest, KeepReplicas: o.autoscaler != "", Replace: o.replaceable(), OverrideGitOps: t.spec.OverrideGitOps,
	}
	if t.spec.Restart && o.Manifest != nil && apps.IsWorkload(o.Target) {
		// Both are JSON objects, which always merge.
		edit.Manifest, _ = jsonpatch.MergePatch(o.Manifest, apps.RestartPatch(t.Began))
	}
	return edit
}

// generatedName makes the name of one of the manifests from its generateName. Unlike the API server's, it is the same each
// time that this run of the plan asks, so a write that is repeated creates no second object.
func (t *task) generatedName(prefix string, position int) string {
	// A Job's name becomes the value of a label, which has at most 63 characters.
	const maxPrefix, suffixBytes = 55, 4
	sum := sha256.Sum256(fmt.Appendln(nil, t.Owner.Name, t.manifestsKey(), position))
	return fmt.Sprintf("%s%x", prefix[:min(len(prefix), maxPrefix)], sum[:suffixBytes])
}

// parseManifests finds the target of each of the plan's manifests that is no hook, and makes the manifest fit to be applied.
func (t *tier) parseManifests() ([]object, error) {
	manifests := slices.DeleteFunc(slices.Clone(t.spec.Manifests), plan.Manifest.IsHook)
	parsed := make([]unstructured.Unstructured, len(manifests))
	defined := map[schema.GroupKind]definition{}
	for i, manifest := range manifests {
		if err := parsed[i].UnmarshalJSON(manifest.Object); err != nil {
			return nil, rollout.Fail("", "manifest %d can't be read: %v", i+1, err)
		}
		var d definition
		if parsed[i].GetKind() == definitionKind && json.Unmarshal(manifest.Object, &d) == nil {
			defined[schema.GroupKind{Group: d.Spec.Group, Kind: d.Spec.Names.Kind}] = d
		}
	}
	objects := make([]object, len(parsed))
	seen := map[string]bool{}
	for i := range parsed {
		generated := parsed[i].GetName() == ""
		if generated {
			parsed[i].SetName(t.generatedName(parsed[i].GetGenerateName(), i))
		}
		target, err := t.locate(&parsed[i], defined)
		if err != nil {
			return nil, err
		}
		if seen[target.Key()] {
			return nil, rollout.Fail(target.String(), "is in the manifests twice")
		}
		seen[target.Key()] = true
		parsed[i].SetNamespace(target.Namespace)
		// The output of `kubectl get` has these, and an apply is refused with them.
		for _, field := range []string{"uid", "resourceVersion", "managedFields", "creationTimestamp", "generation"} {
			unstructured.RemoveNestedField(parsed[i].Object, "metadata", field)
		}
		delete(parsed[i].Object, "status")
		objects[i] = object{Target: target, Manifest: rollout.Pack(parsed[i].Object), Generated: generated}
	}
	return objects, nil
}

// definition is what tells, of a CustomResourceDefinition that is not installed yet, where its objects will be served.
type definition struct {
	Spec struct {
		Group, Scope string
		Names        struct{ Kind, Plural string }
	}
}

// locate returns the target of a manifest. defined holds the kinds that the manifests themselves bring.
func (t *tier) locate(manifest *unstructured.Unstructured, defined map[schema.GroupKind]definition) (changes.Target, error) {
	kind := manifest.GroupVersionKind()
	target := changes.Target{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: manifest.GetName()}
	d, known := defined[kind.GroupKind()]
	namespaced := d.Spec.Scope == "Namespaced"
	target.Resource = d.Spec.Names.Plural
	if !known {
		mapping, err := t.cluster.Resolve(kind.GroupKind(), kind.Version)
		if err != nil {
			return target, fmt.Errorf("%s: %w", target, err)
		}
		target.Resource = mapping.Resource.Resource
		namespaced = mapping.Scope.Name() == meta.RESTScopeNameNamespace
	}
	if namespaced {
		target.Namespace = cmp.Or(manifest.GetNamespace(), t.spec.EachNamespace()[0])
	}
	return target, nil
}
