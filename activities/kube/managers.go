package kube

import (
	"bytes"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	argoCD = "Argo CD"
	flux   = "Flux"
)

// GitOps returns "Argo CD" or "Flux" if one of them manages the object, and otherwise "".
func GitOps(object metav1.Object) string {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	switch {
	case annotations["kustomize.toolkit.fluxcd.io/reconcile"] == "disabled":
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

// GitOpsConflict compares a live object with the result of a dry run of a write to it. If the write changes or removes
// fields that Argo CD or Flux manages, it returns the tool and those fields. Both objects need their managedFields.
func GitOpsConflict(live, dryRun metav1.Object) (tool string, fields []string) {
	tool = GitOps(live)
	if tool == "" {
		return "", nil
	}
	isTool := func(manager string) bool { return toolOf(manager) != "" }
	if ownedBy(live, isTool).Empty() {
		// The tool writes under a name that we don't know, so any manager may be it. No repository holds a restart.
		isTool = func(manager string) bool { return manager != FieldManager && manager != "kubectl-rollout" }
	}
	// A manager loses a field exactly when somebody else changes or removes it.
	for path := range ownedBy(live, isTool).Difference(ownedBy(dryRun, isTool)).Leaves().All() {
		fields = append(fields, strings.TrimPrefix(path.String(), "."))
	}
	if len(fields) == 0 {
		return "", nil
	}
	slices.Sort(fields)
	return tool, fields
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

// ownedBy returns the fields of an object that some managers own.
func ownedBy(object metav1.Object, matches func(manager string) bool) *fieldpath.Set {
	owned := fieldpath.NewSet()
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "" && matches(entry.Manager) {
			owned = owned.Union(fieldsOf(entry))
		}
	}
	return owned
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	owned := fieldpath.NewSet()
	if entry.FieldsV1 == nil || owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
		return fieldpath.NewSet()
	}
	return owned
}
