package vtctld

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"vitess.io/vitess/go/vt/proto/replicationdata"
	"vitess.io/vitess/go/vt/proto/topodata"
	"vitess.io/vitess/go/vt/proto/vtctldata"
	"vitess.io/vitess/go/vt/proto/vttime"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/vitess/shard"
)

const (
	// statusTimeout is short because vtctld waits long for a tablet whose pod is gone.
	statusTimeout = 4 * time.Second
	// threadRunning is the state of a replication thread that is connected and working.
	threadRunning = 3
)

// Records lists every tablet of the topology.
func (c *Client) Records(ctx context.Context) ([]shard.Record, error) {
	return c.records(ctx, shard.Name{})
}

// records lists the tablets of a shard, or all for the zero name.
func (c *Client) records(ctx context.Context, name shard.Name) ([]shard.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	// Without Strict, the tablets of a cell that can't be reached are left out silently.
	answer, err := c.api.GetTablets(ctx, &vtctldata.GetTabletsRequest{Keyspace: name.Keyspace, Shard: name.Shard, Strict: true})
	if err != nil {
		return nil, explain(c.name, "list tablets", err)
	}
	records := make([]shard.Record, len(answer.Tablets))
	for i, tablet := range answer.Tablets {
		records[i] = recordOf(tablet)
	}
	return records, nil
}

// Durability returns a keyspace's durability policy.
func (c *Client) Durability(ctx context.Context, keyspace string) (shard.Durability, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	answer, err := c.api.GetKeyspace(ctx, &vtctldata.GetKeyspaceRequest{Keyspace: keyspace})
	if err != nil {
		return "", explain(c.name, "read keyspace "+keyspace, err)
	}
	return shard.Durability(answer.GetKeyspace().GetKeyspace().GetDurabilityPolicy()), nil
}

// Regions returns the aliases of cells.
func (c *Client) Regions(ctx context.Context) (regions shard.Regions, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	answer, err := c.api.GetCellsAliases(ctx, &vtctldata.GetCellsAliasesRequest{})
	if err != nil {
		return nil, explain(c.name, "list the aliases of cells", err)
	}
	for _, alias := range answer.Aliases {
		regions = append(regions, alias.Cells)
	}
	return regions, nil
}

// Serves reports whether a shard's primary is meant to serve, which that of a Reshard's idle side is not.
func (c *Client) Serves(ctx context.Context, name shard.Name) (bool, error) {
	record, err := c.shardRecord(ctx, name)
	return record.GetIsPrimaryServing(), err
}

func (c *Client) shardRecord(ctx context.Context, name shard.Name) (*topodata.Shard, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	answer, err := c.api.GetShard(ctx, &vtctldata.GetShardRequest{Keyspace: name.Keyspace, ShardName: name.Shard})
	if err != nil {
		return nil, explain(c.name, "read shard "+name.String(), err)
	}
	return answer.GetShard().GetShard(), nil
}

// Shard reads a shard's records, and the status of each tablet for which ask is true. What belongs to the keyspace is
// left out.
func (c *Client) Shard(ctx context.Context, name shard.Name, ask func(shard.Record) bool) (shard.Reading, error) {
	reading := shard.Reading{Name: name, Statuses: map[string]shard.Status{}}
	own, err := c.shardRecord(ctx, name)
	if err != nil {
		return reading, err
	}
	reading.Primary = aliasText(own.GetPrimaryAlias())
	reading.Resharding = !own.GetIsPrimaryServing()
	if reading.Records, err = c.records(ctx, name); err != nil {
		return reading, err
	}
	var (
		mu    sync.Mutex
		group contain.Group
	)
	for _, record := range reading.Records {
		if ask(record) {
			group.Go(func() error {
				status := c.status(ctx, record.Alias)
				mu.Lock()
				defer mu.Unlock()
				reading.Statuses[record.Alias] = status
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return reading, err
	}
	c.findBackups(ctx, reading)
	return reading, nil
}

// status returns the zero Status for a tablet that does not answer.
func (c *Client) status(ctx context.Context, alias string) shard.Status {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answer, err := c.api.GetFullStatus(ctx, &vtctldata.GetFullStatusRequest{TabletAlias: aliasOf(alias)})
	if err != nil {
		return shard.Status{}
	}
	return statusOf(answer.GetStatus())
}

// findBackups looks for online backups, which change no tablet's type and which GetFullStatus never reports. The call
// fails while any tablet is down; the shard is then unhealthy anyway. It says nothing of the primary, whose backup shows once it
// has been reparented away from, which is before its pod is stopped.
func (c *Client) findBackups(ctx context.Context, reading shard.Reading) {
	for _, record := range reading.Records {
		if record.Type.Serves() && !reading.Statuses[record.Alias].Answered {
			return
		}
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	answer, err := c.api.ShardReplicationPositions(ctx,
		&vtctldata.ShardReplicationPositionsRequest{Keyspace: reading.Name.Keyspace, Shard: reading.Name.Shard})
	for alias, status := range reading.Statuses {
		status.BackingUp = answer.GetReplicationStatuses()[alias].GetBackupRunning()
		status.BackupUnknown = err != nil
		reading.Statuses[alias] = status
	}
}

func recordOf(tablet *topodata.Tablet) shard.Record {
	record := shard.Record{
		Alias: aliasText(tablet.Alias), Cell: tablet.GetAlias().GetCell(), Hostname: tablet.Hostname,
		Shard: shard.Name{Keyspace: tablet.Keyspace, Shard: tablet.Shard}, Type: TypeOf(int32(tablet.Type)),
		Term: timeOf(tablet.PrimaryTermStartTime), Started: timeOf(tablet.TabletStartTime),
	}
	// vtctld hides a second primary by reporting the one with the older term as UNKNOWN.
	if tablet.Type == topodata.TabletType_UNKNOWN && !record.Term.IsZero() {
		record.Type = shard.Primary
	}
	return record
}

// TypeOf names a tablet type, given its number in Vitess's protocol.
func TypeOf(number int32) shard.Type { return shard.Type(topodata.TabletType(number).String()) }

func statusOf(full *replicationdata.FullStatus) shard.Status {
	replication := full.GetReplicationStatus()
	delay := time.Duration(replication.GetSqlDelay()) * time.Second
	status := shard.Status{
		Answered: true, ServerUUID: full.GetServerUuid(), Version: full.GetVersion(), ReadOnly: full.GetReadOnly(),
		Leads:       full.GetTabletType() == topodata.TabletType_PRIMARY,
		DiskStalled: full.GetDiskStalled(), SourceUUID: replication.GetSourceUuid(),
		Replicating: replication.GetIoState() == threadRunning && replication.GetSqlState() == threadRunning,
		LagUnknown:  replication.GetReplicationLagUnknown(), Delay: delay,
		Lag:  time.Duration(replication.GetReplicationLagSeconds())*time.Second - delay,
		Acks: full.GetSemiSyncReplicaStatus(), Ackers: int(full.GetSemiSyncPrimaryClients()),
	}
	if full.GetSemiSyncPrimaryEnabled() {
		status.AcksNeeded = max(1, int(full.GetSemiSyncWaitForReplicaCount()))
	}
	return status
}

func timeOf(t *vttime.Time) time.Time {
	if t.GetSeconds() <= 0 {
		return time.Time{}
	}
	return time.Unix(t.Seconds, int64(t.Nanoseconds))
}

// Alias spells a tablet's alias as Vitess does.
func Alias(cell string, uid uint32) string { return fmt.Sprintf("%s-%010d", cell, uid) }

func aliasText(alias *topodata.TabletAlias) string {
	if alias == nil {
		return ""
	}
	return Alias(alias.Cell, alias.Uid)
}

func aliasOf(text string) *topodata.TabletAlias {
	dash := strings.LastIndex(text, "-")
	if dash < 0 {
		return nil
	}
	uid, _ := strconv.ParseUint(text[dash+1:], 10, 32)
	return &topodata.TabletAlias{Cell: text[:dash], Uid: uint32(uid)}
}
