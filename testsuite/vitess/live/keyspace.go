package live

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"vitess.io/vitess/go/vt/proto/query"
	"vitess.io/vitess/go/vt/proto/topodata"
	"vitess.io/vitess/go/vt/proto/vschema"
	"vitess.io/vitess/go/vt/proto/vtctldata"
	"vitess.io/vitess/go/vt/proto/vtctlservice"

	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

type vtctld = vtctlservice.VtctldClient

// ask repeats a call to whichever vtctld is Ready until it succeeds, or finds that it has been done.
func (v *Vitess) ask(ctx context.Context, call func(context.Context, vtctld) error) error {
	return sandbox.Until(ctx, func(ctx context.Context) error {
		address, err := v.VtctldAddress(ctx)
		if err != nil {
			return err
		}
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := call(ctx, vtctlservice.NewVtctldClient(conn)); err != nil && !strings.Contains(err.Error(), "already exists") {
			return err
		}
		return nil
	})
}

func (v *Vitess) initialize(ctx context.Context) error {
	for _, call := range []func(context.Context, vtctld) error{v.addCell, v.createKeyspace, v.startTablets, v.registered, v.elect, createTable, shardTable} {
		if err := v.ask(ctx, call); err != nil {
			return err
		}
	}
	v.cluster.ReleaseAll(v.namespace)
	return v.Layout.WaitPods(ctx, v.cluster, v.namespace)
}

func (v *Vitess) addCell(ctx context.Context, api vtctld) error {
	_, err := api.AddCellInfo(ctx, &vtctldata.AddCellInfoRequest{
		Name: v.Layout.Cells()[0], CellInfo: &topodata.CellInfo{ServerAddress: v.topo, Root: "/vitess/cell"},
	})
	return err
}

func (v *Vitess) createKeyspace(ctx context.Context, api vtctld) error {
	_, err := api.CreateKeyspace(ctx, &vtctldata.CreateKeyspaceRequest{Name: vitess.Keyspace, DurabilityPolicy: v.Layout.Durability})
	return err
}

// setDurability is for a keyspace that its first tablet has created.
func (v *Vitess) setDurability(ctx context.Context, api vtctld) error {
	_, err := api.SetKeyspaceDurabilityPolicy(ctx,
		&vtctldata.SetKeyspaceDurabilityPolicyRequest{Keyspace: vitess.Keyspace, DurabilityPolicy: v.Layout.Durability})
	return err
}

func (v *Vitess) startTablets(ctx context.Context, _ vtctld) error {
	return v.release(ctx, "vttablet", v.Layout.TabletCount())
}

func (v *Vitess) elect(ctx context.Context, api vtctld) error {
	listed, err := api.GetTablets(ctx, &vtctldata.GetTabletsRequest{})
	if err != nil {
		return err
	}
	for _, shard := range vitess.ShardNames(v.Layout.Shards) {
		tablets := slices.DeleteFunc(slices.Clone(listed.Tablets), func(t *topodata.Tablet) bool { return t.Shard != shard })
		if slices.ContainsFunc(tablets, func(t *topodata.Tablet) bool { return t.Type == topodata.TabletType_PRIMARY }) {
			continue
		}
		if _, err := api.PlannedReparentShard(ctx, &vtctldata.PlannedReparentShardRequest{
			Keyspace: vitess.Keyspace, Shard: shard, NewPrimary: tablets[0].Alias,
		}); err != nil {
			return err
		}
	}
	return nil
}

func (v *Vitess) registered(ctx context.Context, api vtctld) error {
	return countTablets(ctx, api, topodata.TabletType_UNKNOWN, v.Layout.TabletCount())
}

func (v *Vitess) elected(ctx context.Context, api vtctld) error {
	return countTablets(ctx, api, topodata.TabletType_PRIMARY, v.Layout.Shards)
}

// countTablets fails until there are so many tablets of a type, or for UNKNOWN of any.
func countTablets(ctx context.Context, api vtctld, kind topodata.TabletType, want int) error {
	listed, err := api.GetTablets(ctx, &vtctldata.GetTabletsRequest{TabletType: kind})
	if err == nil && len(listed.Tablets) < want {
		return fmt.Errorf("%d of %d tablets are there", len(listed.Tablets), want)
	}
	return err
}

func createTable(ctx context.Context, api vtctld) error {
	_, err := api.ApplySchema(ctx, &vtctldata.ApplySchemaRequest{
		Keyspace: vitess.Keyspace, Sql: []string{"create table if not exists orders (id bigint primary key)"},
	})
	return err
}

func shardTable(ctx context.Context, api vtctld) error {
	_, err := api.ApplyVSchema(ctx, &vtctldata.ApplyVSchemaRequest{Keyspace: vitess.Keyspace, VSchema: &vschema.Keyspace{
		Sharded: true, Vindexes: map[string]*vschema.Vindex{"hash": {Type: "xxhash"}},
		Tables: map[string]*vschema.Table{"orders": {ColumnVindexes: []*vschema.ColumnVindex{{Column: "id", Name: "hash"}}}},
	}})
	if err == nil {
		_, err = api.RebuildKeyspaceGraph(ctx, &vtctldata.RebuildKeyspaceGraphRequest{Keyspace: vitess.Keyspace})
	}
	return err
}

// VtctldAddress returns the address of the vtctld that is Ready now.
func (v *Vitess) VtctldAddress(ctx context.Context) (string, error) {
	pods, err := v.cluster.WaitPods(ctx, v.namespace, v.Layout.Select("vtctld"), 1, sandbox.IsReady)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(pods[0].Status.PodIP, strconv.Itoa(vitess.GRPCPort)), nil
}

// Primaries returns the alias of each shard's primary.
func (v *Vitess) Primaries(ctx context.Context) (map[string]string, error) {
	primaries := map[string]string{}
	return primaries, v.ask(ctx, func(ctx context.Context, api vtctld) error {
		listed, err := api.FindAllShardsInKeyspace(ctx, &vtctldata.FindAllShardsInKeyspaceRequest{Keyspace: vitess.Keyspace})
		for name, shard := range listed.GetShards() {
			alias := shard.Shard.PrimaryAlias
			primaries[name] = vitess.Tablet{Cell: alias.GetCell(), UID: alias.GetUid()}.Alias()
		}
		return err
	})
}

// Promotions counts each shard's changes of primary, from its reparent journal.
func (v *Vitess) Promotions(ctx context.Context) (map[string]int, error) {
	counts := map[string]int{}
	return counts, v.ask(ctx, func(ctx context.Context, api vtctld) error {
		primaries, err := api.GetTablets(ctx, &vtctldata.GetTabletsRequest{TabletType: topodata.TabletType_PRIMARY})
		for _, primary := range primaries.GetTablets() {
			journal, err := api.ExecuteFetchAsDBA(ctx, &vtctldata.ExecuteFetchAsDBARequest{
				TabletAlias: primary.Alias, MaxRows: 1000, Query: "select primary_alias from _vt.reparent_journal order by time_created_ns",
			})
			if err != nil {
				return err
			}
			samePrimary := func(a, b *query.Row) bool { return bytes.Equal(a.Values, b.Values) }
			counts[primary.Shard] = len(slices.CompactFunc(journal.Result.Rows, samePrimary))
		}
		return err
	})
}
