package vtctld

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"vitess.io/vitess/go/vt/proto/topodata"
	"vitess.io/vitess/go/vt/proto/vtctldata"
	"vitess.io/vitess/go/vt/proto/vtctlservice"
	"vitess.io/vitess/go/vt/proto/vttime"

	"stagger.dev/stagger/activities/vitess/shard"
)

const (
	// ReparentTimeout is how long a reparent may go on after it was asked for, even if its caller has been killed.
	ReparentTimeout = 50 * time.Second
	// replicasTimeout bounds each of the three waits within a reparent, so that vtctld gives up, and undoes what it can,
	// before the caller does.
	replicasTimeout = 15 * time.Second
)

// Refusal is an error that vtctld gave for a reparent. Unlike after a lost answer, that reparent is over.
type Refusal struct{ Message string }

func (r *Refusal) Error() string { return "vtctld refused the reparent: " + r.Message }

// Reparent makes a tablet the primary of its shard, provided that the shard's record still names expected. Naming the
// tablet that is already the primary moves nothing, and points the replicas at it.
func (c *Client) Reparent(ctx context.Context, name shard.Name, expected, primary string) error {
	return c.outcome(name, c.seeThrough(ctx, func(ctx context.Context, api vtctlservice.VtctldClient) error {
		_, err := api.PlannedReparentShard(ctx, &vtctldata.PlannedReparentShardRequest{
			Keyspace: name.Keyspace, Shard: name.Shard, ExpectedPrimary: aliasOf(expected), NewPrimary: aliasOf(primary),
			WaitReplicasTimeout: &vttime.Duration{Seconds: int64(replicasTimeout.Seconds())}, AllowCrossCellPromotion: true,
		})
		return err
	}))
}

// outcome tells a Refusal from an error after which the reparent may still be running.
func (c *Client) outcome(name shard.Name, err error) error {
	switch answer := status.Convert(err); answer.Code() {
	case codes.OK:
		return nil
	case codes.Unknown, codes.FailedPrecondition, codes.Internal, codes.InvalidArgument, codes.NotFound, codes.Aborted:
		return &Refusal{Message: answer.Message()}
	default:
		return c.explain("reparent shard "+name.String(), err)
	}
}

// Repromote promotes a tablet whose record already says that it is the primary, which only an emergency reparent does. No
// transaction is lost: the tablet had caught up with a demoted primary. vtctld would wait in vain for delayed replicas to
// apply their relay logs, so it is told to ignore them.
func (c *Client) Repromote(ctx context.Context, name shard.Name, expected, primary string, delayed []string) error {
	var ignored []*topodata.TabletAlias
	for _, alias := range delayed {
		ignored = append(ignored, aliasOf(alias))
	}
	return c.outcome(name, c.seeThrough(ctx, func(ctx context.Context, api vtctlservice.VtctldClient) error {
		_, err := api.EmergencyReparentShard(ctx, &vtctldata.EmergencyReparentShardRequest{
			Keyspace: name.Keyspace, Shard: name.Shard, ExpectedPrimary: aliasOf(expected), NewPrimary: aliasOf(primary),
			WaitReplicasTimeout: &vttime.Duration{Seconds: int64(replicasTimeout.Seconds())}, WaitForAllTablets: true, IgnoreReplicas: ignored,
		})
		return err
	}))
}

// StartReplication starts a replica's replication, if it is stopped.
func (c *Client) StartReplication(ctx context.Context, alias string) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if _, err := c.api.StartReplication(ctx, &vtctldata.StartReplicationRequest{TabletAlias: aliasOf(alias)}); err != nil {
		return c.explain("start replication on "+alias, err)
	}
	return nil
}

// PrepareUpgrade has a tablet's MySQL flush everything at its next stop, which a new MySQL series needs.
func (c *Client) PrepareUpgrade(ctx context.Context, alias string) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	_, err := c.api.ExecuteFetchAsDBA(ctx, &vtctldata.ExecuteFetchAsDBARequest{
		TabletAlias: aliasOf(alias), Query: "set @@global.innodb_fast_shutdown = 0",
	})
	if err != nil {
		return c.explain("turn fast shutdown off on "+alias, err)
	}
	return nil
}
