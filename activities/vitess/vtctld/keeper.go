package vtctld

import (
	"context"
	"log/slog"
	"net"
	"syscall"

	"google.golang.org/grpc/credentials"
	"vitess.io/vitess/go/vt/proto/vtctlservice"
)

// seeThrough makes a call that goes on when its activity is cancelled, and even when this process is killed.
//
// vtctld drops a reparent as soon as its caller's connection closes. Dropped during the demotion, the reparent is
// undone, and the gates then fail the queries that they had buffered for a new primary. So the call gets a connection of
// its own, which another process keeps open for as long as the call may take.
func (c *Client) seeThrough(ctx context.Context, call func(context.Context, vtctlservice.VtctldClient) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ReparentTimeout)
	defer cancel()
	conn, err := c.dial(kept{c.transport, ctx})
	if err != nil {
		return err
	}
	defer conn.Close()
	return call(ctx, vtctlservice.NewVtctldClient(conn))
}

// kept gives each connection a keeper before anything is sent on it. gRPC shows a connection that it has dialed only to
// its credentials.
type kept struct {
	credentials.TransportCredentials
	call context.Context
}

func (k kept) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if err := keep(k.call, socketsOf(conn)); err != nil {
		slog.WarnContext(ctx, "If this process is killed during the reparent, the next worker will have to finish it", "error", err)
	}
	return k.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func (k kept) Clone() credentials.TransportCredentials {
	return kept{k.TransportCredentials.Clone(), k.call}
}

// socketsOf returns the sockets under a connection, which may be a port-forward.
func socketsOf(conn net.Conn) []syscall.RawConn {
	switch conn := conn.(type) {
	case interface{ Sockets() []syscall.RawConn }:
		return conn.Sockets()
	case syscall.Conn:
		if socket, err := conn.SyscallConn(); err == nil {
			return []syscall.RawConn{socket}
		}
	}
	return nil
}
