//go:build servers

package checks_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/checks"
	"stagger.dev/stagger/activities/checks/rolled"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/prometheus"
)

// A change is the replacement of db-1, one of two pods of a StatefulSet in a namespace of the test's own.
type change struct {
	t         *testing.T
	namespace string
	checker   *checks.Checker
	rollout.Rolled
}

// beginChange is called once Prometheus has seen the time before the rollout.
func beginChange(t *testing.T, server *prometheus.Server, namespace string) *change {
	c := &change{t: t, namespace: namespace, Rolled: rollout.Rolled{Began: time.Now(), Owner: rollout.Owner{Name: "shop"}}}
	settings := config.Settings{Endpoints: []config.Endpoint{{Name: "metrics", Prometheus: server.URL}}}
	c.checker = checks.New(settings, func(context.Context, rollout.Owner, rollout.Cluster) ([]rolled.Workload, error) {
		return []rolled.Workload{{Name: "statefulset/db", Namespace: namespace, PodNames: rolled.PodNames("statefulset", "db"), Pods: []rolled.Pod{
			{Name: "db-0", Created: c.Began.Add(-time.Hour)}, {Name: "db-1", Created: c.Ended, Updated: true},
		}}}, nil
	})
	return c
}

// hold ends the change, and returns the request of a check that follows it. NS in the query stands for the namespace's matcher.
func (c *change) hold(query string) *rollout.CheckRequest {
	c.Ended = time.Now()
	request := atMostOne(strings.ReplaceAll(query, "NS", fmt.Sprintf("namespace=%q", c.namespace)))
	// Under load a scrape may time out, which ends its series for a moment.
	request.Change, request.Check.Timeout = c.Rolled, plan.Duration(2*time.Minute)
	return &request
}

// waitsFor samples until the check waits for something, and requires that it comes to no verdict before.
func (c *change) waitsFor(request *rollout.CheckRequest, text string) {
	c.t.Helper()
	for !strings.Contains(request.State.WaitsFor, text) {
		checked := slice(c.t, c.checker, request)
		require.False(c.t, checked.Passed, "it passed without waiting for %s", text)
		require.Nil(c.t, checked.Failure)
	}
}

// failure lets the timeout run out, and returns why the check fails.
func (c *change) failure(request rollout.CheckRequest) error {
	request.State.Waited, request.State.Early = time.Duration(request.Check.Timeout), false
	failure := conclude(c.t, c.checker, request)
	require.NotNil(c.t, failure)
	return failure
}

func pod(namespace, name string) prometheus.Pod {
	return prometheus.Pod{Namespace: namespace, Name: name, Series: map[string]float64{"lag": 0}}
}

func TestARangeMustLieAfterTheChange(t *testing.T) {
	t.Parallel()
	server := prometheus.Start(t)
	for i, query := range []string{
		`max_over_time(latency{NS}[2s])`,
		`max_over_time(max_over_time(latency{NS}[1s])[1s:250ms])`,
		`max_over_time(latency{NS}[1s] offset 1s)`,
	} {
		t.Run("the old version's samples don't fail "+query, func(t *testing.T) {
			t.Parallel()
			c := beginChange(t, server, fmt.Sprint("range", i))
			series := fmt.Sprintf("latency{namespace=%q}", c.namespace)
			server.Set(t, series, 9)
			server.Set(t, series, 0)
			// Under load, so short a range may have no sample.
			request := c.hold(query + " or on () vector(0)")
			request.Check.Timeout = 0
			require.Nil(t, conclude(t, c.checker, *request))
			assert.Greater(t, time.Since(c.Ended), 2*time.Second)
		})
	}

	t.Run("the old version's samples don't pass a bad one", func(t *testing.T) {
		t.Parallel()
		c := beginChange(t, server, "worse")
		server.Set(t, `latency{namespace="worse"}`, 0)
		server.Set(t, `latency{namespace="worse"}`, 9)
		request := c.hold(`min(min_over_time(latency{NS}[2s])) or vector(9)`)
		request.Check.Timeout = 0
		assert.ErrorContains(t, conclude(t, c.checker, *request), "and is 9")
	})

	t.Run("a long range is waited for, unless it has passed or is taken as written", func(t *testing.T) {
		t.Parallel()
		c := beginChange(t, server, "long")
		server.Set(t, `latency{namespace="long"}`, 0)
		request := c.hold(`max_over_time(latency{NS}[1h])`)
		request.Check.Timeout = 1
		c.waitsFor(request, "1h to pass since the change")

		request = c.hold(`max_over_time(latency{NS}[1h] @ end())`)
		require.Nil(t, conclude(t, c.checker, *request))
		request = c.hold(`max_over_time(latency{NS}[1h])`)
		request.Change = rollout.Rolled{}
		require.Nil(t, conclude(t, c.checker, *request), "before the first change")
		require.ErrorContains(t, conclude(t, c.checker, *c.hold(`rate(latency[1h]`)), "refuses the query")
	})
}

func TestAChangedPodThatIsNotScrapedIsNoPass(t *testing.T) {
	t.Parallel()
	server := prometheus.Start(t)
	var pods []prometheus.Pod
	for _, namespace := range []string{"down", "dropped", "quiet", "unrelated", "later"} {
		pods = append(pods, pod(namespace, "db-0"), pod(namespace, "db-1"), pod(namespace, "web-0"))
	}
	server.Scrape(t, pods...)
	down := func(namespace, name string) prometheus.Pod {
		return prometheus.Pod{Namespace: namespace, Name: name, Down: true}
	}
	const unscraped = "Prometheus to scrape the changed pods of statefulset/db"

	for namespace, lose := range map[string]func(*testing.T){
		"down":    func(t *testing.T) { server.Scrape(t, down("down", "db-1")) },
		"dropped": func(t *testing.T) { server.Drop(t, pod("dropped", "db-1")) },
	} {
		t.Run("when it is "+namespace, func(t *testing.T) {
			t.Parallel()
			c := beginChange(t, server, namespace)
			lose(t)
			var request *rollout.CheckRequest
			for _, query := range []string{`max(lag{NS})`, `sum(rate(lag{NS}[1s]))`, `sum(errors{job="pods",NS}) or vector(0)`} {
				request = c.hold(query)
				c.waitsFor(request, unscraped)
				require.ErrorContains(t, c.failure(*request), "Prometheus does not scrape db-1", query)
			}
			server.Scrape(t, pod(namespace, "db-1"))
			assert.Nil(t, conclude(t, c.checker, *request))
		})
	}

	t.Run("when it goes down after a good sample", func(t *testing.T) {
		t.Parallel()
		c := beginChange(t, server, "later")
		request := c.hold(`max(lag{NS})`)
		request.Check.For, request.Check.Timeout = plan.Duration(time.Hour), plan.Duration(2*time.Hour)
		c.waitsFor(request, "to stay at most 1")
		server.Scrape(t, down("later", "db-1"))
		c.waitsFor(request, unscraped)
	})

	t.Run("but one that is up need not have the series", func(t *testing.T) {
		t.Parallel()
		c := beginChange(t, server, "quiet")
		server.Scrape(t, prometheus.Pod{Namespace: "quiet", Name: "db-1"})
		assert.Nil(t, conclude(t, c.checker, *c.hold(`max(lag{NS})`)))
	})

	t.Run("but pods that the change or the query leaves alone may be down", func(t *testing.T) {
		t.Parallel()
		c := beginChange(t, server, "unrelated")
		server.Scrape(t, down("unrelated", "web-0"), down("unrelated", "db-0"))
		require.Nil(t, conclude(t, c.checker, *c.hold(`max(lag{NS})`)))
		server.Scrape(t, pod("unrelated", "web-0"), down("unrelated", "db-1"))
		assert.Nil(t, conclude(t, c.checker, *c.hold(`max(lag{NS,pod="web-0"})`)))
	})
}

// The exporter stands for a kubelet here: its series are about pods, and bring their own timestamps.
func TestTheSeriesOfAReplacedContainerNeitherStallNorCount(t *testing.T) {
	t.Parallel()
	server := prometheus.Start(t)
	memory := func(pod, id string) string { return fmt.Sprintf(`memory{namespace="shop",pod=%q,id=%q}`, pod, id) }
	server.Set(t, memory("db-0", "a"), 0.5)
	server.SetAt(t, memory("db-1", "b"), 9, time.Now().Add(-time.Second))
	c := beginChange(t, server, "shop")
	request := c.hold(`sum(memory{NS})`)
	c.waitsFor(request, "Prometheus to scrape the changed pods")

	server.Set(t, memory("db-1", "c"), 0.5)
	require.Nil(t, conclude(t, c.checker, *request))
	require.Nil(t, conclude(t, c.checker, *c.hold(`max_over_time(sum(memory{NS})[1s:250ms])`)))
	require.Nil(t, conclude(t, c.checker, *c.hold(`sum(memory{NS,id!="c"})`)), "the new pod shows in the job's other series")

	server.SetAt(t, memory("cron-x", "d"), 9, time.Now().Add(-time.Minute))
	assert.Nil(t, conclude(t, c.checker, *c.hold(`sum(memory{NS})`)), "a pod that ended apart from the rollout")
}
