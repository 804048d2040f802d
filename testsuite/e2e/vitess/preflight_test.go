package vitess_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

const firstPool = "/spec/keyspaces/0/partitionings/0/equal/shardTemplate/tabletPools/0"

func (s *site) requireRefused(plan, text string) {
	s.t.Helper()
	require.Contains(s.t, s.Start("plan", plan).RequireExit(2).Output(), text)
}

// vitessio/vitess#19034 is a skipped major version.
func TestThePreflightRefusesAnUnsafeChangeToAVitessCluster(t *testing.T) {
	s := install(t, vitess.Layout{Operator: true, Shards: 2})
	shown := s.Run("plan", s.plan(next, next)).Output()
	for _, text := range []string{next, "shard commerce/-80", "the other shards", "the control components", "the gates of cell zone1"} {
		require.Contains(t, shown, text)
	}
	s.requireRefused(s.plan("vitess/lite:v26.0.0", vitess.Image), "more than one major version")
	s.requireRefused(s.tier("patch: [{op: add, path: "+firstPool+"/replicas, value: 2}]"), "shrinks the replica pool of shard commerce/")

	s.fake.Edit(vitess.Tablet{Cell: "far", UID: 1, Keyspace: vitess.Keyspace, Shard: "80-"}, func(t *fake.Tablet) { t.Hostname = "db.example.com" })
	s.requireRefused(s.plan(next, next), "db.example.com, which is no pod of cluster")
	s.ref.Require(t, referee.Untouched(s.tablets), referee.Untouched(s.gates))
}

func TestThePreflightRefusesToStopTheLastAckerAndWarnsOfWhatMayFail(t *testing.T) {
	s := install(t, vitess.Layout{
		GateFlags: []string{"--enable-buffer=false", "--onterm_timeout=30s"}, Pools: []vitess.Pool{{Cell: "zone1", Type: "replica", Replicas: 2}},
	})
	s.fake.SetWorkflow("move", "Running", "")
	s.requireRefused(s.plan(next, next), "the last semi-sync acker")
	s.requireRefused(s.tier("tablets: {selector: component=vttablet, images: {tablet: x}}"), `tablets.images: no workload has a container named "tablet"`)

	refused := s.Start("plan", s.plan(next, next, "allowBlockedWrites: true")).RequireExit(2).Output()
	for _, field := range []string{"allowUnbufferedReparents", "allowFailedReplicaReads"} {
		require.Contains(t, refused, "accept that with "+field+": true")
	}
	accepting := s.plan(next, next, "allowBlockedWrites: true", "allowUnbufferedReparents: true", "allowFailedReplicaReads: true")
	shown := s.Run("plan", accepting).Output()
	for _, warning := range []string{"writes will stop", "don't buffer", "commerce.move is running", "REPLICA reads in cell zone1", "above --onterm-timeout"} {
		require.Contains(t, shown, warning)
	}
}

func TestThePreflightWaitsOutAGateThatDoesNotAnswer(t *testing.T) {
	for tier, plan := range map[string]func(*site) string{
		"vitess": func(s *site) string { return s.plan(next, next) },
		"workloads": func(s *site) string {
			return s.Plan(`tiers: [{name: gates, workloads: {namespace: $NAMESPACE, names: [deployment/vtgate-zone1], images: {vtgate: "` + next + `"}}}]`)
		},
	} {
		t.Run(tier, func(t *testing.T) {
			s := install(t, vitess.Layout{})
			s.fake.SilenceGates(true)
			s.requireRefused(plan(s), "a gate does not answer")

			s.Worker()
			s.Start("run", plan(s))
			isOutage := func(event rollout.Event) bool { return strings.Contains(event.Text, "for an outage to end") }
			s.follow(func(status rollout.Status) bool { return slices.ContainsFunc(status.Events, isOutage) })
			s.fake.SilenceGates(false)

			s.reach(rollout.Completed)
		})
	}
}

func TestThePreflightRefusesAVtctldThatCannotReparentAndAnOlderMySQL(t *testing.T) {
	s := install(t, vitess.Layout{MySQLImage: "mysql:8.0.40"})
	s.requireRefused(s.tier(`tablets: {selector: component=vttablet, images: {mysqld: "mysql:8.0.30"}}`), "whose data mysql:8.0.30 can't open")

	s.Worker()
	s.roll(s.tier("tablets: {selector: component=vttablet}", `control: {selector: component=vtctld, images: {vtctld: "vitess/vtctld:`+fake.Bare+`"}}`))
	s.requireRefused(s.plan(next, next), "it can't run vtctldclient")
}

func TestAVtctldIsReachedWithTLSAndCredentialsAndMustServeThisCluster(t *testing.T) {
	s := install(t, vitess.Layout{})
	other := installOn(t, suite.Service(t), vitess.Layout{})
	secured := httptest.NewTLSServer(nil)
	defer secured.Close()
	authority := s.File("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secured.Certificate().Raw})))
	right, wrong := s.File("right", "sesame\n"), s.File("wrong", "guess")
	own := serveSecurely(t, s.fake, secured.TLS.Certificates[0])
	endpoint := func(name, address, password string) string {
		return fmt.Sprintf("  - {name: %s, vtctld: %q, username: stagger, passwordFile: %q, tls: {caFile: %q}}\n", name, address, password, authority)
	}
	s.Settings("endpoints:\n" + endpoint("own", own, right) + endpoint("locked", own, wrong) +
		endpoint("other", serveSecurely(t, other.fake, secured.TLS.Certificates[0]), right))

	require.Contains(t, s.Run("plan", s.plan(next, next, "vtctld: own")).Output(), "its death during a reparent can fail queries")
	s.requireRefused(s.plan(next, next, "vtctld: locked"), "check the endpoint's username")
	s.requireRefused(s.plan(next, next, "vtctld: other"), "it serves another Vitess cluster: none of its 3 tablets")

	// Two clusters may well give their pods the same names.
	for i := range 3 {
		other.edit("-", i, func(t *fake.Tablet) { t.Hostname, t.Term = t.Pod, t.Term.AddDate(0, 0, -1) })
	}
	s.requireRefused(s.plan(next, next, "vtctld: other"), "the gates here see other primaries")

	s.Worker()
	s.roll(s.plan(next, next, "vtctld: own"))
	s.requireSafe(referee.ReplacedOnce(s.tablets))
}

func serveSecurely(t *testing.T, served *fake.Vitess, certificate tls.Certificate) (address string) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := served.Server(grpc.Creds(credentials.NewServerTLSFromCert(&certificate)), grpc.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			given := slices.Concat(metadata.ValueFromIncomingContext(ctx, "username"), metadata.ValueFromIncomingContext(ctx, "password"))
			if !slices.Equal(given, []string{"stagger", "sesame"}) {
				return nil, status.Error(codes.PermissionDenied, "auth failure")
			}
			return handle(ctx, request)
		}))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}
