package fleet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/prometheus"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// canaryTier gives the traffic as long as gateway.TrafficLag.
const canaryTier = `
  - name: web
    workloads: {namespace: $NAMESPACE, names: [deployment/web], images: {app: "app:2"}, strategy: Canary, httpRoute: web, trafficDelay: 400ms}
`

// unroutedTier takes less than half the moves of canaryTier. It is for tests that are not about the traffic.
const unroutedTier = `
  - name: web
    workloads: {namespace: $NAMESPACE, names: [deployment/web], images: {app: "app:2"}, strategy: Canary}
`

const apiTier = `
  - name: api
    workloads: {namespace: $NAMESPACE, names: [deployment/api], images: {app: "app:2"}}
`

const release = `
steps:
  - name: canary
    extendTo: [eu-1]
    capacity: {incumbent: 100, contender: 10}
    traffic: {incumbent: 90, contender: 10}
  - name: half
    before: [{approval: half}]
    capacity: {incumbent: 50, contender: 50}
    traffic: {incumbent: 50, contender: 50}
  - name: europe
    before: [{approval: europe}]
    extendTo: ["region=eu"]
  - name: world
    before: [{approval: world}]
    extendTo: [us-1]
tiers:` + canaryTier + apiTier

func TestACanaryThenARegionThenTheWorldCompletesThroughKillNine(t *testing.T) {
	t.Parallel()
	f := embedded(t)
	for _, m := range f.all() {
		m.deploy(site(sandbox.Deployment("api", 1))...)
	}
	run := f.Start("run", f.Plan(release))
	killAndRunAgain := func() {
		run.Kill()
		run = f.Start("run", "plan.yaml")
	}

	run.WaitLine("Waiting for approval half")
	require.Equal(t, "90: 4×app:1 | 10: 1×app:2", f.eu1.serves())
	f.eu1.ref.Require(t, referee.DisruptedAtMost("name=web", 0), referee.Untouched("name=api"))
	require.Empty(t, f.eu2.writes())

	// The kill comes between the shift of the traffic and the shrinking of the incumbent.
	f.eu1.gateway.Pause(f.Namespace)
	f.Run("approve", f.Name, "half")
	f.waitsFor("httproute/web to be accepted")
	killAndRunAgain()
	require.Equal(t, "50: 4×app:1 | 50: 2×app:2", f.eu1.serves())
	f.eu1.gateway.Resume(f.Namespace)
	run.WaitLine("Waiting for approval europe")
	require.Equal(t, "50: 2×app:1 | 50: 2×app:2", f.eu1.serves())
	f.eu1.ref.Require(t, referee.Untouched("name=api"))
	require.Empty(t, f.eu2.writes())

	// This one comes wherever the promotion happens to be.
	f.Run("approve", f.Name, "europe")
	run.WaitLine("incumbent 0, contender 100")
	killAndRunAgain()
	run.WaitLine("Waiting for approval world")
	for _, m := range []*member{f.eu1, f.eu2} {
		require.Equal(t, "1: 4×app:2", m.serves())
		require.Equal(t, "1×app:2", m.runs("name=api"))
	}
	require.Empty(t, f.us1.writes())

	europeDone := time.Now()
	f.Run("approve", f.Name, "world")
	run.RequireExit(0)
	require.Equal(t, []string{"us-1/web", "us-1/api"}, f.deploymentsWritten(europeDone))
	for _, m := range f.all() {
		m.requireWhole("app:2")
		require.Equal(t, "1×app:2", m.runs("name=api"))
	}
}

func TestGoingBackKeepsCapacityAndVoidsLaterApprovals(t *testing.T) {
	t.Parallel()
	f := service(t)
	for _, m := range f.all() {
		m.deploy(site(sandbox.Deployment("api", 1))...)
	}
	f.launch(`
steps:
  - {name: half, extendTo: [eu-1], capacity: {incumbent: 50, contender: 50}, traffic: {incumbent: 50, contender: 50}}
  - {name: europe, before: [{approval: europe}], extendTo: ["region=eu"]}
  - {name: world, before: [{approval: world}], extendTo: [us-1]}
tiers:` + canaryTier + apiTier)
	f.awaits("europe")
	f.Run("approve", f.Name, "europe")
	f.awaits("world")

	turned := time.Now()
	f.Run("rollback", f.Name, "--to-step", "half")
	f.WaitStatus(f.Name, func(s rollout.Status) bool { return s.Reason == "paused after going back to step half" })
	require.Equal(t, []string{"eu-2/api", "eu-2/web", "eu-1/api", "eu-1/web"}, f.deploymentsWritten(turned))
	require.Equal(t, "50: 2×app:1 | 50: 2×app:2", f.eu1.serves())
	require.Equal(t, "1: 4×app:1", f.eu2.serves())
	require.Equal(t, "1×app:1", f.eu1.runs("name=api"))

	f.Run("resume", f.Name)
	f.awaits("europe")
	f.Run("rollback", f.Name)
	f.ends(rollout.RolledBack)
	for _, m := range f.all() {
		m.requireWhole("app:1")
	}
	require.Empty(t, f.us1.writes())
}

func TestAMetricThatTurnsBadRollsTheReleaseBack(t *testing.T) {
	t.Parallel()
	f := service(t)
	metrics := prometheus.Start(t)
	// With its locks in the test's namespace too, every write of this rollout is one that writes returns.
	f.Settings(clusters + "lockNamespace: $NAMESPACE\nendpoints: [{name: metrics, prometheus: '" + metrics.URL + "'}]")
	for _, m := range f.all() {
		m.deploy(site()...)
	}
	metrics.Set(t, `error_ratio{cluster="eu-2"}`, 0.9)
	metrics.Set(t, `error_ratio{cluster="eu-1"}`, 0.001)
	f.launch(`
onFailure: Rollback
steps:
  - name: canary
    extendTo: [eu-1]
    capacity: {incumbent: 100, contender: 25}
    traffic: {incumbent: 75, contender: 25}
    after: [{check: {prometheus: metrics, query: 'error_ratio{cluster="${cluster}"}', max: 0.01, for: 500ms, interval: 100ms}}]
  - name: most
    capacity: {incumbent: 25, contender: 75}
    traffic: {incumbent: 25, contender: 75}
    after: [{check: {prometheus: metrics, query: 'error_ratio{cluster="${cluster}"}', max: 0.01, for: 1h, interval: 100ms}}]
  - {name: world, extendTo: [eu-2, us-1]}
tiers:` + canaryTier)
	f.waitsFor("for 1h")
	require.Equal(t, "25: 1×app:1 | 75: 3×app:2", f.eu1.serves())

	metrics.Set(t, `error_ratio{cluster="eu-1"}`, 0.2)
	status := f.ends(rollout.RolledBack)
	require.Equal(t, "eu-1", status.Failures[0].Cluster)
	require.Contains(t, status.Failures[0].Cause, "0.2")
	f.eu1.requireWhole("app:1")
	require.NotEmpty(t, f.eu1.writes())
	require.Empty(t, f.eu2.writes())
	require.Empty(t, f.us1.writes())
}

// It stops a shared API server, so it does not run beside the others.
func TestAClusterThatGoesAwayHaltsByNameAndIsResumedOrSkipped(t *testing.T) {
	resumed, skipping := service(t), service(t)
	both := []*fleet{resumed, skipping}
	for _, f := range both {
		f.eu2.deploy(site()...)
		f.us1.deploy(site()...)
		f.us1.Script(f.Namespace, "app:2", sandbox.Script{HoldStart: true})
	}
	for _, f := range both {
		f.launch(`
steps: [{name: all, extendTo: [us-1, eu-2]}]
tiers:` + unroutedTier + "    progressTimeout: 3s\n")
	}
	for _, f := range both {
		f.resumeUntil(func(s rollout.Status) bool { return strings.Contains(fmt.Sprint(s.Clusters), "to be available") })
	}
	resumed.us1.StopAPIServer()
	for _, f := range both {
		status := f.resumeUntil(func(s rollout.Status) bool {
			return s.State == rollout.Halted && strings.Contains(s.Reason, "an outage in us-1")
		})
		require.Contains(t, status.Reason, "cluster us-1")
		require.Contains(t, status.Next, "stagger resume "+f.Name+" --skip-cluster us-1")
		require.Empty(t, f.eu2.writes())
	}

	closed := func(s rollout.Status) bool { return s.State.Closed() }
	skipping.Run("resume", skipping.Name, "--skip-cluster", "us-1")
	status := skipping.resumeUntil(closed)
	require.Equal(t, rollout.Completed, status.State)
	require.Contains(t, status.Skipped[0], "cluster us-1")
	require.NotEmpty(t, status.Left)
	skipping.eu2.requireWhole("app:2")

	require.NoError(t, resumed.us1.StartAPIServer(t.Context()))
	resumed.us1.ReleaseAll(resumed.Namespace)
	require.Equal(t, rollout.Completed, resumed.resumeUntil(closed).State)
	resumed.us1.requireWhole("app:2")
	resumed.eu2.requireWhole("app:2")
}

// resumeUntil waits for a status, and resumes the rollout whenever it times out before that, as a short timeout may on a
// busy machine.
func (f *fleet) resumeUntil(wanted func(rollout.Status) bool) rollout.Status {
	f.t.Helper()
	return f.WaitStatus(f.Name, func(status rollout.Status) bool {
		if wanted(status) {
			return true
		}
		require.False(f.t, status.State.Closed(), status.Reason)
		if status.State == rollout.Halted {
			require.True(f.t, status.Failures[0].TimedOut, status.Reason)
			f.Run("resume", f.Name)
		}
		return false
	})
}
