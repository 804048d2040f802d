package service_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/histories"
)

func TestNoPlantedTokenReachesAHistoryALogOrAMetric(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s, 1)
	const inFile, inQuery, inSlackURL = "planted-bearer-1", "planted-query-2", "planted-slack-3"
	var received sync.Map
	var mended atomic.Bool
	// Like many real servers, this one repeats the request in its errors. It hangs up on notifications.
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := r.Header.Get("Authorization") + " " + r.URL.String()
		received.Store(request, true)
		switch {
		case mended.Load():
		case strings.Contains(request, inSlackURL):
			panic(http.ErrAbortHandler)
		default:
			http.Error(w, "refused: "+request, http.StatusForbidden)
		}
	}))
	t.Cleanup(endpoint.Close)
	s.Settings(fmt.Sprintf("endpoints:\n  - {name: smoke, webhook: %q, tokenFile: %q}\n  - {name: chat, slack: {urlFile: %q}}",
		endpoint.URL+"/smoke?key="+inQuery, s.File("token", inFile), s.File("slack", endpoint.URL+"/"+inSlackURL)))
	worker := monitoredWorker(t, s, "--log-level", "debug")

	run := s.Start("run", plan(s, "app:2", "after: [{check: {webhook: smoke}}]\nnotify: [chat]"))
	s.WaitState(s.Name, rollout.Halted)
	worker.await("/metrics", `temporal_activity_execution_failed_total{activity_type="Notify"`)
	mended.Store(true)
	s.Run("resume", s.Name)
	s.WaitState(s.Name, rollout.Completed)

	for _, request := range []string{"Bearer " + inFile + " /smoke?key=" + inQuery, " /" + inSlackURL} {
		_, used := received.Load(request)
		require.True(t, used, "the endpoint never got %q", request)
	}
	for place, text := range map[string]string{
		"the histories": storedHistories(t, s), "the log": worker.Output(), "the metrics": worker.await("/metrics", "stagger_units_replaced_total"),
		"the output of run": run.Output(), "the status": s.Run("status", s.Name, "-o", "json").Output(),
	} {
		require.Contains(t, text, s.Name, "%s should speak of the rollout", place)
		for _, token := range []string{s.Cluster.Token(), inFile, inQuery, inSlackURL} {
			assert.Equal(t, -1, strings.Index(text, token), "the offset of %s in %s", token, place)
		}
	}
}

func storedHistories(t *testing.T, s *harness.Stagger) string {
	runs, err := histories.Collect(t.Context(), s.Temporal.Client, s.Name)
	require.NoError(t, err)
	stored, err := histories.Marshal(runs)
	require.NoError(t, err)
	return string(stored)
}
