package releases_test

import (
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/frozen"
	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/releases"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

// digests gets a line for each release. No line ever changes.
var digests = frozen.Digests{
	"4a7444d": "2a13922366e8c827ab67c15ac9ea32f9271c24cfed83b1553eee7e682b7187de",
}

// scenarioLabel marks the namespace of each scenario that a set has.
const scenarioLabel = "releases.test/scenario"

// uses takes up each scenario where record_test.go has left it. A set of any release must pass, so a scenario keeps its
// meaning for good, and a different one gets a new name.
var uses = map[string]func(scene){
	"paused": resumePaused, "killed": finishKilled, "at-approval": approve, "at-check": passCheck, "halted": rollBackHalted,
	"manifests": rollBackManifests, "canary-standing": promoteCanary, "canary-promoted": rollBackCanary,
	"vitess-plain": rollBackVitess, "vitess-operator": rollBackVitess, "nodes": finishNodes,
}

func TestTheFixturesOfEachReleaseAreAsItWroteThem(t *testing.T) {
	require.NoError(t, digests.Verify("testdata"))
}

func TestTodaysBuildTakesUpWhatEachReleaseStored(t *testing.T) {
	require.NotEmpty(t, digests)
	for _, release := range slices.Sorted(maps.Keys(digests)) {
		t.Run(release, func(t *testing.T) {
			site := restore(t, filepath.Join("testdata", release))
			scenarios, err := site.cluster.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{LabelSelector: scenarioLabel})
			require.NoError(t, err)
			require.NotEmpty(t, scenarios.Items)
			refs := map[string]*referee.Referee{}
			for _, namespace := range scenarios.Items {
				refs[namespace.Name] = referee.Watch(t, site.cluster, namespace.Name, gateway.Routes())
			}
			site.serve(t)
			for name, ref := range refs {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					s := site.scene(t, name)
					s.ref = ref
					require.Contains(t, uses, name)
					uses[name](s)
				})
			}
		})
	}
}

func restore(t *testing.T, dir string) (s *site) {
	set, err := releases.Read(dir)
	require.NoError(t, err)
	snapshot, err := set.Cluster()
	require.NoError(t, err)
	// This cleanup comes first so that the cluster stops last.
	stop := func() {}
	t.Cleanup(func() { stop() })
	cluster, err := sandbox.Restore(t.Context(), snapshot, func(cluster *sandbox.Cluster) error {
		stop = cluster.Stop
		s = newSite(t, cluster)
		return cluster.InstallCRDs(t.Context(), vitessCRDs()...)
	})
	require.NoError(t, err)
	require.NoError(t, set.RestoreState(s.stateDir))
	s.startOperator(t)
	for namespace, layout := range layouts {
		require.NoError(t, layout.WaitPods(t.Context(), cluster, namespace))
		s.vitess[namespace].Elect()
	}
	return s
}

func vitessCRDs() []sandbox.CRD {
	return []sandbox.CRD{vitess.CRD("VitessCluster"), vitess.CRD("VitessCell"), vitess.CRD("VitessKeyspace"), vitess.CRD("VitessShard")}
}

// ends requires that the rollout closes in a state, has kept the rules, and has let go of the release's locks and marks.
func (s scene) ends(state rollout.State, rules ...referee.Rule) rollout.Status {
	s.t.Helper()
	status := s.reach(state)
	// Nodes are shared with the scenario that drains them.
	s.ref.Seen(s.t).OnlyNodes(scenarioLabel+"="+s.Name).Require(s.t, append(rules, referee.NoLitter(s.Name))...)
	return status
}

// finishesDB requires that the two pods which the release did not get to are replaced in turn, and no other.
func (s scene) finishesDB() rollout.Status {
	s.t.Helper()
	status := s.ends(rollout.Completed, referee.OneZoneAtATime("app=db"), referee.DisruptedAtMost("app=db", 2))
	s.requireRuns("app=db", 3, "app:2")
	return status
}

func resumePaused(s scene) {
	require.Contains(s.t, s.reach(rollout.Paused).Reason, "upgrading the workers")
	require.Contains(s.t, s.Run("locks").Stdout(), "statefulset/paused/db")

	rival := s.scene(s.t, "rival")
	rival.Namespace = s.Namespace
	rival.Run("run", "--detach", rival.Plan(dbPlan("app:3", "")))
	require.Contains(s.t, rival.await(func(status rollout.Status) bool { return status.State == rollout.Waiting || status.State.Closed() }).Reason,
		"held by rollout paused")
	rival.control("abort")
	s.ref.Require(s.t, referee.Untouched("app=db"))

	s.control("resume")
	require.Equal(s.t, rollout.Control{By: "ana", Reason: "upgrading the workers"}, s.finishesDB().Controls[0].Control)
}

func dbPlan(image, more string) string {
	return "tiers:\n  - name: db\n    workloads: {namespace: $NAMESPACE, names: [statefulset/db], images: {app: '" + image + "'}}\n    " + more
}

func finishKilled(s scene) { s.finishesDB() }

func approve(s scene) {
	s.awaitApproval()
	s.ref.Require(s.t, referee.Untouched("app=db"))
	s.control("approve")
	s.finishesDB()
}

func passCheck(s scene) {
	require.Contains(s.t, s.Status(s.Name).Reason, "webhook smoke")
	s.ref.Require(s.t, referee.Untouched("app=db"))
	s.smokeTestPasses.Store(true)
	s.finishesDB()
}

func rollBackHalted(s scene) {
	require.Contains(s.t, s.reach(rollout.Halted).Reason, "crash-looping")
	s.control("rollback")
	s.ends(rollout.RolledBack, referee.DisruptedAtMost("app=db", 1))
	s.requireRuns("app=db", 3, "app:1")
}

// rollBack takes back a rollout that the release has completed, once it has halted for want of its record.
func (s scene) rollBack(rules ...referee.Rule) {
	s.t.Helper()
	require.Equal(s.t, rollout.Completed, s.Status(s.Name).State)
	putBack := s.DeleteRecord()
	s.Start("rollback", s.Name, "--by", "oncall").RequireExit(3)
	require.Contains(s.t, s.Status(s.Name).Reason, "the rollback record has been deleted")
	putBack()
	s.control("resume")
	s.ends(rollout.RolledBack, rules...)
}

func rollBackManifests(s scene) {
	s.requireRuns("app=api", 2, "app:2")
	s.rollBack(referee.OneZoneAtATime("app=db"), referee.ReplacedOnce("app=db"))
	s.requireRuns("app=db", 3, "app:1")
	s.requireRuns("app=api", 2, "app:1")
	left, err := s.Cluster.Client.CoreV1().ConfigMaps(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	require.Len(s.t, left.Items, 1, "the ConfigMap that the rollout created is gone")
	require.Equal(s.t, map[string]string{"mode": "old"}, left.Items[0].Data)
}

func promoteCanary(s scene) {
	s.awaitApproval()
	require.Len(s.t, s.webBackends(), 2)
	s.control("approve")
	s.ends(rollout.Completed, referee.CapacityBeforeTraffic("web", 2))
	s.requireWeb("app:2")
}

func rollBackCanary(s scene) {
	s.requireWeb("app:2")
	s.rollBack(referee.CapacityBeforeTraffic("web", 2))
	s.requireWeb("app:1")
}

func (s scene) webBackends() []gateway.Backend {
	return gateway.Backends(s.ref.Seen(s.t).Last().Route("web"))[0]
}

func (s scene) requireWeb(image string) {
	s.t.Helper()
	s.requireRuns("app=web", 2, image)
	require.Equal(s.t, []gateway.Backend{{Service: "web", Weight: 1}}, s.webBackends())
}

const nextVitess = "vitess/lite:v24.0.1"

func rollBackVitess(s scene) {
	layout := layouts[s.Name]
	tablets, gates := layout.Select("vttablet"), layout.Select("vtgate")
	s.requireRuns(tablets, 3, nextVitess)
	s.rollBack(referee.OneDownPerShard(tablets, layout.Label("shard")), referee.KeepsCapacity(gates))
	s.requireRuns(tablets, 3, vitess.Image)
	s.requireRuns(gates, 2, vitess.Image)
	require.Empty(s.t, s.vitess[s.Name].Harm())
}

func finishNodes(s scene) {
	s.awaitApproval()
	s.control("approve")
	s.ends(rollout.Completed)
	require.Equal(s.t, []string{"metal-b"}, s.metal.Retired(), "metal-a was rebooted under the release")
	require.NoError(s.t, s.Cluster.WaitReady(s.t.Context(), s.Namespace))
}
