package strict_test

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/strict"
)

func TestAValueIsReadByTheTypeOfItsField(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		want sample
	}{
		"text that looks like a number stays as written": {"name: 1.10", sample{Name: "1.10"}},
		"so does text that looks like a boolean":         {"name: no", sample{Name: "no"}},
		"a number may be quoted":                         {`count: " 7 "`, sample{Count: 7}},
		"a leading zero is not octal":                    {"count: 010", sample{Count: 10}},
		"a whole number may end in .0":                   {"count: 3.0", sample{Count: 3}},
		"a fraction may have an exponent":                {"ratio: 1e-2", sample{Ratio: 0.01}},
		"a boolean has several spellings":                {"enabled: YES", sample{Enabled: true}},
		"an enum is stored as it is listed":              {"colour: gREEN", sample{Colour: "Green"}},
		"a type may read its own text":                   {"address: 192.0.2.1", sample{Address: netip.MustParseAddr("192.0.2.1")}},
		"a type may read its own JSON":                   {"raw: {b: [1, x], a: null}", sample{Raw: json.RawMessage(`{"a":null,"b":[1,"x"]}`)}},
		"the keys of a map keep case and dots":           {"labels: {a.io/Role: x}", sample{Labels: map[string]string{"a.io/Role": "x"}}},
		"an empty list or map is the same as none":       {"{ports: [], labels: {}}", sample{}},
		"null leaves a pointer nil":                      {"main:", sample{}},
		"an embedded struct's fields count":              {"owner: ana", sample{owned: owned{Owner: "ana"}}},
		"an object's own key beats a merged one": {
			"{main: &a {number: 1, note: x}, ports: [{<<: *a, number: 2}]}", sample{Main: &port{1, "x"}, Ports: []port{{2, "x"}}},
		},
		"of two merged objects the first wins": {"main: {<<: [{number: 1}, {number: 2, note: x}]}", sample{Main: &port{1, "x"}}},
	} {
		t.Run(name, func(t *testing.T) {
			got, root := decode(t, test.text)
			require.Empty(t, root.Problems())
			assert.Equal(t, test.want, got)
		})
	}
}

func TestWhatIsAbsentOrNullKeepsItsDefault(t *testing.T) {
	got := sample{Name: "default", Count: 3, Enabled: true}
	strict.Decode(parse(t, "{name: null, enabled: false}"), &got, strict.Options{Tag: "key"})
	assert.Equal(t, sample{Name: "default", Count: 3}, got)
}

func TestOneMistakeMakesOneProblem(t *testing.T) {
	for text, want := range map[string]string{
		"count: 1.5":                 `count: "1.5" is not a whole number`,
		"count: 128":                 `count: "128" is too large`,
		"ratio: NaN":                 `ratio: "NaN" is not a number`,
		"ratio: inf":                 `ratio: "inf" is not a number`,
		"enabled: 1":                 `enabled: "1" is neither true nor false`,
		"colour: gren":               `colour: "gren" is not a known value; did you mean "Green"?`,
		"address: here":              `address: "here" ParseAddr`,
		"name: [a]":                  "name: must be a single value, not a list",
		"main: 80":                   "main: must be an object, not a single value",
		"ports: {number: 1}":         "ports: must be a list, not an object; put it in [...] or after a dash",
		"ports: [null]":              "ports[0]: has no value",
		"ports: [{note: a}]":         "ports[0].number: is required",
		"main: {numbre: 1}":          `main.numbre: unknown field; did you mean "number"?`,
		"main: {number: 1, size: 2}": "main.size: unknown field; use one of number, note",
		"Untagged: a":                "Untagged: unknown field",
		`"-": a`:                     "-: unknown field",
		"{name: a, name: b}":         "name: duplicate key; it is also on line 1",
		"labels: {a/b: x, a/b: z}":   `labels["a/b"]: duplicate key`,
		"name: !secret a":            "name: YAML tags are not supported",
		"raw: {a: .nan}":             "raw.a: is not a value that JSON can hold",
	} {
		t.Run(text, func(t *testing.T) {
			_, root := decode(t, text)
			require.Len(t, root.Problems(), 1)
			assert.Contains(t, root.Problems()[0].String(), "line 1: "+want)
		})
	}
}

func TestAFieldIsRequiredOnlyIfTheOptionsSaySo(t *testing.T) {
	root := parse(t, "main: {note: a}")
	strict.Decode(root, new(sample), strict.Options{Tag: "key"})
	assert.Empty(t, root.Problems())
}

func TestADiscreetProblemRepeatsNoValueAndNoOddKey(t *testing.T) {
	root := parse(t, `{count: hunter2, "https://ana:hunter2@example.com": 1}`)
	strict.Decode(root, new(sample), strict.Options{Tag: "key", Discreet: true})
	problems := root.Problems()
	require.Len(t, problems, 2)
	assert.Equal(t, "line 1: count: the value is not a whole number", problems[0].String())
	assert.NotContains(t, problems.Error(), "hunter2")
}

func TestAnUntypedValueIsReadAsKubectlReadsIt(t *testing.T) {
	for text, want := range map[string]string{
		"on": "true", "N": "false", `"on"`: `"on"`, "0644": "420", "-0.0": "0", "2024-01-02": `"2024-01-02"`,
		"9007199254740993": "9007199254740993", `"<&>"`: `"<&>"`,
	} {
		got, ok := parse(t, "a: "+text).Key("a").JSON()
		require.True(t, ok, text)
		assert.Equal(t, want, string(got), text)
	}
}

func TestAHintNamesOnlyAnOptionThatIsClose(t *testing.T) {
	options := []string{"Mon", "progressTimeout", "to", "name", "names"}
	for word, want := range map[string]string{
		"MON": "Mon", "Monday": "Mon", "progress": "progressTimeout", "prgresTimout": "progressTimeout", "namse": "name", "namess": "names",
		"xy": "", "weather": "", strings.Repeat("x", 10_000): "",
	} {
		got, near := strict.Nearest(word, options)
		assert.Equal(t, want, got, word)
		assert.Equal(t, want != "", near, word)
	}
}
