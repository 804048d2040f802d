package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

func TestAClaimFitsOnlyWithinItsOwnLimit(t *testing.T) {
	claim := func(of string, count, limit int) rollout.Claim {
		return rollout.Claim{Of: of, Count: count, Limit: limit}
	}
	for behaviour, test := range map[string]struct {
		taken, asked []rollout.Claim
		full         string
	}{
		"no claim always fits":                  {taken: []rollout.Claim{claim("db", 9, 1)}},
		"the last share fits":                   {taken: []rollout.Claim{claim("db", 1, 2)}, asked: []rollout.Claim{claim("db", 1, 2)}},
		"a larger share than is left does not":  {[]rollout.Claim{claim("db", 1, 2)}, []rollout.Claim{claim("db", 2, 2)}, "db"},
		"a limit that has been lowered applies": {[]rollout.Claim{claim("db", 1, 3)}, []rollout.Claim{claim("db", 1, 1)}, "db"},
		"what did not fit is counted too":       {[]rollout.Claim{claim("db", 2, 1)}, []rollout.Claim{claim("db", 1, 2)}, "db"},
		"budgets are separate":                  {taken: []rollout.Claim{claim("db", 1, 1)}, asked: []rollout.Claim{claim("web", 1, 1)}},
		"the first full budget is named":        {nil, []rollout.Claim{claim("db", 1, 1), claim("web", 1, 0), claim("api", 1, 0)}, "web"},
	} {
		claimed := rollout.Claimed{}
		claimed.Take(test.taken)
		assert.Equal(t, test.full, claimed.Full(test.asked), behaviour)
	}
}

func TestTakingOnlyWhatFitsNeverPassesALimit(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		limits := rapid.MapOfN(rapid.StringMatching("[a-d]"), rapid.IntRange(0, 5), 1, 4).Draw(t, "limits")
		claimed := rollout.Claimed{}
		for _, count := range rapid.SliceOf(rapid.IntRange(1, 3)).Draw(t, "counts") {
			var claims []rollout.Claim
			for _, budget := range rapid.SliceOfDistinct(rapid.StringMatching("[a-d]"), rapid.ID).Draw(t, "budgets") {
				claims = append(claims, rollout.Claim{Of: budget, Count: count, Limit: limits[budget]})
			}
			if claimed.Full(claims) == "" {
				claimed.Take(claims)
			}
		}
		for budget, taken := range claimed {
			require.LessOrEqual(t, taken, limits[budget])
		}
	})
}
