package kube

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"stagger.dev/stagger/rollout"
)

const (
	argoCD = "Argo CD"
	flux   = "Flux"
	// fluxReconcile, as a label or an annotation, has Flux leave an object alone.
	fluxReconcile = "kustomize.toolkit.fluxcd.io/reconcile"
)

// GitOps returns "Argo CD" or "Flux" if one of them manages the object, and otherwise "".
func GitOps(object metav1.Object) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	switch {
	case strings.EqualFold(annotations[fluxReconcile], "disabled"), strings.EqualFold(labels[fluxReconcile], "disabled"):
		return ""
	case annotations["argocd.argoproj.io/tracking-id"] != "", labels["argocd.argoproj.io/instance"] != "":
		return argoCD
	case labels["kustomize.toolkit.fluxcd.io/name"] != "", labels["helm.toolkit.fluxcd.io/name"] != "":
		return flux
	}
	for _, entry := range object.GetManagedFields() {
		if tool := toolOf(entry.Manager); tool != "" {
			return tool
		}
	}
	return ""
}

// toolOf names the GitOps tool that a field manager belongs to, or gives "".
func toolOf(manager string) string {
	switch manager {
	case "argocd-controller", "argocd-application-controller":
		return argoCD
	case "kustomize-controller", "helm-controller":
		return flux
	}
	return ""
}

// IsGitOps reports whether an entry of managedFields is Argo CD's or Flux's.
func IsGitOps(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && toolOf(entry.Manager) != ""
}

// GitOpsConflict compares a live object with the result of a dry run of a write to it. If the write changes or removes
// fields that Argo CD or Flux manages, it returns the tool and those fields. Both objects need their managedFields.
func GitOpsConflict(live, dryRun metav1.Object) (tool string, fields []string) {
	tool = GitOps(live)
	if tool == "" {
		return "", nil
	}
	isTool := IsGitOps
	if OwnedBy(live, isTool).Empty() {
		// The tool writes under a name that we don't know, so any manager may be it. No repository holds a restart.
		isTool = func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Subresource == "" && entry.Manager != FieldManager && entry.Manager != "kubectl-rollout"
		}
	}
	// A manager loses a field exactly when somebody else changes or removes it.
	contested := OwnedBy(live, isTool).Difference(OwnedBy(dryRun, isTool))
	if inGit := clientApplied(live, isTool); inGit != nil {
		contested = departures(live, dryRun, inGit)
	}
	for path := range contested.Leaves().All() {
		fields = append(fields, strings.TrimPrefix(path.String(), "."))
	}
	if len(fields) == 0 {
		return "", nil
	}
	slices.Sort(fields)
	return tool, fields
}

// clientApplied returns the object as a tool last applied it client-side, or nil if the tool doesn't apply so. Such a tool
// owns defaults that it never set, and doesn't get a field back from somebody who has set the value that Git has since.
func clientApplied(live metav1.Object, isTool func(metav1.ManagedFieldsEntry) bool) (applied map[string]any) {
	wroteIt := false
	for _, entry := range live.GetManagedFields() {
		if isTool(entry) && entry.Operation == metav1.ManagedFieldsOperationApply {
			return nil
		}
		if isTool(entry) && Owns(entry, "metadata", "annotations", corev1.LastAppliedConfigAnnotation) {
			wroteIt = true
		}
	}
	if !wroteIt || json.Unmarshal([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return nil
	}
	return applied
}

// departures returns the fields that Git has, and that a write changes to something else.
func departures(live, dryRun metav1.Object, inGit map[string]any) *fieldpath.Set {
	// Both were JSON a moment ago.
	before, _ := rollout.Unpack[map[string]any](rollout.Pack(live))
	after, _ := rollout.Unpack[map[string]any](rollout.Pack(dryRun))
	departed := fieldpath.NewSet()
	for path := range OwnedBy(live, Anybody).Union(OwnedBy(dryRun, Anybody)).Leaves().All() {
		declared, written := ValueAt(inGit, path), ValueAt(after, path)
		changes := !reflect.DeepEqual(written, ValueAt(before, path))
		if changes && declared != nil && !reflect.DeepEqual(written, declared) {
			departed.Insert(path.Copy())
		}
	}
	return departed
}

// LastEditor names the field manager, other than Stagger, that wrote last among those that own something under a path
// such as "spec", "template". It returns "" if there is none.
func LastEditor(object metav1.Object, path ...string) string {
	var editor string
	var latest time.Time
	for _, entry := range object.GetManagedFields() {
		owned := fieldsOf(entry)
		for _, name := range path {
			owned = owned.WithPrefix(fieldpath.PathElement{FieldName: &name})
		}
		if entry.Manager != FieldManager && !owned.Empty() && entry.Time != nil && !entry.Time.Time.Before(latest) {
			editor, latest = entry.Manager, entry.Time.Time
		}
	}
	return editor
}

// Applier names whoever has a field in the configuration that they apply to an object, or returns "". A manager that has
// only updated the object proves nothing, since it also owns the defaults that the API server filled in.
func Applier(object metav1.Object, path ...string) string {
	for _, entry := range object.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply && entry.Manager != FieldManager && Owns(entry, path...) {
			return "the field manager " + entry.Manager
		}
	}
	var lastApplied unstructured.Unstructured
	if lastApplied.UnmarshalJSON([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation])) != nil {
		return ""
	}
	if value, _, _ := unstructured.NestedFieldNoCopy(lastApplied.Object, path...); value != nil {
		return "its last applied configuration"
	}
	return ""
}
