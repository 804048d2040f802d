package fleet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const ingesterTier = `
  - name: ingesters
    workloads: {namespace: $NAMESPACE, names: [statefulset/ingester], images: {app: "app:2"}}
`

// ingesters gives each member two pods that Stagger replaces one by one.
func ingesters(members ...*member) {
	for _, m := range members {
		m.deploy(sandbox.StatefulSet("ingester", 2, sandbox.OnDelete(), sandbox.InZone("a")))
	}
}

func (m *member) waitForNewPod() string {
	m.t.Helper()
	pods, err := m.WaitPods(m.t.Context(), m.namespace, "", 1, sandbox.Runs("app:2"))
	require.NoError(m.t, err)
	return pods[0].Name
}

func TestClustersRollInParallelUpToTheLimitAndAFailureStopsThemAll(t *testing.T) {
	t.Parallel()
	f := service(t)
	ingesters(f.all()...)
	for _, m := range f.all() {
		m.Script(f.Namespace, "app:2", sandbox.Script{HoldStart: true})
	}
	f.launch("steps: [{name: all, extendTo: ['region in (eu, us)'], maxParallelClusters: 2}]\ntiers:" + ingesterTier)
	doomed := f.eu1.waitForNewPod()
	f.eu2.waitForNewPod()
	require.Empty(t, f.us1.writes())

	require.NoError(t, f.eu1.SetOutcome(t.Context(), f.Namespace, doomed, sandbox.CrashLoop))
	f.eu1.ReleaseAll(f.Namespace)
	require.Equal(t, "eu-1", f.WaitState(f.Name, rollout.Halted).Failures[0].Cluster)
	f.eu2.ReleaseAll(f.Namespace)
	f.WaitStatus(f.Name, func(s rollout.Status) bool { return s.Clusters[1].Tiers[0].Replaced == 1 })
	f.Run("abort", f.Name)
	f.eu2.ref.Require(t, referee.DisruptedAtMost("name=ingester", 1))
	require.Empty(t, f.us1.writes())
}

func TestOnePlanServesClustersThatDiffer(t *testing.T) {
	t.Parallel()
	f := service(t)
	for _, m := range f.all() {
		m.deploy(sandbox.Deployment("api-"+m.Name, 1), sandbox.Deployment("consent", 1))
	}
	plan := `
steps:
  - {name: first, extendTo: [eu-2]}
  - {name: rest, extendTo: ["region=eu", us-1], maxParallelClusters: 3}
tiers:
  - name: api
    workloads: {namespace: $NAMESPACE, names: ["deployment/api-${cluster}"], images: {app: "app:${labels.region}"}}
  - name: consent
    clusters: ["region=eu"]
    workloads: {namespace: $NAMESPACE, names: [deployment/consent], images: {app: "app:2"}}
`
	table := strings.Join(strings.Fields(f.Run("plan", f.Plan(plan)).Stdout()), " ")
	require.Contains(t, table, "CLUSTERS first rest eu-2 rolled rolled eu-1, us-1 untouched rolled")
	for _, m := range f.all() {
		require.Empty(t, m.writes())
	}
	f.launch(plan)
	f.ends(rollout.Completed)
	require.Equal(t, []string{"eu-2/api-eu-2", "eu-2/consent"}, f.deploymentsWritten(time.Time{})[:2])
	require.Equal(t, "1×app:2 1×app:eu", f.eu1.runs(""))
	require.Equal(t, "1×app:2 1×app:eu", f.eu2.runs(""))
	require.Equal(t, "1×app:1 1×app:us", f.us1.runs(""))
}

func TestAFleetThatIsNotAsThePlanSaysIsRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	f := service(t)
	f.Settings(clusters + "  - {name: frankfurt, context: eu-1}\n")
	ingesters(f.eu1)
	f.Worker()
	for second, refusal := range map[string]string{
		"ap-1":        `"ap-1" matches no cluster`,
		"region=mars": `"region=mars" matches no cluster`,
		"frankfurt":   "it is the same cluster as",
		"us-1":        "cluster us-1, tier ingesters",
	} {
		plan := f.Plan("steps: [{name: first, extendTo: [eu-1]}, {name: second, extendTo: ['" + second + "']}]\ntiers:" + ingesterTier)
		require.Contains(t, strings.Join(strings.Fields(f.Start("run", plan).RequireExit(2).Output()), " "), refusal)
	}
	require.Empty(t, f.eu1.writes())
}

func TestATiersApprovalIsGivenPerCluster(t *testing.T) {
	t.Parallel()
	f := service(t)
	ingesters(f.eu1, f.eu2)
	f.launch("steps: [{name: eu, extendTo: [region=eu], maxParallelClusters: 2}]\ntiers:" + ingesterTier + "    before: [{approval: go}]\n")
	f.awaits("go@eu-1", "go@eu-2")
	f.Run("approve", f.Name, "go", "--cluster", "eu-2")
	f.WaitStatus(f.Name, func(s rollout.Status) bool { return s.Clusters[1].Tiers[0].Phase == rollout.Done })
	f.awaits("go@eu-1")
	require.Equal(t, "2×app:2", f.eu2.runs(""))
	require.Empty(t, f.eu1.writes())
	f.Run("approve", f.Name)
	f.ends(rollout.Completed)
	require.Equal(t, "2×app:2", f.eu1.runs(""))
}
