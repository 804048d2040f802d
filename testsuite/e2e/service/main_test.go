// Package service_test runs Stagger as a team does: several workers, a Temporal service, and the chart's rights.
package service_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var suite = harness.Suite{Rights: []string{"rbac.workloads=true"}}

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}

const pods = "app=db"

// deploy makes the target of these tests: one StatefulSet over three zones.
func deploy(s *harness.Stagger, replicas int32) *referee.Referee {
	return s.Deploy(sandbox.StatefulSet("db", replicas, sandbox.OnDelete(), sandbox.AcrossZones("a", "b", "c")))
}

// plan rolls it to an image. more continues the tier.
func plan(s *harness.Stagger, image, more string) string {
	return s.Plan("tiers:\n  - name: db\n    workloads: {namespace: $NAMESPACE, selector: app=db, images: {app: '" + image + "'}}\n    " + more)
}

func rolledSafely(s *harness.Stagger) []referee.Rule {
	return []referee.Rule{referee.OneZoneAtATime(pods), referee.AtMostDown(pods, 1), referee.ReplacedOnce(pods), referee.NoLitter(s.Name)}
}

// holdStarts keeps each new pod from starting until the test releases it.
func holdStarts(s *harness.Stagger) {
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{HoldStart: true})
}

// awaitHeld waits until the rollout has replaced this many pods, and returns what lets the last of them start.
func awaitHeld(t *testing.T, s *harness.Stagger, replaced int) (release func()) {
	t.Helper()
	updated, err := s.Cluster.WaitPods(t.Context(), s.Namespace, pods, replaced, sandbox.Runs("app:2"))
	require.NoError(t, err)
	return func() {
		for _, pod := range updated {
			if !sandbox.IsReady(&pod) {
				require.NoError(t, s.Cluster.Release(t.Context(), s.Namespace, pod.Name))
			}
		}
		_, err := s.Cluster.WaitPods(t.Context(), s.Namespace, pods, replaced, sandbox.Runs("app:2"), sandbox.IsReady)
		require.NoError(t, err)
	}
}

// A monitored worker logs JSON, and answers probes on a free port.
type monitored struct {
	*harness.Command
	t       *testing.T
	address string
}

func monitoredWorker(t *testing.T, s *harness.Stagger, args ...string) monitored {
	t.Helper()
	w := monitor(t, s.Start(append([]string{"worker", "--log-format", "json", "--monitor-address", "127.0.0.1:0"}, args...)...))
	w.await("/readyz", "200 ")
	return w
}

func monitor(t *testing.T, worker *harness.Command) monitored {
	t.Helper()
	var record struct{ Address string }
	require.NoError(t, json.Unmarshal([]byte(worker.WaitLine("Listening for probes")), &record))
	return monitored{worker, t, record.Address}
}

// await waits until the answer for a path, which begins with its status, contains a text. It returns that answer.
func (w monitored) await(path, text string) (answer string) {
	w.t.Helper()
	require.NoError(w.t, sandbox.Until(w.t.Context(), func(context.Context) (err error) {
		require.False(w.t, w.Exited(), "the worker has exited")
		if answer, err = get("http://" + w.address + path); err == nil && !strings.Contains(answer, text) {
			return fmt.Errorf("%s lacks %q", path, text)
		}
		return err
	}))
	return answer
}

func get(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + "\n" + string(body), err
}

// mentions reports whether a status, as JSON, contains a text.
func mentions(status rollout.Status, text string) bool {
	document, _ := json.Marshal(status)
	return strings.Contains(string(document), text)
}

// mainJob is the plan for sandbox.SampleJob.
const mainJob = `tiers:
  - {name: ingesters, workloads: {namespace: $NAMESPACE, selector: app=ingester, images: {app: "app:2"}}}
  - {name: api, workloads: {namespace: $NAMESPACE, names: [deployment/api], images: {app: "app:2"}}}`

func mainJobRules(s *harness.Stagger) []referee.Rule {
	const ingesters, api = "app=ingester", "app=api"
	return []referee.Rule{
		referee.OneZoneAtATime(ingesters), referee.InOrder(ingesters, api), referee.ReplacedOnce(ingesters), referee.ReplacedOnce(api),
		referee.NoLitter(s.Name),
	}
}
