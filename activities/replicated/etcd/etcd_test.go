package etcd

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/driver/drivertest"
)

// threeMembers has the IDs 1 to 3, of which the first leads.
func threeMembers() driver.Answers[report] {
	var members []*etcdserverpb.Member
	for i := range 3 {
		members = append(members, &etcdserverpb.Member{ID: uint64(i + 1), Name: fmt.Sprint("db-", i)})
	}
	reports := driver.Answers[report]{Of: map[string]report{}, Errors: map[string]error{}}
	for _, member := range members {
		status := &etcdserverpb.StatusResponse{Header: &etcdserverpb.ResponseHeader{MemberId: member.ID}, Leader: 1}
		reports.Of[member.Name] = report{StatusResponse: status, members: members, caughtUp: true}
	}
	return reports
}

func TestWhatAViewOfEtcdAllows(t *testing.T) {
	type reports = driver.Answers[report]
	for behaviour, c := range map[string]struct {
		edit func(reports)
		want drivertest.Expect
	}{
		"followers go, and the leader hands over": {func(reports) {}, drivertest.Expect{"db-0": "hand over to db-1", "db-1": "stop"}},
		"a silent member keeps the others": {
			func(r reports) { delete(r.Of, "db-2"); r.Errors["db-2"] = context.DeadlineExceeded },
			drivertest.Expect{"db-1": "wait: the quorum to have 2 in sync without db-1: db-2 does not answer in time"},
		},
		"so does one that has lost the leader": {
			func(r reports) { r.Of["db-2"].Leader = 0 }, drivertest.Expect{"db-1": "wait: the quorum to have 2 in sync without db-1: db-2 does not follow"},
		},
		"a learner has no vote": {
			func(r reports) { r.Of["db-0"].members[2].IsLearner = true }, drivertest.Expect{"db-2": "stop", "db-1": "refuse: the quorum needs 2"},
		},
		"a member with no pod counts, and nothing shows that it is in sync": {
			func(r reports) {
				r.Of["db-2"].Header.MemberId = 9
				r.Of["db-0"].members[2].Name = "elsewhere"
			},
			drivertest.Expect{"db-1": "wait: the quorum to have 2 in sync without db-1: member 3 is not in sync", "db-2": "wait: db-2 to catch up; it is not a member"},
		},
		"an alarm keeps all": {
			func(r reports) { r.Of["db-0"].Errors = []string{"NOSPACE"} }, drivertest.Expect{"db-1": "wait: etcd's alarm to be cleared: NOSPACE"},
		},
	} {
		t.Run(behaviour, func(t *testing.T) {
			pods, said := drivertest.Pods(t, 3, "etcd"), threeMembers()
			c.edit(said)
			c.want.Require(t, viewOf(pods, said, said.Of["db-0"]), pods)
		})
	}
}

// stuck answers all but reads.
type stuck struct {
	etcdserverpb.UnimplementedKVServer
	etcdserverpb.UnimplementedClusterServer
	etcdserverpb.UnimplementedMaintenanceServer
	report report
}

func (s *stuck) Status(context.Context, *etcdserverpb.StatusRequest) (*etcdserverpb.StatusResponse, error) {
	return s.report.StatusResponse, nil
}

func (s *stuck) MemberList(context.Context, *etcdserverpb.MemberListRequest) (*etcdserverpb.MemberListResponse, error) {
	return &etcdserverpb.MemberListResponse{Members: s.report.members}, nil
}

func (s *stuck) Range(ctx context.Context, _ *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// In etcd-io/etcd#9566 a read that is dropped during a change of leader holds up the later ones.
func TestAMemberWhoseReadsHangIsNotBack(t *testing.T) {
	member, server := &stuck{report: threeMembers().Of["db-0"]}, grpc.NewServer()
	etcdserverpb.RegisterKVServer(server, member)
	etcdserverpb.RegisterClusterServer(server, member)
	etcdserverpb.RegisterMaintenanceServer(server, member)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	pods := drivertest.Pods(t, 3, "etcd")
	pods[0].Link = drivertest.Link{Address: listener.Addr().String()}

	view, err := Driver{}.Observe(t.Context(), pods)

	require.NoError(t, err)
	require.Equal(t, "lags by more than 50ms", view.Members["db-0"].NotBack)
	require.Empty(t, view.Groups[0].InSync)
}

func TestEtcdTakesOneMinorVersionAtATimeAndNoneBack(t *testing.T) {
	step := func(from, to, format string) driver.Step {
		return Driver{}.Step(driver.SeriesOf(from), driver.SeriesOf(to), format)
	}
	require.NotEmpty(t, step("3.5", "3.6", "3.5.0").Irreversible)
	require.Contains(t, step("3.4", "3.6", "3.4.0").Impossible, "skips")
	require.Contains(t, step("3.6", "3.5", "3.6.0").Impossible, "downgrade")
	require.Zero(t, step("3.6", "3.5", "3.5.0"))
}
