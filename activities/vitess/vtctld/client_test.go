package vtctld

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"vitess.io/vitess/go/vt/proto/replicationdata"
	"vitess.io/vitess/go/vt/proto/topodata"
	"vitess.io/vitess/go/vt/proto/vtctldata"
	"vitess.io/vitess/go/vt/proto/vtctlservice"
	"vitess.io/vitess/go/vt/proto/vttime"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

var errUnreachable = status.Error(codes.Unavailable, "unreachable")

// stub is a vtctld with one shard, of the primary a-1 and the replica a-2, and with the keyspaces up and down.
type stub struct {
	vtctlservice.VtctldClient
	// silent is the UID of a tablet that does not answer.
	silent       uint32
	backupsError error
}

func (stub) GetShard(context.Context, *vtctldata.GetShardRequest, ...grpc.CallOption) (*vtctldata.GetShardResponse, error) {
	record := &topodata.Shard{PrimaryAlias: aliasOf("a-1"), IsPrimaryServing: true}
	return &vtctldata.GetShardResponse{Shard: &vtctldata.Shard{Shard: record}}, nil
}

func (stub) GetTablets(_ context.Context, request *vtctldata.GetTabletsRequest, _ ...grpc.CallOption) (*vtctldata.GetTabletsResponse, error) {
	if !request.Strict {
		return nil, errors.New("a cell could be left out")
	}
	return &vtctldata.GetTabletsResponse{Tablets: []*topodata.Tablet{
		{Alias: aliasOf("a-1"), Type: topodata.TabletType_PRIMARY}, {Alias: aliasOf("a-2"), Type: topodata.TabletType_REPLICA},
	}}, nil
}

func (s stub) GetFullStatus(_ context.Context, request *vtctldata.GetFullStatusRequest, _ ...grpc.CallOption) (*vtctldata.GetFullStatusResponse, error) {
	if request.TabletAlias.Uid == s.silent {
		return nil, errUnreachable
	}
	return &vtctldata.GetFullStatusResponse{}, nil
}

func (s stub) ShardReplicationPositions(
	context.Context, *vtctldata.ShardReplicationPositionsRequest, ...grpc.CallOption,
) (*vtctldata.ShardReplicationPositionsResponse, error) {
	if s.backupsError != nil {
		return nil, s.backupsError
	}
	statuses := map[string]*replicationdata.Status{Alias("a", 2): {BackupRunning: true}}
	return &vtctldata.ShardReplicationPositionsResponse{ReplicationStatuses: statuses}, nil
}

func (stub) GetKeyspaces(context.Context, *vtctldata.GetKeyspacesRequest, ...grpc.CallOption) (*vtctldata.GetKeyspacesResponse, error) {
	return &vtctldata.GetKeyspacesResponse{Keyspaces: []*vtctldata.Keyspace{{Name: "down"}, {Name: "up"}}}, nil
}

func (stub) GetWorkflows(_ context.Context, request *vtctldata.GetWorkflowsRequest, _ ...grpc.CallOption) (*vtctldata.GetWorkflowsResponse, error) {
	if request.Keyspace == "down" {
		return nil, errUnreachable
	}
	workflow := func(name, state, message string) *vtctldata.Workflow {
		streams := &vtctldata.Workflow_ShardStream{Streams: []*vtctldata.Workflow_Stream{{State: state, Message: message}}}
		return &vtctldata.Workflow{Name: name, ShardStreams: map[string]*vtctldata.Workflow_ShardStream{"-": streams}}
	}
	return &vtctldata.GetWorkflowsResponse{Workflows: []*vtctldata.Workflow{
		workflow("copy", "Running", ""), workflow("switch", "Stopped", "stopped for cutover"), workflow("over", "Stopped", "FROZEN"),
	}}, nil
}

func TestWhatAShardsReadingSaysOfAReplica(t *testing.T) {
	everyTablet := func(shard.Record) bool { return true }
	for name, c := range map[string]struct {
		vtctld stub
		ask    func(shard.Record) bool
		want   shard.Status
	}{
		"an online backup is found":         {stub{}, everyTablet, shard.Status{Answered: true, BackingUp: true}},
		"or else is not ruled out":          {stub{backupsError: errUnreachable}, everyTablet, shard.Status{Answered: true, BackupUnknown: true}},
		"a silent tablet is no error":       {stub{silent: 2}, everyTablet, shard.Status{}},
		"a tablet with no pod is not asked": {stub{}, func(r shard.Record) bool { return r.Type == shard.Primary }, shard.Status{}},
	} {
		reading, err := (&Client{api: c.vtctld}).Shard(t.Context(), shard.Name{}, c.ask)
		require.NoError(t, err, name)
		require.Equal(t, "a-0000000001", reading.Primary, name)
		require.Equal(t, c.want, reading.Statuses["a-0000000002"], name)
	}
}

func TestAKeyspaceThatCannotBeAskedHidesNoOthersWorkflows(t *testing.T) {
	workflows, err := (&Client{api: stub{}}).Workflows(t.Context())
	require.ErrorIs(t, err, errUnreachable)
	require.Equal(t, []Workflow{
		{Name: "up.copy", Target: "up", Running: true}, {Name: "up.switch", Target: "up", CuttingOver: true}, {Name: "up.over", Target: "up"},
	}, workflows)
}

func TestAReparentIsRefusedOnlyIfItIsKnownToBeOver(t *testing.T) {
	for code, want := range map[codes.Code]string{
		codes.OK: "done", codes.Unknown: "refused", codes.FailedPrecondition: "refused",
		codes.Unavailable: "unknown", codes.DeadlineExceeded: "unknown", codes.Canceled: "unknown",
		codes.PermissionDenied: "halts", codes.Unauthenticated: "halts", codes.Unimplemented: "halts",
	} {
		err := outcome("vtctld", shard.Name{}, status.Error(code, "why"))
		_, refused := errors.AsType[*Refusal](err)
		_, halts := errors.AsType[*rollout.Failure](err)
		got := map[string]bool{"done": err == nil, "refused": refused, "halts": halts, "unknown": err != nil && !refused && !halts}
		require.True(t, got[want], "%s gives %v", code, err)
	}
}

func TestASecondPrimaryIsRecognisedByItsTerm(t *testing.T) {
	hidden := &topodata.Tablet{Type: topodata.TabletType_UNKNOWN}
	require.NotEqual(t, shard.Primary, recordOf(hidden).Type)
	hidden.PrimaryTermStartTime = &vttime.Time{Seconds: 1}
	require.Equal(t, shard.Primary, recordOf(hidden).Type)
}

func TestATabletsStatus(t *testing.T) {
	for name, c := range map[string]struct {
		full *replicationdata.FullStatus
		want shard.Status
	}{
		"a delay on purpose is no lag": {
			&replicationdata.FullStatus{ReplicationStatus: &replicationdata.Status{
				IoState: threadRunning, SqlState: threadRunning, SqlDelay: 60, ReplicationLagSeconds: 62,
			}},
			shard.Status{Answered: true, Replicating: true, Delay: time.Minute, Lag: 2 * time.Second},
		},
		"replication takes both threads": {
			&replicationdata.FullStatus{ReplicationStatus: &replicationdata.Status{IoState: threadRunning}}, shard.Status{Answered: true},
		},
		"semi-sync needs at least one ack": {&replicationdata.FullStatus{SemiSyncPrimaryEnabled: true}, shard.Status{Answered: true, AcksNeeded: 1}},
		"and none while it is off":         {&replicationdata.FullStatus{SemiSyncWaitForReplicaCount: 2}, shard.Status{Answered: true}},
	} {
		require.Equal(t, c.want, statusOf(c.full), name)
	}
}

func TestAnAliasSurvivesACellWithDashes(t *testing.T) {
	require.Equal(t, "eu-west-1-4000000001", aliasText(aliasOf(Alias("eu-west-1", 4000000001))))
	require.Nil(t, aliasOf(""))
}
