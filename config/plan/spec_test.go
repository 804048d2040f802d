package plan_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
)

// The tests in this file walk the types, so they also judge a kind, a provider or a field that is added later.

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key
}

// structFields returns the fields of a struct that are structs or point to one.
func structFields[Owner any]() []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(reflect.TypeFor[Owner]()), func(field reflect.StructField) bool {
		return field.Type.Kind() != reflect.Pointer && field.Type.Kind() != reflect.Struct
	})
}

// A leaf is a field under a tier kind that has no fields of its own.
type leaf struct {
	// keys lead to it from the tier. "0" stands for the first item of a list, and "vtgate" is the key in a map.
	keys []string
	of   reflect.Type
}

// path is the leaf's path as a problem gives it.
func (l leaf) path() string { return strings.ReplaceAll(strings.Join(l.keys, "."), ".0", "[0]") }

func leavesUnder(t *testing.T, of reflect.Type, keys ...string) (leaves []leaf) {
	under := func(of reflect.Type, key string) []leaf {
		return leavesUnder(t, of, append(slices.Clone(keys), key)...)
	}
	switch {
	case reflect.PointerTo(of).Implements(reflect.TypeFor[json.Unmarshaler]()):
	case of.Kind() == reflect.Pointer:
		return leavesUnder(t, of.Elem(), keys...)
	case of.Kind() == reflect.Slice:
		return under(of.Elem(), "0")
	case of.Kind() == reflect.Map:
		return under(of.Elem(), "vtgate")
	case of.Kind() == reflect.Struct:
		for _, field := range reflect.VisibleFields(of) {
			if !field.Anonymous {
				require.NotEmpty(t, keyOf(field), "%s.%s needs a json tag", of.Name(), field.Name)
				leaves = append(leaves, under(field.Type, keyOf(field))...)
			}
		}
		return leaves
	}
	return []leaf{{keys: keys, of: of}}
}

func leavesOfAllKinds(t *testing.T) (leaves []leaf) {
	for _, field := range structFields[plan.Tier]() {
		leaves = append(leaves, leavesUnder(t, field.Type, keyOf(field))...)
	}
	return leaves
}

func textLeaves(t *testing.T) []leaf {
	leaves := slices.DeleteFunc(leavesOfAllKinds(t), func(l leaf) bool { return l.of.Kind() != reflect.String })
	require.NotEmpty(t, leaves)
	return leaves
}

// with returns decoded JSON with a value put in at some keys.
func with(into any, keys []string, value any) any {
	switch {
	case len(keys) == 0:
		return value
	case keys[0] == "0":
		return []any{with(nil, keys[1:], value)}
	}
	object, isObject := into.(map[string]any)
	if !isObject {
		object = map[string]any{}
	}
	object[keys[0]] = with(object[keys[0]], keys[1:], value)
	return object
}

// tierWith is a tier in JSON with a value put in at some keys.
func tierWith(t *testing.T, tier string, keys []string, value any) string {
	var fields any
	require.NoError(t, json.Unmarshal([]byte(tier), &fields))
	text, err := json.Marshal(with(fields, keys, value))
	require.NoError(t, err)
	return string(text)
}

// storedTier reads a tier as a workflow history would, with no validation.
func storedTier(t *testing.T, keys []string, value any) (tier plan.Tier) {
	require.NoError(t, json.Unmarshal([]byte(tierWith(t, "{}", keys, value)), &tier))
	return tier
}

func planOf(tier string) string {
	return `{"apiVersion": "stagger/v1", "name": "shop", "tiers": [` + tier + "]}"
}

func TestEveryStructInATierIsAKind(t *testing.T) {
	for _, field := range structFields[plan.Tier]() {
		kind := plan.Kind(keyOf(field))
		require.Equal(t, reflect.Pointer, field.Type.Kind(), "Tier.%s must be a pointer", field.Name)
		require.Contains(t, plan.Kinds(), kind, "%s must implement Spec", field.Type)
		tier := storedTier(t, []string{string(kind)}, struct{}{})
		assert.Equal(t, kind, tier.Kind(), "Kind must return the JSON name of Tier.%s", field.Name)
		assert.Positive(t, tier.Timeout(), "the Traits of %s need a UnitTimeout", kind)
	}
}

func TestEveryStructInAPoolIsAProvider(t *testing.T) {
	for _, field := range structFields[plan.Pool]() {
		require.Equal(t, reflect.Pointer, field.Type.Kind(), "Pool.%s must be a pointer", field.Name)
		assert.Contains(t, plan.Providers(), keyOf(field), "%s must implement provider", field.Type)
	}
}

// The tests of the schema, of the digest and of a plan's way through a history all rest on the full plan.
func TestTheFullPlanUsesEveryKindAndProvider(t *testing.T) {
	encoded, err := mustDecode(t, fullPlan(t)).Encode()
	require.NoError(t, err)
	for _, field := range slices.Concat(structFields[plan.Tier](), structFields[plan.Pool]()) {
		assert.Contains(t, string(encoded), fmt.Sprintf("%q:{", keyOf(field)), "use %s in testdata/full.yaml", keyOf(field))
	}
}

func TestEveryTextOfAKindIsValidated(t *testing.T) {
	// AWS and the settings allow almost any text in these. The preflight finds out whether it names something.
	free := []string{
		"nodePools.pools[0].aws.autoScalingGroup", "nodePools.pools[0].aws.tags.vtgate", "nodePools.pools[0].clusterAPI.managementCluster",
	}
	// Some fields are judged only beside others. A leaf must be refused in one of these tiers.
	surroundings := []string{
		`{"name": "a"}`,
		`{"name": "a", "vitess": {"vitessCluster": "a"}}`,
		`{"name": "a", "vitess": {"tablets": {"selector": "a=b"}}}`,
	}
	for _, leaf := range textLeaves(t) {
		refused := slices.ContainsFunc(surroundings, func(tier string) bool {
			_, err := plan.Decode([]byte(planOf(tierWith(t, tier, leaf.keys, "(no good"))))
			return strings.Contains(fmt.Sprint(err), "tiers[0]."+leaf.path()+": ")
		})
		assert.Equal(t, !slices.Contains(free, leaf.path()), refused,
			"validate must refuse nonsense in %s, unless any text is valid there and it is listed in `free`", leaf.path())
	}
}

func TestEveryTextOfAKindHasItsVariablesCheckedAndFilledIn(t *testing.T) {
	for _, leaf := range textLeaves(t) {
		expanded, err := storedTier(t, leaf.keys, "a-${cluster}").Expand("eu-1", nil)
		require.NoError(t, err)
		assert.Equal(t, storedTier(t, leaf.keys, "a-eu-1"), expanded, leaf.path())

		if !leaf.of.Implements(reflect.TypeFor[strict.Enum]()) {
			problems := problemsOf(t, planOf(tierWith(t, `{"name": "a"}`, leaf.keys, "${region}")))
			assert.Contains(t, problems.Error(), leaf.path()+`: "${region}" is not a known variable`)
		}
	}
}

func TestAKindsTraitsFollowFromTheFieldsThatKindsShare(t *testing.T) {
	for _, leaf := range leavesOfAllKinds(t) {
		switch {
		case leaf.of == reflect.TypeFor[plan.Document]():
			tier := storedTier(t, leaf.keys, json.RawMessage(`[{"op": "remove", "path": "/a"}]`))
			assert.True(t, tier.Traits().AlwaysPending, "Traits must ask whether %s is unrepeatable", leaf.path())
		case slices.Contains(leaf.keys, "expect"):
			assert.True(t, storedTier(t, leaf.keys, "a").Traits().Expects, "Traits must set Expects for %s", leaf.path())
		}
	}
}

// Manifests that nothing has looked at would carry a Secret into the history.
func TestTheManifestsOfEveryKindAreCheckedAndLeftOutOfALeanTier(t *testing.T) {
	for _, leaf := range leavesOfAllKinds(t) {
		if leaf.of != reflect.TypeFor[plan.Manifest]() {
			continue
		}
		secret := json.RawMessage(object("Secret", "a"))
		problems := problemsOf(t, planOf(tierWith(t, `{"name": "a"}`, leaf.keys, secret)))
		assert.Contains(t, problems.Error(), leaf.path()+": a Secret can't be in a plan", "inlineManifests must cover it")

		tier := storedTier(t, leaf.keys, secret)
		assert.True(t, tier.Traits().HasConfiguration, "Traits must set HasConfiguration for %s", leaf.path())
		lean, err := json.Marshal(tier.Lean())
		require.NoError(t, err)
		assert.NotContains(t, string(lean), "Secret", "Lean must drop %s", leaf.path())
	}
}
