package strict_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"stagger.dev/stagger/config/strict"
	"stagger.dev/stagger/testsuite/property"
)

func TestTheEncodingChangesNeitherValuesNorLines(t *testing.T) {
	const text = "a: 1\n\nname: é😀\n"
	wide := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	for name, variant := range map[string]string{
		"a BOM":                 "\uFEFF" + text,
		"CRLF":                  strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":                    strings.ReplaceAll(text, "\n", "\r"),
		"a tab on a blank line": strings.Replace(text, "\n\n", "\n\t\n", 1),
		"UTF-16LE":              wide(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":              wide(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE, unmarked":    wide(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-16BE, unmarked":    wide(unicode.BigEndian, unicode.IgnoreBOM),
		"JSON with escapes":     "{\n\t\"a\": 1,\n\t\"name\": \"\\u00e9\\ud83d\\ude00\"}",
	} {
		t.Run(name, func(t *testing.T) {
			field := parse(t, variant).Key("name")
			value, _ := field.JSON()
			assert.Equal(t, `"é😀"`, string(value))
			assert.Equal(t, 3, field.Line())
		})
	}
}

func TestATextThatCannotBeParsedIsRefusedWithTheLikelyCause(t *testing.T) {
	doubling := "a0: &a0 [x, x]\n"
	for i := 1; i < 30; i++ {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for want, text := range map[string]string{
		"line 3: a second document":                    "a: 1\n---\nb: 2",
		"line 2: not valid JSON":                       "{\"a\": 1,\n\"b\": [}",
		"line 2: not valid YAML: the line is indented": "a:\n\t- b\n",
		"line 1: not valid YAML: remove the Markdown":  "```yaml\na: 1\n```\n",
		"the text has a no-break space":                "a:\u00A01\nb: 2\n",
		"quote a value that holds ${...}":              "a: {b: ${cluster}}",
		"line 1: a key must be text":                   "a: {{ .Values.a }}",
		"line 1: duplicate key <<":                     "{<<: {a: 1}, <<: {b: 1}}",
		"line 1: << merges objects, not a single":      "<<: a",
		"line 2: the text is neither UTF-8":            "a: 1\n# caf\xe9",
		"line 2: the line holds a control character":   "a: 1\n\x1b[0m",
		"the text is UTF-32":                           "\xFF\xFE\x00\x00a\x00\x00\x00",
		"the text is broken UTF-16":                    "\xFF\xFEa\x00:",
		"the text is larger than 1 MiB":                strings.Repeat("#", strict.MaxSize+1),
		"nested more than 100 levels":                  "a: &a [*a]",
		"counting each use of an alias":                doubling,
	} {
		t.Run(want, func(t *testing.T) {
			_, err := strict.Parse([]byte(text))
			var problems strict.Problems
			require.ErrorAs(t, err, &problems)
			assert.Contains(t, problems.Error(), want)
		})
	}
}

func TestEmptyDocumentsAreLeftOutAndEachOtherHasItsOwnProblems(t *testing.T) {
	documents, err := strict.ParseAll([]byte("---\n# nothing\n---\na: 1\n---\n---\nb: 2\n"))
	require.NoError(t, err)
	require.Len(t, documents, 2)
	documents[1].Key("b").Refuse("is wrong")
	assert.Empty(t, documents[0].Problems())
	assert.Equal(t, "line 7: b: is wrong", documents[1].Problems().Error())
	assert.False(t, parse(t, "# nothing").Written())
}

// anyValue draws what JSON can hold. Its texts include those that YAML would take for something else.
func anyValue(depth int) *rapid.Generator[any] {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", "null", "~", "yes", "1.0", "0x1F", "<<", "!a", "*a"}))
	choices := []*rapid.Generator[any]{rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), text.AsAny()}
	if depth > 0 {
		inner := anyValue(depth - 1)
		choices = append(choices, rapid.SliceOfN(inner, 1, 3).AsAny(), rapid.MapOfN(text, inner, 1, 3).AsAny())
	}
	return rapid.OneOf(choices...)
}

func TestAnyJSONIsReadBackAsItWasWritten(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		value := map[string]any{"a": anyValue(3).Draw(t, "value")}
		text, err := json.MarshalIndent(value, "", "\t")
		require.NoError(t, err)
		want, err := strict.Marshal(value)
		require.NoError(t, err)

		root, err := strict.Parse(text)
		require.NoError(t, err)
		got, ok := root.JSON()
		require.True(t, ok, root.Problems().Error())
		require.Equal(t, string(want), string(got))
	})
}
