package changes

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"stagger.dev/stagger/activities/kube"
)

// A server-side apply removes only what an apply of the same manager has set, and takes no list with a key twice. This file
// does its merge without those limits, so that one write, which can be dry-run, gives an object its manifest. It needs no
// schema: the object's managedFields show which lists have keys, and which values go as a whole.

// deploys reports whether an entry of managedFields is that of a tool which declares whole objects. The others are
// controllers, and people who have edited a field.
func deploys(entry metav1.ManagedFieldsEntry) bool {
	known := []string{
		kube.FieldManager, "helm", "kubectl", "kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubectl-last-applied",
	}
	// A workload's selector never changes, so it belongs to whoever created the workload.
	createdWorkload := strings.HasPrefix(entry.APIVersion, "apps/") && kube.Owns(entry, "spec", "selector")
	isTool := slices.Contains(known, entry.Manager) || kube.IsHelm(entry) || kube.IsGitOps(entry)
	declares := isTool || createdWorkload
	return declares && entry.Subresource == ""
}

// needsMerge reports whether an object has declared fields that Stagger's server-side apply could not remove.
func needsMerge(live metav1.Object) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		isOurApply := entry.Manager == kube.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
		return deploys(entry) && !isOurApply
	})
}

// merged returns an object with all that a manifest has, and without what an earlier deploy had and the manifest drops.
func merged(live, manifest *unstructured.Unstructured) *unstructured.Unstructured {
	owners := ownership{
		deployed: kube.OwnedBy(live, deploys),
		foreign:  kube.OwnedBy(live, func(entry metav1.ManagedFieldsEntry) bool { return !deploys(entry) }),
	}
	result := &unstructured.Unstructured{Object: owners.mergeFields(live.Object, manifest.Object)}
	if status, has := live.Object["status"]; has {
		result.Object["status"] = status
	}
	return result
}

// ownership says who owns the parts of one value: an earlier deploy, or somebody else. A part may have both, or neither.
type ownership struct{ deployed, foreign *fieldpath.Set }

func (o ownership) below(element fieldpath.PathElement) ownership {
	return ownership{deployed: o.deployed.WithPrefix(element), foreign: o.foreign.WithPrefix(element)}
}

func (o ownership) empty() bool { return o.deployed.Empty() && o.foreign.Empty() }

func (o ownership) merge(live, wanted any) any {
	switch wanted := wanted.(type) {
	case map[string]any:
		if fields, isMap := live.(map[string]any); isMap {
			return o.mergeFields(fields, wanted)
		}
	case []any:
		if items, isList := live.([]any); isList && !o.empty() {
			return o.mergeItems(items, wanted)
		}
	}
	return wanted
}

// mergePart merges one field or item. One that is owned while none of its parts is, such as a selector, goes as a whole.
func (o ownership) mergePart(element fieldpath.PathElement, live, wanted any) any {
	owned := o.deployed.Members.Has(element) || o.foreign.Members.Has(element)
	parts := o.below(element)
	if owned && parts.empty() {
		return wanted
	}
	return parts.merge(live, wanted)
}

func (o ownership) mergeFields(live, wanted map[string]any) map[string]any {
	result := maps.Clone(live)
	for name, field := range wanted {
		if field != nil {
			result[name] = o.mergePart(fieldpath.FieldNameElement(name), live[name], field)
		}
	}
	for name, field := range live {
		if wanted[name] != nil {
			continue
		}
		if result[name] = o.remainder(fieldpath.FieldNameElement(name), field); result[name] == nil {
			delete(result, name)
		}
	}
	return result
}

// remainder returns what stays of a field that the manifest lacks, or nil.
func (o ownership) remainder(element fieldpath.PathElement, live any) any {
	parts := o.below(element)
	wasDeployed := o.deployed.Members.Has(element) || !parts.deployed.Empty()
	isForeign := o.foreign.Members.Has(element) || !parts.foreign.Empty()
	switch {
	case !wasDeployed:
		return live
	case !isForeign:
		return nil
	case parts.empty():
		return live
	}
	switch live := live.(type) {
	case map[string]any:
		return parts.mergeFields(live, nil)
	case []any:
		return parts.mergeItems(live, nil)
	}
	return live
}

// mergeItems merges a list that has keys. Its order is the manifest's, and an item that stays keeps its position.
func (o ownership) mergeItems(live, wanted []any) []any {
	elements := o.elementsOf(live)
	matched := make([]bool, len(live))
	result := slices.Clone(wanted)
	for i, item := range wanted {
		for j, element := range elements {
			if !matched[j] && kube.Selects(element, item) {
				matched[j] = true
				result[i] = o.mergePart(element, live[j], item)
				break
			}
		}
	}
	for j, element := range elements {
		dropped := o.deployed.Members.Has(element) && !o.foreign.Members.Has(element)
		if !matched[j] && !dropped {
			result = slices.Insert(result, min(j, len(result)), live[j])
		}
	}
	return result
}

// elementsOf returns the path element of each item of a list. Nobody owns an item that admission has added, so the key is
// taken from any item that is owned.
func (o ownership) elementsOf(items []any) []fieldpath.PathElement {
	var key value.FieldList
	for path := range o.deployed.Union(o.foreign).All() {
		if path[0].Key != nil {
			key = *path[0].Key
		}
	}
	elements := make([]fieldpath.PathElement, len(items))
	for i, item := range items {
		fields, isMap := item.(map[string]any)
		if !isMap {
			elements[i] = fieldpath.ValueElement(value.NewValueInterface(item))
			continue
		}
		var own value.FieldList
		for _, part := range key {
			if fields[part.Name] != nil {
				own = append(own, value.Field{Name: part.Name, Value: value.NewValueInterface(fields[part.Name])})
			}
		}
		elements[i] = fieldpath.KeyElement(own...)
	}
	return elements
}
