package plan_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
)

func fullPlan(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	return string(text)
}

// edited is the full plan with the first occurrence of a text replaced.
func edited(t *testing.T, old, replacement string) string {
	t.Helper()
	require.Contains(t, fullPlan(t), old)
	return strings.Replace(fullPlan(t), old, replacement, 1)
}

// withTier is a plan whose one tier has these fields beside its name, all on line 4.
func withTier(fields string) string {
	return "apiVersion: stagger/v1\nname: shop\ntiers:\n- {name: web, " + fields + "}\n"
}

func mustDecode(t *testing.T, text string) plan.Plan {
	t.Helper()
	p, err := plan.DecodeWithFiles([]byte(text), nil)
	require.NoError(t, err)
	return p
}

func problemsOf(t *testing.T, text string) plan.Problems {
	t.Helper()
	_, err := plan.DecodeWithFiles([]byte(text), nil)
	var problems plan.Problems
	require.ErrorAs(t, err, &problems)
	return problems
}

// requireProblem expects exactly one problem, whose text holds want.
func requireProblem(t *testing.T, text, want string) {
	t.Helper()
	problems := problemsOf(t, text)
	require.Len(t, problems, 1)
	require.Contains(t, problems[0].String(), want)
}
