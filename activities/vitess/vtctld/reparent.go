package vtctld

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"vitess.io/vitess/go/vt/proto/topodata"
	"vitess.io/vitess/go/vt/proto/vtctldata"
	"vitess.io/vitess/go/vt/proto/vttime"

	"stagger.dev/stagger/activities/vitess/shard"
)

const (
	// lockTimeout is how long vtctld waits for the shard's lock, which VTOrc may have.
	lockTimeout = 45 * time.Second
	// replicasTimeout bounds each of the three waits within a reparent.
	replicasTimeout = 15 * time.Second
	// ReparentTimeout is how long a reparent may go on after it was asked for. It is above vtctld's own limits, so that vtctld
	// gives up, and undoes what it can, before its caller does.
	ReparentTimeout = lockTimeout + 3*replicasTimeout + 10*time.Second
)

// A Promotion makes a tablet the primary of its shard. Naming the tablet that is already the primary moves nothing, and points
// the replicas at it.
type Promotion struct {
	Shard shard.Name
	// Expected is the alias that the shard's record must still name, and Primary that of the tablet to promote.
	Expected, Primary string
	// Emergency asks for an emergency reparent, which alone promotes a tablet whose record already says that it is the primary.
	// No transaction is lost: such a tablet had caught up with a demoted primary.
	Emergency bool
	// Delayed lists the replicas that an emergency reparent ignores, since it would wait in vain for them to catch up.
	Delayed []string
}

// Refusal is an error that vtctld gave for a reparent. Unlike after a lost answer, that reparent is over.
type Refusal struct{ Message string }

func (r *Refusal) Error() string { return "vtctld refused the reparent: " + r.Message }

// Promote reparents over the client's own connection. It goes on when its context is cancelled, but vtctld drops it if this
// process dies. Pod.Promote has no such weakness.
func (c *Client) Promote(ctx context.Context, p Promotion) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ReparentTimeout)
	defer cancel()
	wait := &vttime.Duration{Seconds: int64(replicasTimeout.Seconds())}
	if p.Emergency {
		var ignored []*topodata.TabletAlias
		for _, alias := range p.Delayed {
			ignored = append(ignored, aliasOf(alias))
		}
		_, err = c.api.EmergencyReparentShard(ctx, &vtctldata.EmergencyReparentShardRequest{
			Keyspace: p.Shard.Keyspace, Shard: p.Shard.Shard, ExpectedPrimary: aliasOf(p.Expected), NewPrimary: aliasOf(p.Primary),
			WaitReplicasTimeout: wait, WaitForAllTablets: true, IgnoreReplicas: ignored,
		})
	} else {
		_, err = c.api.PlannedReparentShard(ctx, &vtctldata.PlannedReparentShardRequest{
			Keyspace: p.Shard.Keyspace, Shard: p.Shard.Shard, ExpectedPrimary: aliasOf(p.Expected), NewPrimary: aliasOf(p.Primary),
			WaitReplicasTimeout: wait, AllowCrossCellPromotion: true,
		})
	}
	return outcome(c.name, p.Shard, err)
}

// outcome tells a Refusal from an error after which the reparent may still be running.
func outcome(vtctld string, name shard.Name, err error) error {
	switch answer := status.Convert(err); answer.Code() {
	case codes.OK:
		return nil
	case codes.Unknown, codes.FailedPrecondition, codes.Internal, codes.InvalidArgument, codes.NotFound, codes.Aborted:
		return &Refusal{Message: answer.Message()}
	default:
		return explain(vtctld, "reparent shard "+name.String(), err)
	}
}
