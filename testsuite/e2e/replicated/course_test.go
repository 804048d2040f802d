package replicated_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/systems"
)

func TestEtcdKeepsItsQuorumAndItsWrites(t *testing.T) { runCourse(t, systems.Etcd()) }

// A course takes one real system through all that can stop its pods.
type course struct {
	stage
	db      *systems.Deployment
	workers []*harness.Command
}

// newCourse deploys a system on a cluster of its own, with one node in each zone.
func newCourse(t *testing.T, system systems.System) *course {
	t.Parallel()
	cluster := sandbox.New(t, sandbox.Options{NoNodes: true})
	for _, zone := range []string{"a", "b", "c"} {
		require.NoError(t, cluster.AddNode(t.Context(), sandbox.Node{Name: "node-" + zone, Zone: zone, Labels: map[string]string{"pool": "db"}}))
	}
	c := &course{stage: stage{suite.On(t, cluster).Use(suite.Temporal(t)), t}}
	c.Settings(clouds.NewMetal(t, clouds.Site{Cluster: cluster, Name: c.Namespace}).Settings())
	c.db = systems.Deploy(t, cluster, c.Namespace, system, time.Second)
	c.workers = append(c.workers, c.Worker())
	return c
}

func runCourse(t *testing.T, system systems.System) {
	c := newCourse(t, system)
	c.planWithAWrongPassword()
	c.rollTheSet()
	c.rebootTheNodes()
	c.requireNoPasswordShown()
	c.loseTheQuorumWithoutTheAnnotation()
}

// planWithAWrongPassword expects a refusal, from any system that asks for the password to be read.
func (c *course) planWithAWrongPassword() {
	if c.db.OpenToReaders() {
		return
	}
	const wrong = "a-wrong-password"
	c.db.SetPassword(wrong)
	output := c.Start("plan", c.tier(toApp2)).RequireExit(refused).Output()
	requireAll(c.t, output, "refuses Stagger")
	require.NotContains(c.t, output, wrong)
	c.db.SetPassword(systems.Password + "\n")
}

// rollTheSet begins while a member lags, and goes on once that has caught up.
func (c *course) rollTheSet() {
	plan := c.tier(toApp2)
	leader := c.db.LeaderOf(0)
	shown := c.Run("plan", plan).Stdout()
	requireAll(c.t, shown, "Members of", leader.Name+" (leader)")
	require.Regexp(c.t, `\(leaders\), .*\n +`+leader.Name, shown)

	laggard := c.lastFollower()
	mend := c.db.Hobble(laggard)
	c.Run("run", "--detach", plan)
	why := regexp.MustCompile(laggard.Name + ` (to catch up; it )?(lags|does not answer)`)
	c.WaitStatus(c.Name, func(status rollout.Status) bool { return why.MatchString(waitsOf(status)) })
	severalReadingsLater := time.Now().Add(10 * time.Second)
	c.until("the system has gone on taking writes", func() bool { return c.db.SoFar().LastWrite.After(severalReadingsLater) })
	for _, m := range append(c.db.Mates(laggard), laggard) {
		require.NotContains(c.t, c.db.SoFar().Stopped, m.Name)
	}
	mend()

	// Under Sentinel, redis/redis#6062 is what would lose writes here.
	verdict := c.finishThroughKills()
	for shard, moves := range verdict.Moves {
		require.Equal(c.t, 1, moves, "moves of the leader of shard %d", shard)
	}
	set, err := c.Cluster.Client.AppsV1().StatefulSets(c.Namespace).Get(c.t.Context(), systems.Set, metav1.GetOptions{})
	require.NoError(c.t, err)
	require.Equal(c.t, appsv1.RollingUpdateStatefulSetStrategyType, set.Spec.UpdateStrategy.Type)
}

// lastFollower is the follower in the last zone, which a roll that looks at readiness alone would come to after the others.
func (c *course) lastFollower() *systems.Member {
	followers := slices.DeleteFunc(slices.Clone(c.db.Members), func(m *systems.Member) bool { return c.db.LeaderOf(m.Shard) == m })
	return slices.MaxFunc(followers, func(a, b *systems.Member) int { return a.Ordinal%3 - b.Ordinal%3 })
}

func (c *course) rebootTheNodes() {
	c.Run("run", "--detach", c.Plan("tiers: [{name: nodes, nodePools: {pools: [{name: db, inPlace: {selector: pool=db, action: reboot}}]}}]"))
	c.finishThroughKills()
}

// finishThroughKills kills the worker as it sets about the first hand-over, and its successor as soon as the lead has moved.
func (c *course) finishThroughKills() systems.Verdict {
	moved := func() bool { return slices.Max(slices.Collect(maps.Values(c.db.SoFar().Moves))) > 0 }
	c.until("a hand-over is in the logbook", func() bool { return strings.Contains(c.logbook(), "handOver") || moved() })
	// The kills are meant for the hand-over. One in the very instant in which a node's command starts would lose it, and halt the rollout.
	release := c.db.HoldExits()
	c.replaceWorker()
	c.until("the lead has moved", moved)
	c.replaceWorker()
	release()
	return c.finish()
}

// finish waits for the end of a rollout that stops every pod, and requires that it has done no harm.
func (c *course) finish() systems.Verdict {
	for stopped := range len(c.db.Members) {
		// Each pod has its own time, since a whole roll may outlast the patience of one wait.
		c.WaitStatus(c.Name, func(status rollout.Status) bool {
			require.NotEqual(c.t, rollout.Halted, status.State, status.Reason)
			return len(c.db.SoFar().Stopped) > stopped
		})
	}
	c.reach(rollout.Completed)

	verdict := c.db.Settle()
	c.t.Logf("%d writes, a longest stall of %s, moves %v", verdict.Writes, verdict.LongestStall, verdict.Moves)
	require.Positive(c.t, verdict.Writes)
	require.Zero(c.t, verdict.Lost)
	require.Empty(c.t, verdict.QuorumLosses)
	require.Empty(c.t, verdict.StoppedLeaders)
	require.Len(c.t, verdict.Stopped, len(c.db.Members))
	require.Empty(c.t, c.logbook())
	return verdict
}

func (c *course) replaceWorker() {
	c.workers[len(c.workers)-1].Kill()
	c.workers = append(c.workers, c.Worker())
}

func (c *course) requireNoPasswordShown() {
	for _, worker := range c.workers {
		require.NotContains(c.t, worker.Output(), systems.Password)
	}
	ctx, temporal := c.t.Context(), c.Temporal.Client
	runs, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: "TaskQueue = '" + c.Name + "'"})
	require.NoError(c.t, err)
	require.NotEmpty(c.t, runs.Executions)
	for _, run := range runs.Executions {
		events := temporal.GetWorkflowHistory(ctx, run.Execution.WorkflowId, run.Execution.RunId, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			require.NoError(c.t, err)
			require.NotContains(c.t, event.String(), systems.Password)
		}
	}
}

// loseTheQuorumWithoutTheAnnotation shows that the check of the quorum can fail.
func (c *course) loseTheQuorumWithoutTheAnnotation() {
	c.db.Annotate(nil)
	c.db.Hobble(c.lastFollower())
	c.Run("run", "--detach", c.tier(`names: [statefulset/db], images: {app: "app:3"}, strategy: OnDelete`))
	c.until("the quorum is lost", func() bool { return len(c.db.SoFar().QuorumLosses) > 0 })
}
