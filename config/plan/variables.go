package plan

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"stagger.dev/stagger/config/strict"
)

// variable matches ${...}, and an opening that is never closed. ${1} is left alone: it belongs to PromQL's label_replace.
var variable = regexp.MustCompile(`\$\{(?:[^}\d][^}]*)?(?:\}|$)`)

// Fill replaces ${cluster} and ${labels.KEY} in a text. Each value goes through place, with the offset of its variable.
func Fill(text, cluster string, labels map[string]string, place func(value string, offset int) (string, error)) (string, error) {
	var out strings.Builder
	done := 0
	for _, span := range variable.FindAllStringIndex(text, -1) {
		value, err := lookUp(text[span[0]:span[1]], cluster, labels)
		if err != nil {
			return "", err
		}
		if value, err = place(value, span[0]); err != nil {
			return "", fmt.Errorf("%s of cluster %s: %w", text[span[0]:span[1]], cluster, err)
		}
		out.WriteString(text[done:span[0]] + value)
		done = span[1]
	}
	return out.String() + text[done:], nil
}

func lookUp(reference, cluster string, labels map[string]string) (string, error) {
	key, err := labelOf(reference)
	if err != nil || key == "" {
		return cluster, err
	}
	value, ok := labels[key]
	if !ok {
		return "", fmt.Errorf("cluster %s has no label %q for %s; add it to the cluster in the settings", cluster, key, reference)
	}
	return value, nil
}

// labelOf gives the key in ${labels.KEY}, or "" for ${cluster}.
func labelOf(reference string) (string, error) {
	if reference == "${cluster}" {
		return "", nil
	}
	rest, isLabel := strings.CutPrefix(reference, "${labels.")
	key, closed := strings.CutSuffix(rest, "}")
	if !isLabel || !closed || len(validation.IsQualifiedName(key)) > 0 {
		return "", fmt.Errorf("%s is not a known variable; use ${cluster} or ${labels.KEY}", strict.Quote(reference))
	}
	return key, nil
}

func checkVariables(at strict.Field, text string) {
	for _, reference := range variable.FindAllString(text, -1) {
		if _, err := labelOf(reference); err != nil {
			at.Refuse("%v", err)
		}
	}
}

// withStandIns fills each variable with a value that is valid in any name, so that the rest can be judged.
func withStandIns(text string) string { return variable.ReplaceAllLiteralString(text, "1") }

func (t Tier) checkVariables(at strict.Field) {
	t.rewritten(at, func(at strict.Field, text string) string {
		checkVariables(at, text)
		return text
	})
}

// Expand returns a copy of the tier for one cluster, with ${cluster} and ${labels.KEY} filled into the text of its
// workloads, nodePools or vitess. Patches, manifests and holds stay as they are.
func (t Tier) Expand(cluster string, labels map[string]string) (Tier, error) {
	var failure error
	expanded := t.rewritten(strict.Field{}, func(_ strict.Field, text string) string {
		filled, err := Fill(text, cluster, labels, placeInName)
		failure = cmp.Or(failure, err)
		return filled
	})
	if failure != nil {
		return Tier{}, fmt.Errorf("tier %s: %w", t.Name, failure)
	}
	return expanded, nil
}

// placeInName keeps a value from changing what a selector means, or from emptying a field into its default.
func placeInName(value string, _ int) (string, error) {
	if value == "" || strings.ContainsAny(value, ",=!()<> \t\r\n") {
		return "", fmt.Errorf("%s can't stand in a name or a selector; change it in the settings", strict.Quote(value))
	}
	return value, nil
}

type rewriter func(at strict.Field, text string) string

func (t Tier) rewritten(at strict.Field, rewrite rewriter) Tier {
	for _, field := range specFields() {
		rewrite.value(at.Key(field.Key), reflect.ValueOf(&t).Elem().FieldByIndex(field.Index))
	}
	return t
}

// value rewrites all text under v. It copies whatever v shares with others before it changes it.
func (r rewriter) value(at strict.Field, v reflect.Value) {
	if v.IsZero() || v.Type() == reflect.TypeFor[Document]() || v.Type() == reflect.TypeFor[[]Manifest]() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(r(at, v.String()))
	case reflect.Pointer:
		v.Set(r.copied(at, v.Elem()).Addr())
	case reflect.Struct:
		for _, member := range strict.Members(v.Type(), "json") {
			r.value(at.Key(member.Key), v.FieldByIndex(member.Index))
		}
	case reflect.Slice:
		items := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range v.Len() {
			items.Index(i).Set(r.copied(at.Index(i), v.Index(i)))
		}
		v.Set(items)
	case reflect.Map:
		entries, keys := reflect.MakeMap(v.Type()), v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			at := at.Key(key.String())
			entries.SetMapIndex(r.copied(at, key), r.copied(at, v.MapIndex(key)))
		}
		v.Set(entries)
	default:
	}
}

func (r rewriter) copied(at strict.Field, v reflect.Value) reflect.Value {
	duplicate := reflect.New(v.Type()).Elem()
	duplicate.Set(v)
	r.value(at, duplicate)
	return duplicate
}
