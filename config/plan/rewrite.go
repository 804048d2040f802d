package plan

import (
	"cmp"
	"reflect"
	"slices"

	"stagger.dev/stagger/config/strict"
)

// A rewriter returns what is to stand in place of one text of a tier.
type rewriter func(at strict.Field, text string) string

// rewritten returns a copy of the tier in which every text of its kind has gone through rewrite. It follows the types, so
// it reaches a new kind or field by itself.
func (t Tier) rewritten(at strict.Field, rewrite rewriter) Tier {
	fields := reflect.ValueOf(&t).Elem()
	for _, spec := range specFields {
		rewrite.inPlace(at.Key(spec.Key), fields.FieldByIndex(spec.Index))
	}
	return t
}

// inPlace rewrites all text under a value, apart from patches and manifests. It copies whatever the value shares with
// others before it changes it.
func (r rewriter) inPlace(at strict.Field, value reflect.Value) {
	isKubernetesText := value.Type() == reflect.TypeFor[Document]() || value.Type() == reflect.TypeFor[[]Manifest]()
	if value.IsZero() || isKubernetesText {
		return
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(r(at, value.String()))
	case reflect.Pointer:
		value.Set(r.copyOf(at, value.Elem()).Addr())
	case reflect.Struct:
		for _, member := range strict.Members(value.Type(), "json") {
			r.inPlace(at.Key(member.Key), value.FieldByIndex(member.Index))
		}
	case reflect.Slice:
		items := reflect.MakeSlice(value.Type(), value.Len(), value.Len())
		for i := range value.Len() {
			items.Index(i).Set(r.copyOf(at.Index(i), value.Index(i)))
		}
		value.Set(items)
	case reflect.Map:
		value.Set(r.copyOfMap(at, value))
	default:
	}
}

// copyOf returns a rewritten copy of a value.
func (r rewriter) copyOf(at strict.Field, value reflect.Value) reflect.Value {
	duplicate := reflect.New(value.Type()).Elem()
	duplicate.Set(value)
	r.inPlace(at, duplicate)
	return duplicate
}

// copyOfMap rewrites keys as well as values. It goes by the order of the keys, so that the outcome is always the same.
func (r rewriter) copyOfMap(at strict.Field, entries reflect.Value) reflect.Value {
	keys := entries.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	duplicate := reflect.MakeMap(entries.Type())
	for _, key := range keys {
		at := at.Key(key.String())
		duplicate.SetMapIndex(r.copyOf(at, key), r.copyOf(at, entries.MapIndex(key)))
	}
	return duplicate
}
