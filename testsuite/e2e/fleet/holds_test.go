package fleet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/prometheus"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const inEU1 = "steps: [{name: all, extendTo: [eu-1]}]\ntiers:"

// hook is a webhook that keeps what it is sent.
type hook struct {
	URL     string
	failing atomic.Bool

	mu     sync.Mutex
	bodies []string
}

func newHook(t *testing.T) *hook {
	h := &hook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.bodies = append(h.bodies, string(body))
		if h.failing.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	h.URL = server.URL
	return h
}

// await returns the first body that has a text.
func (h *hook) await(t *testing.T, text string) (body string) {
	t.Helper()
	require.NoError(t, sandbox.Until(t.Context(), func(context.Context) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		i := slices.IndexFunc(h.bodies, func(body string) bool { return strings.Contains(body, text) })
		if i < 0 {
			return fmt.Errorf("no request has %s: %q", text, h.bodies)
		}
		body = h.bodies[i]
		return nil
	}))
	return body
}

func TestAWebhookIsAskedForEachClusterAndItsRefusalHalts(t *testing.T) {
	t.Parallel()
	f, smoke := service(t), newHook(t)
	f.Settings(clusters + "endpoints: [{name: smoke, webhook: '" + smoke.URL + "'}]")
	ingesters(f.all()...)
	smoke.failing.Store(true)
	f.launch(`
steps:
  - {name: eu, extendTo: [region=eu], maxParallelClusters: 2, after: [{check: {webhook: smoke}}]}
  - {name: us, extendTo: [us-1]}
tiers:` + ingesterTier)
	require.Contains(t, f.WaitState(f.Name, rollout.Halted).Reason, "webhook smoke")
	require.Empty(t, f.us1.writes())
	smoke.failing.Store(false)
	f.Run("resume", f.Name)
	f.ends(rollout.Completed)
	smoke.await(t, `"step":"eu","cluster":"eu-1"`)
	smoke.await(t, `"step":"eu","cluster":"eu-2"`)
	require.Equal(t, "2×app:2", f.us1.runs(""))
}

func TestADuringCheckHaltsInTheMiddleOfATier(t *testing.T) {
	t.Parallel()
	f, health := service(t), newHook(t)
	f.Settings(clusters + "endpoints: [{name: health, webhook: '" + health.URL + "'}]")
	ingesters(f.eu1)
	f.eu1.Script(f.Namespace, "app:2", sandbox.Script{HoldStart: true})
	f.launch("steps: [{name: all, extendTo: [eu-1], during: [{check: {webhook: health, interval: 100ms}}]}]\ntiers:" + ingesterTier)
	f.eu1.waitForNewPod()
	health.failing.Store(true)
	require.Contains(t, f.WaitState(f.Name, rollout.Halted).Reason, "webhook health")
	f.eu1.ReleaseAll(f.Namespace)
	f.WaitStatus(f.Name, func(s rollout.Status) bool { return s.Clusters[0].Tiers[0].Replaced == 1 })
	f.eu1.ref.Require(t, referee.DisruptedAtMost("name=ingester", 1))

	f.Run("rollback", f.Name)
	f.WaitState(f.Name, rollout.RolledBack)
	require.Equal(t, "2×app:1", f.eu1.runs(""))
}

func TestBetweenUnitsWaitsForAFreshSampleInRangeUpToItsTimeout(t *testing.T) {
	t.Parallel()
	f, metrics := service(t), prometheus.Start(t)
	f.Settings(clusters + "endpoints: [{name: metrics, prometheus: '" + metrics.URL + "'}]")
	ingesters(f.eu1)
	plan := inEU1 + ingesterTier + "    betweenUnits: [{check: {prometheus: metrics, query: under_replicated, max: 0, interval: 100ms, timeout: 1h}}]\n"

	// The last sample is in range, but from before the disruption.
	metrics.SetAt(t, "under_replicated", 0, time.Now().Add(-time.Second))
	f.launch(plan)
	f.waitsFor("a new sample of")
	metrics.Set(t, "under_replicated", 7)
	f.WaitStatus(f.Name, func(s rollout.Status) bool {
		return len(s.Holds) == 1 && !strings.Contains(s.Holds[0].WaitsFor, "a new sample")
	})
	f.eu1.ref.Require(t, referee.DisruptedAtMost("name=ingester", 1))
	metrics.Set(t, "under_replicated", 0)
	f.ends(rollout.Completed)
	f.eu1.ref.Require(t, referee.ReplacedOnce("name=ingester"))

	metrics.Set(t, "under_replicated", 7)
	again := f.Start("run", f.Plan(strings.NewReplacer("1h", "1s", "app:2", "app:3").Replace(plan))).RequireExit(70)
	require.Contains(t, again.Output(), "did not pass within 1s")
	require.Equal(t, "1×app:2 1×app:3", f.eu1.runs(""))
}

// window is a window in Auckland that opens and closes at these distances from now.
func window(t *testing.T, from, to time.Duration) string {
	zone, err := time.LoadLocation("Pacific/Auckland")
	require.NoError(t, err)
	now := time.Now().In(zone)
	return fmt.Sprintf("windows: [{from: '%s', to: '%s', timeZone: %s}]\n", now.Add(from).Format("15:04"), now.Add(to).Format("15:04"), zone)
}

func TestUnitsStartOnlyInsideAWindowButARollbackDoesNotWait(t *testing.T) {
	t.Parallel()
	f := service(t)
	ingesters(f.eu1)
	// Open for 22 hours, this one nearly always runs past midnight.
	f.launch(window(t, -2*time.Hour, 20*time.Hour) + inEU1 + ingesterTier + "    after: [{approval: end}]\n")
	f.awaits("end@eu-1")
	closed := f.Plan(window(t, 3*time.Hour, 5*time.Hour) + inEU1 + strings.Replace(ingesterTier, "app:2", "app:3", 1))
	rolled := f.eu1.writes("statefulsets", "pods")
	f.Run("run", "--detach", "--replace", closed)
	f.WaitStatus(f.Name, func(s rollout.Status) bool {
		return s.State == rollout.Waiting && strings.Contains(s.Reason, "the next window")
	})
	require.Equal(t, rolled, f.eu1.writes("statefulsets", "pods"))

	f.Run("rollback", f.Name)
	f.ends(rollout.RolledBack)
	require.Equal(t, "2×app:1", f.eu1.runs(""))
}

func TestAFreezeHoldsAllButRollbacksAndThoseExcepted(t *testing.T) {
	t.Parallel()
	f := service(t)
	// A freeze is in the namespace of the locks, so this one holds no other test.
	f.Settings(clusters + "lockNamespace: $NAMESPACE")
	ingesters(f.eu1, f.eu2)
	f.Run("freeze", "--cluster", "eu-2", "--reason", "the big sale")
	f.launch("steps: [{name: eu, extendTo: [region=eu], after: [{approval: end}]}]\ntiers:" + ingesterTier)
	f.WaitStatus(f.Name, func(s rollout.Status) bool {
		return s.State == rollout.Waiting && strings.Contains(s.Reason, "the big sale")
	})
	require.Equal(t, "2×app:2", f.eu1.runs(""))
	f.eu2.ref.Require(t, referee.Untouched("name=ingester"))

	f.Run("freeze", "--cluster", "eu-2", "--reason", "the big sale", "--except", f.Name)
	f.awaits("end")
	f.Run("freeze", "--cluster", "region=eu", "--reason", "an incident")
	f.Run("rollback", f.Name)
	f.ends(rollout.RolledBack)
	require.Equal(t, "2×app:1", f.eu2.runs(""))

	again := f.Start("run", f.Plan(inEU1+ingesterTier))
	again.WaitLine("an incident")
	require.Equal(t, "2×app:1", f.eu1.runs(""))
	f.Run("unfreeze", "--cluster", "eu-1")
	again.RequireExit(0)
	require.Equal(t, "2×app:2", f.eu1.runs(""))
}

func TestNotificationsArriveAndADeadEndpointHoldsNothingUp(t *testing.T) {
	t.Parallel()
	f, plain, slack := service(t), newHook(t), newHook(t)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(silent.Close)
	f.Settings(clusters + fmt.Sprintf("endpoints: [{name: dead, webhook: '%s'}, {name: plain, webhook: '%s'}, {name: chat, slack: {urlFile: '%s'}}]",
		silent.URL, plain.URL, f.File("slack-url", slack.URL)))
	ingesters(f.eu1)
	f.launch("notify: [dead, plain, chat]\n" + inEU1 + strings.Replace(ingesterTier, "app:2", "app:crash", 1) + "    before: [{approval: go}]\n")

	var notice rollout.Notice
	require.NoError(t, json.Unmarshal([]byte(plain.await(t, `"event":"Started"`)), &notice))
	require.NotEmpty(t, notice.StartedBy.Host)
	require.Equal(t, "app:crash", notice.Changes[0].Fields[0].To)
	require.Regexp(t, `Started by \S+@.*app:1 → app:crash`, slack.await(t, `"text":"Rollout `+f.Name+" started"))
	require.NoError(t, json.Unmarshal([]byte(plain.await(t, `"event":"ApprovalAwaited"`)), &notice))
	require.Equal(t, []string{"stagger approve " + f.Name + " go"}, notice.Next)
	slack.await(t, `"text":"Rollout `+f.Name+" awaits approval go")
	f.Run("approve", f.Name)
	require.Contains(t, plain.await(t, `"event":"Halted"`), "is crash-looping")
	f.Run("rollback", f.Name)
	require.Contains(t, plain.await(t, `"event":"Ended"`), `"state":"RolledBack"`)
	slack.await(t, "ended as RolledBack")
	require.NoError(t, f.Temporal.Client.GetWorkflow(t.Context(), f.Name, "").Get(t.Context(), nil))
}
