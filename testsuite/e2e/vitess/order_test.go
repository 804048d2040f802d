package vitess_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
	"stagger.dev/stagger/testsuite/vitess/operator"
)

// unchecked is an image that no preflight would pass.
const unchecked = "vitess/lite:v26.0.0"

// The fake also notes overlapping reparents (vitessio/vitess#16438) and a primary newer than a replica (#20210).
// planetscale/vitess-operator#672 and #473 are the rollouts that this order prevents.
func TestOneShardGoesFirstThenTheOthersThenTheGatesCellByCell(t *testing.T) {
	t.Parallel()
	twoCells := []vitess.Pool{{Cell: "zone1", Type: "replica", Replicas: 2}, {Cell: "zone2", Type: "replica", Replicas: 2}}
	// It takes three shards for two to roll at once, which is the same with and without the operator.
	for name, layout := range map[string]vitess.Layout{"operator": {Operator: true, Shards: 2}, "plain": {Shards: 3}} {
		t.Run(name, func(t *testing.T) {
			layout.Durability, layout.Pools = "cross_cell", twoCells
			s := install(t, layout)
			s.Worker()
			plan := s.plan(next, next, "maxParallelShards: 2", "-afterFirstWave: [{approval: canary}]")
			s.Run("run", "--detach", plan)
			s.reachHold()
			require.Len(t, s.ref.Seen(t).Disrupted(s.tablets), 4)
			require.Len(t, s.ref.Seen(t).Disrupted(s.inShard(vitess.ShardNames(layout.Shards)[0])), 4)

			s.Run("approve", s.Name)
			s.reach(rollout.Completed)
			s.requireRuns(next)
			cell, vtctld := s.gates+","+s.layout.Label("cell"), s.layout.Select("vtctld")
			s.requireSafe(referee.DisruptedAtMost(s.tablets, layout.TabletCount()),
				referee.AtMostShardsAtOnce(s.tablets, s.layout.Label("shard"), 2),
				referee.RolledBefore(s.tablets, s.gates), referee.RolledBefore(s.tablets, vtctld), referee.RolledBefore(vtctld, s.gates),
				referee.RolledBefore(cell+"=zone1", cell+"=zone2"))
			require.Len(t, s.fake.Reparents(), layout.Shards)
			require.Contains(t, s.Run("run", plan).Output(), "Nothing to roll")
		})
	}
}

// Four gates under the default strategy would lose one at a time (vitessio/vitess#12079).
func TestGatesKeepTheirCapacityAndGetTheirStrategyBack(t *testing.T) {
	s := install(t, vitess.Layout{Gates: 4})
	s.Worker()
	s.Run("run", "--detach", s.tier("tablets: {selector: component=vttablet}", `gates: {selector: component=vtgate, images: {vtgate: "vitess/lite:crash"}}`))
	s.reach(rollout.Halted)
	s.Run("abort", s.Name)
	require.Contains(t, s.WaitState(s.Name, rollout.Aborted).Left[0], "keeps maxUnavailable: 0")
	require.Equal(t, "0", s.gateDeployment().Spec.Strategy.RollingUpdate.MaxUnavailable.String())

	s.roll(s.plan(vitess.Image, next))
	s.requireSafe(referee.Untouched(s.tablets))
	// The fifth is the one that crashed.
	require.Len(t, s.ref.Seen(t).Disrupted(s.gates), 5)
	require.Equal(t, "25%", s.gateDeployment().Spec.Strategy.RollingUpdate.MaxUnavailable.String())
}

func TestARollbackTakesTheOtherOrderAndWaitsOutTheCooldown(t *testing.T) {
	forBothKinds(t, vitess.Layout{GateFlags: []string{"--buffer_min_time_between_failovers=6s"}}, func(t *testing.T, s *site) {
		s.Worker()
		s.roll(s.plan(next, next, "order: GatesFirst"))
		s.requireRuns(next)
		s.requireSafe(referee.RolledBefore(s.gates, s.tablets))

		turned := s.ref.Mark(t)
		s.Start("rollback", s.Name).WaitLine("Take the change back")
		s.reach(rollout.RolledBack)
		s.requireRuns(vitess.Image)
		s.requireSafe()
		s.ref.Seen(t).Since(turned).Require(t, referee.RolledBefore(s.tablets, s.gates), referee.DisruptedAtMost(s.tablets, 3))
		require.Len(t, s.fake.Reparents(), 2)
	})
}

func TestABadTabletImageHaltsAtTheFirstReplicaAndRollsBack(t *testing.T) {
	forBothKinds(t, vitess.Layout{Shards: 2}, func(t *testing.T, s *site) {
		s.Worker()
		s.Run("run", "--detach", s.plan("vitess/lite:crash", next, "maxParallelShards: 2"))
		require.Contains(t, s.reach(rollout.Halted).Reason, "crash-looping")
		replica := s.fake.Tablets("-80")[1].Pod
		require.Equal(t, []string{replica}, s.ref.Seen(t).Disrupted(""))

		s.Run("rollback", s.Name)
		s.reach(rollout.RolledBack)
		s.requireRuns(vitess.Image)
		s.requireSafe(referee.Untouched(s.gates))
		require.Equal(t, []string{replica, replica}, s.ref.Seen(t).Disrupted(""))
		require.Zero(t, s.fake.Calls("PlannedReparentShard"))
		require.False(t, s.gateDeployment().Spec.Paused)
	})
}

func TestABadGateImageHaltsWithTheOldGatesServingAndRollsBack(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true})
	s.Worker()
	s.Run("run", "--detach", s.tier(`images: {vttablet: "`+next+`", vtgate: "vitess/lite:crash"}`, "order: GatesFirst"))
	require.Contains(t, s.reach(rollout.Halted).Reason, "crash-looping")

	// Somebody else's edits are pending when the plan's own change is undone.
	s.patchCluster(`[{"op": "add", "path": "/spec/cells/0/gateway/extraFlags/v", "value": "1"}]`)
	s.setImage(unchecked, "vtorc")
	s.Run("rollback", s.Name)
	s.waitFor("vtgate would not get back what it had")
	require.True(t, s.gateDeployment().Spec.Paused)
	s.patchCluster(`[{"op": "remove", "path": "/spec/cells/0/gateway/extraFlags/v"}]`)
	s.reach(rollout.RolledBack)
	s.requireRuns(vitess.Image)
	s.requireSafe(referee.Untouched(s.tablets), referee.Untouched(s.layout.Select("vtorc")))
}

func TestAVtctldThatDoesNotAnswerIsRolledBackWithoutIt(t *testing.T) {
	forBothKinds(t, vitess.Layout{}, func(t *testing.T, s *site) {
		const deaf = "vitess/lite:v24.0.2"
		s.Cluster.Script(s.Namespace, deaf, sandbox.Script{})
		worker := s.Worker()
		s.Run("run", "--detach", s.plan(next, deaf))
		s.waitFor("an outage")
		// A new worker remembers no answers.
		worker.Kill()
		s.Worker()
		s.Run("rollback", s.Name)
		s.reach(rollout.RolledBack)
		s.requireRuns(vitess.Image)
		s.requireSafe(referee.DisruptedAtMost(s.tablets, 6))
	})
}

func TestAnExpectedChangeIsAwaitedAndSoIsItsRevert(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2})
	setImage := func(image string) { s.setImage(image, "vttablet") }
	s.Worker()
	s.Run("run", "--detach", s.tier(`expect: {images: {vttablet: "`+next+`"}}`, "-afterFirstWave: [{approval: canary}]"))
	s.waitFor("to have the expected images")
	s.setImage(unchecked, "vtgate")
	setImage(next)
	require.Contains(t, s.reach(rollout.Halted).Reason, "no longer passes the preflight: "+unchecked)
	s.setImage(vitess.Image, "vtgate")
	s.Run("resume", s.Name)
	s.reachHold()
	setImage(unchecked)
	s.Run("approve", s.Name)
	require.Contains(t, s.reach(rollout.Halted).Reason, "is superseded")

	setImage(next)
	s.Run("rollback", s.Name)
	s.waitFor("to be reverted, since Stagger did not make it")
	setImage(unchecked)
	s.waitFor("keyspace commerce would not get back what it had")
	s.ref.Require(t, referee.DisruptedAtMost(s.tablets, 3))

	// What is pending for the gates and vtctld stays so, as the rollout never came to them.
	s.setImage(unchecked, "vtgate", "vtctld")
	setImage(vitess.Image)
	s.reach(rollout.RolledBack)
	s.requireRuns(vitess.Image)
	s.requireSafe(referee.Untouched(s.inShard("80-")), referee.Untouched(s.gates), referee.Untouched(s.layout.Select("vtctld")))
}

func TestWithNoOperatorNoUncheckedTemplateIsAdoptedOrTakenForTheRevert(t *testing.T) {
	s := install(t, vitess.Layout{})
	setImage := func(image string) {
		s.patchTablets(`{"spec": {"template": {"spec": {"containers": [{"name": "vttablet", "image": "` + image + `"}]}}}}`)
	}
	const tablets, gates = "tablets: {selector: component=vttablet}", "gates: {selector: component=vtgate}"
	require.Contains(t, s.Run("plan", s.tier(tablets, gates, `expect: {images: {vtgate: "`+next+`"}}`)).Output(),
		"can't hold the order of deployment/vtgate-zone1")

	s.Worker()
	s.Run("run", "--detach", s.tier(tablets, gates, "-before: [{approval: go}]"))
	s.reachHold()
	setImage(unchecked)
	s.Run("approve", s.Name)
	require.Contains(t, s.reach(rollout.Halted).Reason, "no longer passes the preflight: "+unchecked)

	setImage("vitess/lite:crash")
	s.Run("resume", s.Name)
	require.Contains(t, s.reach(rollout.Halted).Reason, "crash-looping")
	setImage(unchecked)
	s.Run("rollback", s.Name)
	s.waitFor("would not get back what it had")
	setImage(vitess.Image)
	s.reach(rollout.RolledBack)
	s.requireRuns(vitess.Image)
	s.requireSafe(referee.DisruptedAtMost(s.tablets, 2), referee.Untouched(s.gates))
}

func TestASecretAndAMySQLVersionDoNotRestartGatesEarly(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2, MySQLImage: "mysql:8.0.40"})
	s.Worker()
	plan := s.tier(`images: {mysqld: "mysql:8.4.2"}`, "-afterFirstWave: [{approval: canary}]")
	s.Run("run", "--detach", plan)
	require.Contains(t, s.reachHold().Warnings[0], "MySQL goes from 8.0.40 to 8.4.2, which is irreversible")
	require.NoError(t, s.Cluster.Create(t.Context(), s.Namespace, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: operator.GateSecret}}))

	s.Run("approve", s.Name)
	s.reach(rollout.Completed)
	s.requireSafe(referee.RolledBefore(s.tablets, s.gates))
	require.Len(t, s.ref.Seen(t).Disrupted(s.gates), 2)

	rolled := s.ref.Mark(t)
	require.Contains(t, s.Start("rollback", s.Name).WaitLine("Left as it is"), "has moved from MySQL 8.0.35+ to 8.4")
	s.ref.Require(t, referee.NoDisruptionSince(s.tablets, rolled))
}

// The API server drops gateway.strategy, which the schema of that version lacks.
func TestUnderOperator214StaggerKeepsTheGatesCapacityItself(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Gates: 4})
	require.NoError(t, vitess.Edit(t.Context(), s.Cluster, s.Namespace, `{"metadata": {"annotations": {"`+operator.Version214+`": ""}}}`))
	s.Cluster.Mutate(t, s.Namespace, func(spec map[string]any, _ bool) error {
		for _, cell := range spec["cells"].([]any) {
			unstructured.RemoveNestedField(cell.(map[string]any), "gateway", "strategy")
		}
		return nil
	}, "vitessclusters")
	s.Worker()
	s.roll(s.plan(vitess.Image, next))
	s.requireSafe(referee.Untouched(s.tablets), referee.ReplacedOnce(s.gates))
	require.Equal(t, "25%", s.gateDeployment().Spec.Strategy.RollingUpdate.MaxUnavailable.String())
}

func TestTheOperatorsGatesRollOnlyUnderASafeStrategyAndWithTheirSecret(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Gates: 4})
	advised := regexp.MustCompile(`-p '\[(.*)]'`).FindStringSubmatch(s.Start("plan", s.plan(vitess.Image, next)).RequireExit(2).Output())
	require.NotNil(t, advised)
	s.Worker()
	s.Run("run", "--detach", s.tier(`patch: [`+advised[1]+`, {op: add, path: /spec/images/vtgate, value: "`+next+`"},
        {op: add, path: /spec/cells/0/gateway/authentication, value: {static: {secret: {name: users}}}}]`))
	s.waitFor("while a Secret of the gates is missing")
	require.NoError(t, s.Cluster.Create(t.Context(), s.Namespace, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "users"}}))
	s.reach(rollout.Completed)
	s.requireSafe(referee.Untouched(s.tablets))
	require.Len(t, s.ref.Seen(t).Disrupted(s.gates), 4)
}

func TestAnAbortLeavesGatesPausedOnlyIfResumingWouldRestartThem(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2, MySQLImage: "mysql:8.0.40"})
	s.Worker()
	s.Start("run", s.tier(`images: {mysqld: "mysql:8.0.41"}`, "-afterFirstWave: [{approval: canary}]"))
	s.reachHold()
	s.Run("abort", s.Name)
	require.Contains(t, s.reach(rollout.Aborted).Left[0], "vtgate stays paused")
	require.Empty(t, s.ref.Seen(t).Disrupted(s.gates))

	s.roll(s.tier())
	s.requireSafe(referee.RolledBefore(s.tablets, s.gates), referee.DisruptedAtMost(s.tablets, 6))
	require.Len(t, s.ref.Seen(t).Disrupted(s.gates), 2)
	require.False(t, s.gateDeployment().Spec.Paused)
}

// The usual image of MySQL under the operator is vitess/lite, whose tag names no series.
func TestAMySQLImageOfNoKnownSeriesIsTakenForAnUpgrade(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2})
	s.Worker()
	s.fake.OnStart(func(t *fake.Tablet) { t.MySQL = "8.4.2" })
	s.Run("run", "--detach", s.tier(`images: {mysqld: "mysql:newer"}`, "-afterFirstWave: [{approval: canary}]"))
	require.Contains(t, s.reachHold().Warnings[0], "don't tell whether MySQL changes its series")
	for _, tablet := range s.fake.Tablets("-80") {
		require.True(t, tablet.SlowShutdown, tablet.Pod)
	}

	// The gates' template is as it was, but only for as long as the operator lists the same shard first.
	s.Run("abort", s.Name)
	require.Contains(t, s.reach(rollout.Aborted).Left[0], "vtgate stays paused")
	require.True(t, s.gateDeployment().Spec.Paused)

	require.Contains(t, s.Start("rollback", s.Name).WaitLine("Left as it is"), "has moved from MySQL 8.0.35+ to 8.4")
	s.ref.Require(t, referee.DisruptedAtMost(s.tablets, 3))
}

func (s *site) gateDeployment() appsv1.Deployment {
	list, err := s.Cluster.Client.AppsV1().Deployments(s.Namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: s.gates})
	require.NoError(s.t, err)
	return list.Items[0]
}

// setImage edits the VitessCluster, as a person or GitOps would.
func (s *site) setImage(image string, components ...string) {
	for _, component := range components {
		require.NoError(s.t, vitess.Edit(s.t.Context(), s.Cluster, s.Namespace, `{"spec": {"images": {"`+component+`": "`+image+`"}}}`))
	}
}

func (s *site) patchCluster(operations string) {
	_, err := s.Cluster.Dynamic.Resource(vitess.CRD("VitessCluster").Resource()).Namespace(s.Namespace).
		Patch(s.t.Context(), vitess.ClusterName, types.JSONPatchType, []byte(operations), metav1.PatchOptions{})
	require.NoError(s.t, err)
}

// tabletSet names the StatefulSet of a shard's default pool.
func tabletSet(shard string) string { return "tablet-" + vitess.SafeName(shard) + "-zone1-replica" }

// patchTablets edits the StatefulSet of a layout with one shard, as a person or GitOps would.
func (s *site) patchTablets(patch string) {
	_, err := s.Cluster.Client.AppsV1().StatefulSets(s.Namespace).
		Patch(s.t.Context(), tabletSet("-"), types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(s.t, err)
}
