//go:build realnodes && linux

package replicated_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/systems"
)

func TestValkeyUnderSentinelKeepsItsWrites(t *testing.T) {
	runCourse(t, systems.Valkey().UnderSentinel())
}

func TestRedisUnderSentinelKeepsItsWrites(t *testing.T) {
	runCourse(t, systems.Redis().UnderSentinel())
}

func TestValkeyClusterKeepsItsWrites(t *testing.T) { runCourse(t, systems.Valkey().AsCluster()) }

func TestRedisClusterKeepsItsWrites(t *testing.T) { runCourse(t, systems.Redis().AsCluster()) }

func TestPatroniKeepsItsWrites(t *testing.T) { runCourse(t, systems.Patroni()) }

func TestMongoDBKeepsItsWrites(t *testing.T) { runCourse(t, systems.MongoDB()) }

func TestVaultKeepsItsWritesByHooks(t *testing.T) { runCourse(t, systems.Vault()) }

func TestSynchronousPatroniSwitchesOverToItsStandby(t *testing.T) {
	c := newCourse(t, systems.SynchronousPatroni())
	c.Run("run", "--detach", c.tier(toApp2))
	require.Equal(t, 1, c.finish().Moves[0])
}

func TestMongoDBIsDoneOnceItsFavouriteLeadsAgain(t *testing.T) {
	c := newCourse(t, systems.MongoDBWithFavourite())
	favourite := c.db.LeaderOf(0)
	requireAll(t, c.Run("plan", c.tier(toApp2)).Output(), "takes the lead back")
	c.Run("run", "--detach", c.tier(toApp2))
	require.Equal(t, 2, c.finish().Moves[0])
	require.Same(t, favourite, c.db.LeaderOf(0))
}

// The worker dies between the two requests of a hand-over, which the test stands in for by making the first one itself.
// Sentinel would take 25 seconds to notice, and might then promote the other replica.
func TestRedisHandOverThatWasCutOffIsFinishedEvenInAPause(t *testing.T) {
	redis := systems.Redis().UnderSentinel()
	c := newCourse(t, redis)
	ctx, primary, successor := t.Context(), redis.Server(c.db.Members[1]), c.db.Members[0]
	// A client that stays with a server, as those of valkey-io/valkey#2416 and #2349 do.
	idle := primary.Conn()
	require.NoError(t, idle.Ping(ctx).Err())
	c.Run("run", "--detach", c.tier(toApp2))

	c.until("the successor is favoured", func() bool { return redis.Server(successor).ConfigGet(ctx, priority).Val()[priority] == "1" })
	c.workers[0].Kill()
	c.until("Sentinel knows of that", func() bool { return redis.AllKnowPriority(ctx, successor, "1") })
	require.NoError(t, primary.Do(ctx, "failover", "to", successor.IP, "6379").Err())
	require.NoError(t, c.Temporal.Client.SignalWorkflow(ctx, c.Name, "", "pause", nil))
	c.Worker()
	c.until("the old primary's clients are disconnected", func() bool { return idle.Ping(ctx).Err() != nil })
	require.Len(t, c.db.SoFar().Stopped, 2)

	c.Run("resume", c.Name)
	require.Equal(t, 1, c.finish().Moves[0])
	require.Equal(t, "100", redis.Server(successor).ConfigGet(ctx, priority).Val()[priority])
}

const priority = "replica-priority"
