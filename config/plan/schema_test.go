package plan_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	generator "github.com/invopop/jsonschema"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
)

var update = flag.Bool("update", false, "write the JSON Schema")

func TestTheSchemaIsCurrent(t *testing.T) {
	generated := generateSchema(t)
	for _, path := range []string{"schema.json", "../../docs/plan.schema.json"} {
		if *update {
			require.NoError(t, os.WriteFile(path, generated, 0o644))
		}
		committed, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(generated, committed), "%s is out of date: run go test ./config/plan -update", path)
	}
}

func TestTheSchemaDescribesEveryField(t *testing.T) {
	type object struct {
		Properties map[string]struct{ Description string }
	}
	var schema struct {
		object
		Types map[string]object `json:"$defs"`
	}
	require.NoError(t, json.Unmarshal(plan.Schema(), &schema))
	require.NotEmpty(t, schema.Types)
	schema.Types["Plan"] = schema.object
	for name, described := range schema.Types {
		for key, field := range described.Properties {
			assert.NotEmpty(t, field.Description, "%s of %s needs a comment", key, name)
		}
	}
}

func generateSchema(t *testing.T) []byte {
	reflector := generator.Reflector{Anonymous: true, ExpandedStruct: true, Mapper: schemaOfValue}
	require.NoError(t, reflector.AddGoComments(reflect.TypeFor[plan.Plan]().PkgPath(), ".", generator.WithFullComment()))
	reflector.LookupComment = func(owner reflect.Type, name string) string { return describe(reflector.CommentMap, owner, name) }
	schema := reflector.Reflect(plan.Plan{})
	schema.Title = "Stagger plan"
	schema.Properties.Value("apiVersion").Const = plan.APIVersion
	schema.Definitions["Tier"].Description += " Exactly one of " + kindsInWords() + " is set."
	text, err := json.MarshalIndent(schema, "", "  ")
	require.NoError(t, err)
	return append(text, '\n')
}

// kindsInWords lists the tier kinds, so that the description of a tier can't miss one.
func kindsInWords() string {
	var names []string
	for _, field := range structFields[plan.Tier]() {
		names = append(names, field.Name)
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}

// describe gives a field its own comment or else its type's, and opens it with the name that plans use.
func describe(comments map[string]string, owner reflect.Type, name string) string {
	comment := func(key string) string { return strings.Join(strings.Fields(comments[owner.PkgPath()+"."+key]), " ") }
	if name == "" {
		return comment(owner.Name())
	}
	field, _ := owner.FieldByName(name)
	if rest, ok := strings.CutPrefix(comment(owner.Name()+"."+name), name+" "); ok {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		return "`" + key + "` " + rest
	}
	held := field.Type
	for held.Name() == "" {
		held = held.Elem()
	}
	if own := comment(owner.Name() + "." + name); own != "" {
		return own
	}
	return comment(held.Name())
}

func schemaOfValue(t reflect.Type) *generator.Schema {
	anyOf := func(schemas ...*generator.Schema) *generator.Schema { return &generator.Schema{AnyOf: schemas} }
	switch value := reflect.Zero(t).Interface().(type) {
	case plan.Duration:
		return &generator.Schema{Type: "string", Pattern: `^([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+$`}
	case plan.Amount:
		return anyOf(&generator.Schema{Type: "integer", Minimum: "0"}, &generator.Schema{Type: "string", Pattern: `^[0-9]+%?$`})
	case plan.Document:
		return anyOf(&generator.Schema{Type: "object"}, &generator.Schema{Type: "array"})
	case plan.Manifest:
		return anyOf(&generator.Schema{Type: "object"}, &generator.Schema{Type: "string"})
	case strict.Enum:
		schema := &generator.Schema{Type: "string"}
		for _, spelling := range value.Values() {
			schema.Enum = append(schema.Enum, spelling)
		}
		return schema
	}
	return nil
}

func schemaVerdict(t *testing.T, text string) error {
	t.Helper()
	schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(plan.Schema()))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("plan.schema.json", schema))
	compiled, err := compiler.Compile("plan.schema.json")
	require.NoError(t, err)
	document, err := strict.Parse([]byte(text))
	require.NoError(t, err)
	asJSON, ok := document.JSON()
	require.True(t, ok)
	instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
	require.NoError(t, err)
	return compiled.Validate(instance)
}

func TestTheSchemaAcceptsAPlanThatUsesEveryKind(t *testing.T) {
	require.NoError(t, schemaVerdict(t, fullPlan(t)))
	encoded, err := mustDecode(t, fullPlan(t)).Encode()
	require.NoError(t, err)
	require.NoError(t, schemaVerdict(t, string(encoded)))
}

func TestTheSchemaAndDecodeRefuseTheSameMistakes(t *testing.T) {
	for _, edit := range [][2]string{
		{"stagger/v1", "stagger/v2"},
		{"name: shop-v42", "title: shop-v42"},
		{"onFailure: Halt", "onFailure: Stop"},
		{"soak: 10m", "soak: 10"},
		{"maxUnavailable: 2", "maxUnavailable: half"},
		{"maxParallelShards: 8", "maxParallelShards: many"},
		{"notify: [team-chat]", "notify: team-chat"},
		{"[Mon,", "[Mo,"},
		{"port: 8080, ", ""},
	} {
		text := edited(t, edit[0], edit[1])
		require.Error(t, schemaVerdict(t, text), edit[1])
		assert.NotEmpty(t, problemsOf(t, text), edit[1])
	}
}
