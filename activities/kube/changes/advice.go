package changes

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// maxFieldsNamed keeps a warning to a line or two.
const maxFieldsNamed = 3

// Advise warns of what may surprise in the edit that was tried: that Helm will undo it, and what a manifest takes from
// other tools or leaves to them.
func (t Trial) Advise(edit Edit, preview *rollout.Preview) {
	if t.Before == nil {
		return
	}
	if release := kube.HelmRelease(t.Before); release != "" && t.changesWhatIsDeclared() && kube.GitOps(t.Before) == "" {
		preview.Warn("this changes the Helm release %s, whose next `helm upgrade` will undo that; make the change in its values or its chart too", release)
	}
	var manifest unstructured.Unstructured
	if edit.Replace || manifest.UnmarshalJSON(edit.Manifest) != nil {
		return
	}
	if dropped := t.dropped(); len(dropped) > 0 {
		preview.Warn("%s loses what an earlier deploy set and its manifest lacks: %s", t.Target, rollout.Enumerate(dropped, maxFieldsNamed))
	}
	if foreign := t.foreign(&manifest); len(foreign) > 0 {
		preview.Warn("%s keeps what its manifest lacks and no deploy has set: %s", t.Target, rollout.Enumerate(foreign, maxFieldsNamed))
	}
	if _, strategy := keptStrategy(t.Before, &manifest); strategy != "" {
		preview.Warn("%s stays under %s, since its manifest names no strategy", t.Target, strategy)
	}
}

// changesWhatIsDeclared reports whether the edit is more than a restart or a switch of strategy, which charts seldom declare.
func (t Trial) changesWhatIsDeclared() bool {
	before, after := t.Before.DeepCopy(), t.After.DeepCopy()
	for _, field := range []string{"strategy", "updateStrategy"} {
		from, _, _ := unstructured.NestedString(before.Object, "spec", field, "type")
		to, _, _ := unstructured.NestedString(after.Object, "spec", field, "type")
		if from != to {
			unstructured.RemoveNestedField(before.Object, "spec", field)
			unstructured.RemoveNestedField(after.Object, "spec", field)
		}
	}
	for _, object := range []*unstructured.Unstructured{before, after} {
		_ = unstructured.SetNestedField(object.Object, "", "spec", "template", "metadata", "annotations", kube.RestartAnnotation)
	}
	return Trial{Before: before, After: after}.Differs()
}

// dropped names the fields of other tools that the edit removes.
func (t Trial) dropped() []string {
	theirs := kube.OwnedBy(t.Before, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != kube.FieldManager })
	return outermost(theirs, func(path fieldpath.Path) bool {
		return kube.ValueAt(t.Before.Object, path) != nil && kube.ValueAt(t.After.Object, path) == nil
	})
}

// foreign names what stays in a pod template or a ConfigMap although the manifest lacks it, such as a variable that was set
// by hand. Elsewhere, controllers fill in fields as a matter of course.
func (t Trial) foreign(manifest *unstructured.Unstructured) []string {
	theirs := kube.OwnedBy(t.After, func(entry metav1.ManagedFieldsEntry) bool { return !deploys(entry) })
	return outermost(theirs.Leaves(), func(path fieldpath.Path) bool {
		name := path.String()
		isRead := strings.HasPrefix(name, ".spec.template.spec.") || strings.HasPrefix(name, ".data.")
		return isRead && !strings.HasSuffix(name, "].name") && kube.ValueAt(manifest.Object, path) == nil
	})
}

// outermost names the paths of a set that count, without those that lie within another.
func outermost(set *fieldpath.Set, counts func(fieldpath.Path) bool) (names []string) {
	var found []fieldpath.Path
	for path := range set.All() {
		isWithin := func(outer fieldpath.Path) bool { return len(outer) < len(path) && outer.Equals(path[:len(outer)]) }
		if !slices.ContainsFunc(found, isWithin) && counts(path) {
			found = append(found, path.Copy())
			names = append(names, strings.TrimPrefix(path.String(), "."))
		}
	}
	return names
}
