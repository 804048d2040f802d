package strict_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/strict"
)

func TestAFieldKnowsItsPathAndLineWhetherOrNotItIsWritten(t *testing.T) {
	root := parse(t, "a:\nports:\n  - number: 0\n  - note: ''\n")
	for _, test := range []struct {
		field   strict.Field
		path    string
		line    int
		written bool
	}{
		{root.Key("a"), "a", 1, false},
		{root.Key("ports").Index(0).Key("number"), "ports[0].number", 3, true},
		{root.Key("ports").Index(1).Key("note"), "ports[1].note", 4, true},
		{root.Key("ports").Index(1).Key("x.y").Index(2), `ports[1]["x.y"][2]`, 4, false},
		{root.Key("ports").Index(9), "ports[9]", 2, false},
	} {
		assert.Equal(t, test.path, test.field.Path())
		assert.Equal(t, test.line, test.field.Line(), test.path)
		assert.Equal(t, test.written, test.field.Written(), test.path)
	}
}

func TestARuleKeepsSilentWhereDecodingHasFailed(t *testing.T) {
	for name, test := range map[string]struct {
		text, key string
		silent    bool
	}{
		"at the value itself":        {"main: {number: x}", "number", true},
		"at the object that has it":  {"main: {number: x}", "", true},
		"inside a value":             {"main: 80", "number", true},
		"at a missing field":         {"main: {}", "number", true},
		"but not beside the value":   {"main: {number: x}", "note", false},
		"and not at a misspelt name": {"main: {numbre: 1}", "number", false},
	} {
		t.Run(name, func(t *testing.T) {
			_, root := decode(t, test.text)
			at := root.Key("main")
			if test.key != "" {
				at = at.Key(test.key)
			}
			at.Refuse("breaks a rule")
			assert.Equal(t, test.silent, !strings.Contains(root.Problems().Error(), "breaks a rule"))
		})
	}
}

func TestChoicesExcludeEachOther(t *testing.T) {
	problems := func(rule func(strict.Field, ...strict.Choice), a, b bool) string {
		root := parse(t, "{}")
		rule(root, strict.If("a", a), strict.If("b", b))
		return root.Problems().Error()
	}
	const both = "line 1: b: can't be combined with a; give only one of a, b"
	assert.Equal(t, "line 1: needs one of a, b", problems(strict.Field.ExactlyOne, false, false))
	assert.Empty(t, problems(strict.Field.ExactlyOne, false, true))
	assert.Equal(t, both, problems(strict.Field.ExactlyOne, true, true))
	assert.Empty(t, problems(strict.Field.AtMostOne, false, false))
	assert.Equal(t, both, problems(strict.Field.AtMostOne, true, true))
}

func TestProblemsComeInTheOrderOfTheirLinesAndAFloodIsCutShort(t *testing.T) {
	root := parse(t, "a: 1\nb: 2\n")
	root.Key("b").Refuse("late")
	for range 200 {
		root.Key("a").Refuse("early")
	}
	problems := root.Problems().Strings()
	require.Len(t, problems, 101)
	assert.Equal(t, []string{"line 1: a: early", "line 2: b: late", "there are more problems; fix these first"}, problems[98:])
}

func TestAMessageIsShortAndCannotDriveATerminal(t *testing.T) {
	root := parse(t, "{}")
	root.Refuse("%s", "\x1b[2J\n"+strings.Repeat("é", 1000))
	message := root.Problems()[0].Message
	assert.Regexp(t, `^ \[2J é+…$`, message)
	assert.Less(t, len(message), 510)
}
