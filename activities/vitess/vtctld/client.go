// Package vtctld reads a Vitess topology and reparents shards, through vtctld's gRPC service.
//
// Begin with Client. read.go turns vtctld's answers into the types of package shard, reparent.go and pod.go move a primary,
// and write.go has the other calls that change something.
package vtctld

import (
	"context"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"vitess.io/vitess/go/vt/proto/vtctlservice"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

const (
	readTimeout = 15 * time.Second
	// maxMessage leaves room for the list of all tablets of a large Vitess cluster.
	maxMessage = 64 << 20
)

// Client is a connection to a vtctld. It reconnects by itself.
type Client struct {
	name string
	conn *grpc.ClientConn
	api  vtctlservice.VtctldClient
}

// At connects to an endpoint of the settings.
func At(endpoint config.Endpoint) (*Client, error) {
	name := "vtctld " + endpoint.Name
	transport := insecure.NewCredentials()
	if endpoint.TLS != nil {
		secure, err := endpoint.TLS.Config()
		if err != nil {
			return nil, rollout.Fail(name, "%v", err)
		}
		transport = credentials.NewTLS(secure)
	}
	var options []grpc.DialOption
	if endpoint.Username != "" {
		options = append(options, grpc.WithPerRPCCredentials(staticAuth{endpoint}))
	}
	return connect(name, endpoint.Vtctld, transport, options...)
}

// Through connects with a dialer that finds a vtctld pod anew for each connection.
func Through(dial func(context.Context) (net.Conn, error)) (*Client, error) {
	return connect("vtctld", "passthrough:///vtctld", insecure.NewCredentials(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }))
}

func connect(name, target string, transport credentials.TransportCredentials, options ...grpc.DialOption) (*Client, error) {
	// vtctld is itself rolled, and gRPC's usual backoff of up to two minutes would outlast that by far.
	retries := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second}
	conn, err := grpc.NewClient(target, append(options,
		grpc.WithTransportCredentials(transport),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: readTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
	)...)
	if err != nil {
		return nil, rollout.Fail(name, "%v", err)
	}
	return &Client{name: name, conn: conn, api: vtctlservice.NewVtctldClient(conn)}, nil
}

// Close ends the connection.
func (c *Client) Close() { _ = c.conn.Close() }

// explain turns the errors that waiting won't cure into failures.
func explain(vtctld, action string, err error) error {
	switch answer := status.Convert(err); answer.Code() {
	case codes.Unauthenticated, codes.PermissionDenied:
		return rollout.Fail(vtctld, "it refused to %s (%s): check the endpoint's username, passwordFile and tls in the settings",
			action, answer.Message())
	case codes.Unimplemented:
		return rollout.Fail(vtctld, "it can't %s (%s): check that it runs with --service-map grpc-vtctld", action, answer.Message())
	default:
		return fmt.Errorf("ask %s to %s: %w", vtctld, action, err)
	}
}

// staticAuth is Vitess's static authentication. The password is read for each call, so that it can be rotated.
type staticAuth struct{ endpoint config.Endpoint }

func (a staticAuth) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	password, err := a.endpoint.Password()
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	return map[string]string{"username": a.endpoint.Username, "password": password}, nil
}

// RequireTransportSecurity is false as in Vitess's own client: a mesh may be what encrypts the connection.
func (staticAuth) RequireTransportSecurity() bool { return false }
