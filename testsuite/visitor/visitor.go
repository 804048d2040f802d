// Package visitor finds the ports of a process, and tries what a client gets from them. It needs Linux's /proc.
package visitor

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// Ports returns the addresses at which a process listens. It fails the test unless all are TCP on 127.0.0.1, since those
// are the only ones that Visit can judge.
func Ports(tb testing.TB, pid int) []string {
	tb.Helper()
	proc, err := procfs.NewDefaultFS()
	require.NoError(tb, err)
	process, err := proc.Proc(pid)
	require.NoError(tb, err)
	open, err := process.FileDescriptorTargets()
	require.NoError(tb, err)
	isOwn := func(inode uint64) bool { return slices.Contains(open, fmt.Sprintf("socket:[%d]", inode)) }

	tcp, err := proc.NetTCP() //nolint:staticcheck // Netlink is faster, but needs a kernel module that not every machine has.
	require.NoError(tb, err)
	udp, err := proc.NetUDP()
	require.NoError(tb, err)
	unix, err := proc.NetUNIX()
	require.NoError(tb, err)
	// A kernel without IPv6 lacks these two.
	tcp6, _ := proc.NetTCP6() //nolint:staticcheck // Netlink is faster, but needs a kernel module that not every machine has.
	udp6, _ := proc.NetUDP6()
	for _, socket := range slices.Concat(udp, udp6) {
		require.False(tb, isOwn(socket.Inode), "it has the UDP port %d", socket.LocalPort)
	}
	for _, socket := range unix.Rows {
		require.False(tb, isOwn(socket.Inode) && socket.Path != "", "it has the Unix socket %s", socket.Path)
	}
	const listening = 10
	var addresses []string
	for _, socket := range slices.Concat(tcp, tcp6) {
		if socket.St == listening && isOwn(socket.Inode) {
			require.Equal(tb, "127.0.0.1", socket.LocalAddr.String(), "port %d", socket.LocalPort)
			addresses = append(addresses, net.JoinHostPort("127.0.0.1", strconv.FormatUint(socket.LocalPort, 10)))
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// Visit sends a request to an address in each protocol that Stagger speaks, and names those in which any answer came,
// even an error. Over TLS it shows the given certificates.
func Visit(ctx context.Context, address string, certificates ...tls.Certificate) (answered []string) {
	if answersHTTP(ctx, address) {
		answered = append(answered, "HTTP")
	}
	if answersGRPC(ctx, address, insecure.NewCredentials()) {
		answered = append(answered, "gRPC")
	}
	if answersGRPC(ctx, address, credentials.NewTLS(&tls.Config{InsecureSkipVerify: true, Certificates: certificates})) {
		answered = append(answered, "gRPC over TLS")
	}
	return answered
}

func answersHTTP(ctx context.Context, address string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address, nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	return err == nil && response.Body.Close() == nil
}

func answersGRPC(ctx context.Context, address string, transport credentials.TransportCredentials) bool {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(transport))
	if err != nil {
		return false
	}
	defer conn.Close()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return status.Code(err) != codes.Unavailable
}
