package workloads

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

const definitionKind = "CustomResourceDefinition"

// manifests returns the plan's objects. The first write stores them in the rollback record, so that they need not travel
// with every activity while later zones wait for theirs.
func (t *tier) manifests(ctx context.Context) ([]object, error) {
	// A request that has no manifests and names no workload can only be one that was stripped of them.
	namesNothing := t.spec.Selector == "" && len(t.spec.Names) == 0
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

func (t *tier) manifestsKey() string {
	return "manifests/" + t.Tier.Name + "/" + strconv.FormatInt(t.Began.UnixNano(), 10)
}

// parseManifests finds the target of each of the plan's manifests, and makes the manifest fit for a server-side apply.
func (t *tier) parseManifests() ([]object, error) {
	parsed := make([]unstructured.Unstructured, len(t.spec.Manifests))
	defined := map[schema.GroupKind]definition{}
	for i, manifest := range t.spec.Manifests {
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
		objects[i] = object{Target: target, Manifest: rollout.Pack(parsed[i].Object)}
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
		target.Namespace = cmp.Or(manifest.GetNamespace(), t.namespace)
	}
	return target, nil
}
