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
	if !f.is(scalar) {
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
	if !f.is(list) || len(f.node.children) == 0 {
		return
	}
	into.Set(reflect.MakeSlice(into.Type(), len(f.node.children), len(f.node.children)))
	for i := range f.node.children {
		o.value(f.Index(i), into.Index(i))
	}
}

func (o Options) mapping(f Field, into reflect.Value) {
	if !f.is(object) || len(f.node.children) == 0 {
		return
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, entry := range f.entries() {
		value := reflect.New(into.Type().Elem()).Elem()
		o.value(entry, value)
		into.SetMapIndex(reflect.ValueOf(entry.key).Convert(into.Type().Key()), value)
	}
}

func (o Options) structure(f Field, into reflect.Value) {
	if !f.is(object) {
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
			i = slices.Index(keys, f.misspelt(entry, keys))
		}
		if i >= 0 && entry.node.kind != null {
			o.value(entry, into.FieldByIndex(members[i].Index))
		}
	}
	for _, member := range members {
		if missing := f.Key(member.Key); o.Require && !member.Optional && !missing.Written() {
			missing.record("is required")
			f.node.byKey[member.Key] = &node{line: missing.line, broken: true}
		}
	}
}

// misspelt refuses an unknown field. If a free key is near, the value stands in for that key, which is returned, so
// that one slip makes one problem.
func (f Field) misspelt(entry Field, keys []string) string {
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

// is rejects a value of another kind.
func (f Field) is(want kind) bool {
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
		entry := f.child(child.key, -1, child)
		if first := f.node.byKey[child.key]; first != child {
			entry.record("duplicate key; it is also on line %d", first.line)
			continue
		}
		entries = append(entries, entry)
	}
	return entries
}

// Member is a field of a struct, as documents name it.
type Member struct {
	Key string
	// Index is for reflect.Value.FieldByIndex.
	Index    []int
	Optional bool
}

// Members lists the fields of a struct that have the tag, with those of embedded structs.
func Members(structure reflect.Type, tag string) []Member {
	var members []Member
	for _, field := range reflect.VisibleFields(structure) {
		key, flags, _ := strings.Cut(field.Tag.Get(tag), ",")
		if key != "" && key != "-" {
			members = append(members, Member{Key: key, Index: field.Index, Optional: strings.Contains(flags, "omit")})
		}
	}
	return members
}
