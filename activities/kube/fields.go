package kube

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// This file reads managedFields, and finds what their paths lead to in an object's decoded JSON.

// OwnedBy returns the fields of an object that some entries of its managedFields own.
func OwnedBy(object metav1.Object, matches func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	owned := fieldpath.NewSet()
	for _, entry := range object.GetManagedFields() {
		if matches(entry) {
			owned = owned.Union(fieldsOf(entry))
		}
	}
	return owned
}

// Anybody matches every entry, for OwnedBy.
func Anybody(metav1.ManagedFieldsEntry) bool { return true }

// Owns reports whether an entry owns the field at a path of plain names.
func Owns(entry metav1.ManagedFieldsEntry, names ...string) bool {
	return fieldsOf(entry).Has(pathOf(names...))
}

func pathOf(names ...string) (path fieldpath.Path) {
	for _, name := range names {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	return path
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	owned := fieldpath.NewSet()
	if entry.FieldsV1 == nil || owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
		return fieldpath.NewSet()
	}
	return owned
}

// Selects reports whether an element of a path stands for an item of a list. The item may lack a part of its key, as a
// manifest leaves out a port's protocol.
func Selects(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, isMap := item.(map[string]any)
	if element.Key == nil || !isMap {
		return false
	}
	compared := false
	for _, key := range *element.Key {
		if fields[key.Name] == nil {
			continue
		}
		if !value.Equals(key.Value, value.NewValueInterface(fields[key.Name])) {
			return false
		}
		compared = true
	}
	return compared
}

// ValueAt returns what a path leads to, or nil.
func ValueAt(at any, path fieldpath.Path) any {
	for _, element := range path {
		if element.FieldName != nil {
			fields, _ := at.(map[string]any)
			at = fields[*element.FieldName]
			continue
		}
		items, _ := at.([]any)
		found := slices.IndexFunc(items, func(item any) bool { return Selects(element, item) })
		if found < 0 {
			return nil
		}
		at = items[found]
	}
	return at
}
