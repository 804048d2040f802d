package checks

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

func TestTheSelectorsOfAQueryAreFoundWithHowFarBackTheyReach(t *testing.T) {
	for query, want := range map[string]string{
		`up`:                 `up`,
		`vector(1e3) > -Inf`: ``,
		`sum by (a, b) (rate(x{c=~"}#"}[5m])) / SUM(y) without (d)`:      `x{c=~"}#"}[5m] y`,
		`a > bool on (b) group_left (c) d:e unless {f!="g"} # h`:         `a d:e {f!="g"}`,
		`a / ignoring (b) group_right c or a`:                            `a c a`,
		`label_replace(a, "b", "c", "d", "e")`:                           `a`,
		`rate(a[1h30m]) + rate(b[90])`:                                   `a[1h30m] b[1m30s]`,
		`max_over_time(rate(a[1m])[1h:5m]) + min_over_time(b[10m:])`:     `a[1h1m] b[10m]`,
		`a + max_over_time(deriv((b / rate(c[1m]))[5m:10s])[10m:]) + d`:  `a b[15m] c[16m] d`,
		`max_over_time(sum(rate(a[1m])) by (b) [5m:])`:                   `a[6m]`,
		`a / a offset 1d + rate(b[5m] offset 1w) + c @ 1000 + d @ end()`: `a d`,
		`a / avg_over_time(rate(b[1m])[1h:] offset 1d)`:                  `a`,
		`rate(a[5m] offset 1m) / rate(a[5m] offset 1d)`:                  `a[6m]`,
		`rate(a[5m] offset -1m)`:                                         `a[5m]`,
		`a offset`:                                                       ``,
		`) a @`:                                                          ``,
	} {
		selectors, _ := selectorsOf(query)
		var got []string
		for _, s := range selectors {
			got = append(got, strings.TrimSuffix(s.series+"["+model.Duration(s.reach()).String()+"]", "[0s]"))
		}
		assert.Equal(t, want, strings.Join(got, " "), query)
	}
}

func TestARangeOfUnknownLengthIsRefused(t *testing.T) {
	for _, query := range []string{`rate(a[5m * 2])`, `rate(a[$__range])`, `a offset (1m + 1m)`} {
		_, err := selectorsOf(query)
		assert.ErrorContains(t, err, "plain duration", query)
	}
}

func TestOnlyTheMatchersOfTheClusterNarrowTheSearchForPods(t *testing.T) {
	selectors, err := selectorsOf(`errors{code=~"5..", k8s=~"eu\\.1", region='eu', track="eu", cluster!="lab"}`)
	require.NoError(t, err)
	cluster := rollout.Cluster{Name: "eu.1", Labels: map[string]string{"region": "eu"}}
	assert.Equal(t, `k8s=~"eu\\.1",region='eu',cluster!="lab",`, selectors[0].inCluster(cluster))
}

func TestEndedSeriesAreCutFromWhereTheyAreRead(t *testing.T) {
	const query = `sum(a{b="c"} offset 1m) / max_over_time(d offset 1m [5m:]) + timestamp(e offset 1m)`
	selectors, err := selectorsOf(query)
	require.NoError(t, err)
	var cutoffs []cutoff
	for _, s := range selectors {
		cutoffs = append(cutoffs, cutoff{s, time.UnixMilli(1500)})
	}
	assert.Equal(t, `sum((a{b="c"} offset 1m and timestamp(a{b="c"} offset 1m) > 1.500)) / `+
		`max_over_time((d offset 1m and timestamp(d offset 1m) > 1.500) [5m:]) + timestamp(e offset 1m)`, withoutEnded(query, cutoffs))
}
