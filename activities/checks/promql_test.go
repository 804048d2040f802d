package checks

import (
	"strings"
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

func TestTheSelectorsOfAQueryAreFound(t *testing.T) {
	for query, want := range map[string]string{
		`up`:                 `up`,
		`vector(1e3) > -Inf`: ``,
		`sum by (a, b) (rate(x{c=~"}#"}[5m])) / SUM(y) without (d)`:      `x{c=~"}#"}[5m] y`,
		`a > bool on (b) group_left (c) d:e unless {f!="g"} # h`:         `a d:e {f!="g"}`,
		`a / ignoring (b) group_right c or a`:                            `a c`,
		`max_over_time(rate(a[1m])[1h:5m]) + min_over_time(b[10m:])`:     `a[1m] b[10m]`,
		`a / a offset 1d + rate(b[5m] offset 1w) + c @ 1000 + d @ end()`: `a d`,
		`label_replace(a, "b", "c", "d", "e")`:                           `a`,
	} {
		var got []string
		for _, s := range selectorsOf(query) {
			got = append(got, strings.TrimSuffix(strings.ReplaceAll(s.series, " ", "")+"["+s.window+"]", "[]"))
		}
		assert.Equal(t, want, strings.Join(got, " "), query)
	}
}
