package strict

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Options adjust Decode.
type Options struct {
	// Tag is the struct tag that names fields.
	Tag string
	// Require refuses an object that lacks a field whose tag has neither omitempty nor omitzero.
	Require bool
	// Discreet keeps the document's values out of problems, since they may be credentials.
	Discreet bool
}

// Decode stores a document in what target points to, and records what doesn't fit in the document's Problems. Fields
// that are absent or null keep their value.
//
// It is driven by types: structs, slices, maps with text keys, pointers, text, numbers and booleans; an Enum; an
// encoding.TextUnmarshaler, which gets a single value; and a json.Unmarshaler, which gets any value as JSON.
func Decode(document Field, target any, options Options) {
	document.report.discreet = options.Discreet
	if document.node.kind != null {
		options.value(document, reflect.ValueOf(target).Elem())
	}
}

// value decodes one field. A type that can read itself does so, and any other is read by its kind.
func (o Options) value(f Field, into reflect.Value) {
	switch {
	case f.node.flaw != "":
		f.reject("%s", f.node.flaw)
		return
	case f.node.kind == null:
		f.reject("has no value")
		return
	case into.Kind() == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		o.value(f, into.Elem())
		return
	}
	switch target := into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		o.scalar(f, into)
	case json.Unmarshaler:
		if text, ok := f.JSON(); ok {
			if err := target.UnmarshalJSON(text); err != nil {
				f.reject("%v", err)
			}
		}
	default:
		o.byKind(f, into)
	}
}

func (o Options) byKind(f Field, into reflect.Value) {
	switch into.Kind() {
	case reflect.Struct:
		o.structure(f, into)
	case reflect.Slice:
		o.slice(f, into)
	case reflect.Map:
		o.mapping(f, into)
	default:
		o.scalar(f, into)
	}
}

func (o Options) scalar(f Field, into reflect.Value) {
	if !f.requireKind(scalar) {
		return
	}
	text := f.node.source.Value
	if err := SetText(into, text); err != nil {
		subject := Quote(text)
		if o.Discreet {
			subject = "the value"
		}
		f.reject("%s %v", subject, err)
	}
}

func (o Options) slice(f Field, into reflect.Value) {
	if !f.requireKind(list) || len(f.node.children) == 0 {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(f.node.children), len(f.node.children)))
	for i := range f.node.children {
		o.value(f.Index(i), into.Index(i))
	}
}

func (o Options) mapping(f Field, into reflect.Value) {
	if !f.requireKind(object) || len(f.node.children) == 0 {
		return
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, entry := range f.entries() {
		value := reflect.New(into.Type().Elem()).Elem()
		o.value(entry, value)
		into.SetMapIndex(reflect.ValueOf(entry.key).Convert(into.Type().Key()), value)
	}
}

// structure decodes an object into a struct, and refuses unknown and missing fields.
func (o Options) structure(f Field, into reflect.Value) {
	if !f.requireKind(object) {
		return
	}
	members := Members(into.Type(), o.Tag)
	keys := make([]string, len(members))
	for i, member := range members {
		keys[i] = member.Key
	}
	for _, entry := range f.entries() {
		i := slices.Index(keys, entry.key)
		if i < 0 {
			i = slices.Index(keys, f.refuseUnknown(entry, keys))
		}
		if i >= 0 && entry.node.kind != null {
			o.value(entry, into.FieldByIndex(members[i].Index))
		}
	}
	for _, member := range members {
		field := f.Key(member.Key)
		if o.Require && !member.Optional && !field.Written() {
			field.record("is required")
			// A broken node keeps the caller's rules from refusing the missing field a second time.
			f.node.byKey[member.Key] = &node{line: field.line, broken: true}
		}
	}
}

// refuseUnknown refuses an unknown field. If it looks like a misspelling of a key that is not written, its value is taken
// for that key's, and the key is returned. So one slip makes one problem.
func (f Field) refuseUnknown(entry Field, keys []string) string {
	if f.report.overflow {
		return ""
	}
	entry.record("unknown field; %s", Hint(entry.key, keys))
	key, near := Nearest(entry.key, keys)
	if !near || f.node.byKey[key] != nil {
		return ""
	}
	f.node.byKey[key] = entry.node
	return key
}

// requireKind reports whether the value is of a kind, and rejects it if not.
func (f Field) requireKind(want kind) bool {
	switch {
	case f.node.kind == want:
		return true
	case f.node.kind == scalar && strings.Contains(f.node.source.Value, "\u00A0"):
		f.reject("must be %s; %s", want, retypeSpace)
	case want == list:
		f.reject("must be a list, not %s; put it in [...] or after a dash", f.node.kind)
	default:
		f.reject("must be %s, not %s", want, f.node.kind)
	}
	return false
}

// entries returns an object's fields in order, and refuses the duplicates among them.
func (f Field) entries() []Field {
	entries := make([]Field, 0, len(f.node.children))
	for _, child := range f.node.children {
		entry := f.child(child.key, notInList, child)
		if first := f.node.byKey[child.key]; first != child {
			entry.record("duplicate key; it is also on line %d", first.line)
			continue
		}
		entries = append(entries, entry)
	}
	return entries
}
