package vtctld

import (
	"context"

	"vitess.io/vitess/go/vt/proto/vtctldata"
)

// StartReplication starts a replica's replication, if it is stopped.
func (c *Client) StartReplication(ctx context.Context, alias string) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if _, err := c.api.StartReplication(ctx, &vtctldata.StartReplicationRequest{TabletAlias: aliasOf(alias)}); err != nil {
		return explain(c.name, "start replication on "+alias, err)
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
		return explain(c.name, "turn fast shutdown off on "+alias, err)
	}
	return nil
}
