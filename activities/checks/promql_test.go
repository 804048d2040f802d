package checks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

func TestValuesAreEscapedForWhereTheyStand(t *testing.T) {
	cluster := rollout.Cluster{Name: `a.b"'\$`, Labels: map[string]string{"app": "web", "limit": "0.5"}}
	for query, want := range map[string]string{
		`x{c="${cluster}"}`:       `x{c="a.b\"'\\$"}`,
		`x{c='${cluster}'}`:       `x{c='a.b"\'\\$'}`,
		"x{c=`${cluster}`}":       "x{c=`a.b\"'\\$`}",
		`x{c =~ "${cluster}-.*"}`: `x{c =~ "a\\.b\"'\\\\\\$-.*"}`,
		`${labels.app}_errors - ${labels.limit} # ${cluster}`:               `web_errors - 0.5 # `,
		`label_replace(x{a="",b=""}, "c", "${1}", "d", "(.*)")`:             `label_replace(x{a="",b=""}, "c", "${1}", "d", "(.*)")`,
		`label_replace(f(x, 1), "c", "${cluster}", "d", "${labels.limit}")`: `label_replace(f(x, 1), "c", "a.b\"'\\$$", "d", "0\\.5")`,
	} {
		got, err := fillQuery(query, cluster)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestAValueThatCannotBeEscapedIsRefused(t *testing.T) {
	for query, want := range map[string]string{
		`errors_${cluster}`:     "outside quotes",
		"x{c=`${cluster}`}":     "backtick",
		`x{c="\${cluster}"}`:    "backslash",
		`x{c="${labels.zone}"}`: `has no label "zone"`,
	} {
		_, err := fillQuery(query, rollout.Cluster{Name: "eu-`1"})
		assert.ErrorContains(t, err, want, query)
	}
}
