//go:build servers

package checks_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/prometheus"
)

func TestAgainstARealPrometheus(t *testing.T) {
	t.Parallel()
	server := prometheus.Start(t)
	checker := checkerOf(config.Endpoint{Name: "metrics", Prometheus: server.URL + "/"})
	server.Set(t, `errors{cluster="eu.1"}`, 1)
	server.Set(t, `errors{cluster="eu-1"}`, 7)
	server.Set(t, `errors{cluster="a\"'\\b"}`, 0)
	server.Set(t, "undefined", math.NaN())

	t.Run("a query passes when every series is in range", func(t *testing.T) {
		for _, query := range []string{
			`errors{cluster="${cluster}"}`, `errors{cluster=~"${cluster}"}`, `scalar(min(errors))`,
			`sum by (cluster) (rate(errors[1m])) # steady`, `absent_errors or vector(0)`,
		} {
			assert.Nil(t, conclude(t, checker, atMostOne(query)), query)
		}
	})

	t.Run("quotes in a cluster's name stay in the string", func(t *testing.T) {
		for _, query := range []string{`errors{cluster="${cluster}"}`, `errors{cluster=~'${cluster}'}`, "errors{cluster=~`${cluster}`}"} {
			request := atMostOne(query)
			request.Cluster.Name = `a"'\b`
			assert.Nil(t, conclude(t, checker, request), query)
		}
	})

	t.Run("anything else fails", func(t *testing.T) {
		for query, want := range map[string]string{
			`sum by (cluster) (errors)`: `it must be at most 1, and is 7 for {cluster="eu-1"}`,
			`absent_errors`:             "no data",
			`undefined`:                 "and is NaN",
			`-1 / 0`:                    "and is -Inf",
			`errors[1m]`:                "one number for each series",
			`"text"`:                    "neither numbers nor",
			`sum(errors`:                "refuses the query",
		} {
			require.ErrorContains(t, conclude(t, checker, atMostOne(query)), want, query)
		}
		request := atMostOne(`min(errors)`)
		request.Check.Min = new(0.5)
		assert.ErrorContains(t, conclude(t, checker, request), "it must be at least 0.5 and at most 1, and is 0")
	})

	t.Run("a sample from before the hold counts neither way", func(t *testing.T) {
		server.Set(t, `lag{broker="0"}`, 0)
		server.SetAt(t, `lag{broker="1"}`, 0, time.Now().Add(-time.Second))
		request := atMostOne("sum(lag)")
		assert.Equal(t, "a new sample of sum(lag)", slice(t, checker, &request).State.WaitsFor)
		server.Set(t, `lag{broker="1"}`, 9)
		require.ErrorContains(t, conclude(t, checker, request), "and is 9")

		server.SetAt(t, `lag{broker="1"}`, 9, time.Now())
		request = atMostOne("sum(lag)")
		assert.Nil(t, slice(t, checker, &request).Failure)
		server.Set(t, `lag{broker="1"}`, 0)
		assert.Nil(t, conclude(t, checker, request))
	})

	t.Run("a range over series that have ended does not pass", func(t *testing.T) {
		server.SetAt(t, "ended", 0, time.Now().Add(-10*time.Minute))
		request := atMostOne("max_over_time(ended[1h])")
		assert.Equal(t, "a new sample of max_over_time(ended[1h])", slice(t, checker, &request).State.WaitsFor)
	})

	t.Run("a check with a timeout waits for the value to recover", func(t *testing.T) {
		request := atMostOne("backlog")
		request.Check.For, request.Check.Timeout = plan.Duration(300*time.Millisecond), plan.Duration(time.Hour)
		assert.Equal(t, "backlog to have data", slice(t, checker, &request).State.WaitsFor)
		server.Set(t, "backlog", 5)
		assert.Equal(t, "backlog to be at most 1", slice(t, checker, &request).State.WaitsFor)
		server.Set(t, "backlog", 0)
		assert.Equal(t, "backlog to stay at most 1 for 300ms", slice(t, checker, &request).State.WaitsFor)
		assert.Nil(t, conclude(t, checker, request))
	})

	t.Run("a server that has gone away never passes", func(t *testing.T) {
		server.Kill()
		request := atMostOne("vector(0)")
		request.Check.Timeout = plan.Duration(200 * time.Millisecond)
		want := &rollout.Failure{Object: "vector(0)", Cause: "it did not pass within 200ms: endpoint metrics can't be reached: connection refused", TimedOut: true}
		assert.Equal(t, want, conclude(t, checker, request))
	})
}
