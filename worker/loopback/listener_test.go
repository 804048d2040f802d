//go:build linux || darwin

package loopback

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheClientsOwnEndDecides(t *testing.T) {
	const owner, other = 501, 502
	client, server := netip.MustParseAddrPort("127.0.0.1:50000"), netip.MustParseAddrPort("127.0.0.1:7233")
	for name, test := range map[string]struct {
		sockets []socket
		refusal string
	}{
		"the owner's end":                   {[]socket{{server, client, owner}, {client, server, owner}}, ""},
		"another user's end":                {[]socket{{server, client, owner}, {client, server, other}}, "user ID 502"},
		"root's end":                        {[]socket{{client, server, 0}}, "user ID 0"},
		"two ends, of which one is foreign": {[]socket{{client, server, owner}, {client, server, other}}, "user ID 502"},
		"only the server's end":             {[]socket{{server, client, owner}}, "no process"},
		"the same port at another address":  {[]socket{{netip.MustParseAddrPort("127.0.0.2:50000"), server, owner}}, "no process"},
		"the same port to another server":   {[]socket{{client, netip.MustParseAddrPort("127.0.0.1:80"), owner}}, "no process"},
	} {
		t.Run(name, func(t *testing.T) {
			if err := judge(test.sockets, client, server, owner); test.refusal == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.refusal)
			}
		})
	}
}

func TestLsofsOutputGivesEachSocketItsOwnProcesssUser(t *testing.T) {
	client, server := netip.MustParseAddrPort("127.0.0.1:50000"), netip.MustParseAddrPort("127.0.0.1:7233")
	require.Equal(t, []socket{{client, server, 501}, {client, server, 501}, {client, server, 501}, {server, client, -1}}, parseLsof(`p10
u501
f3
n127.0.0.1:50000->127.0.0.1:7233
f4
n[::ffff:127.0.0.1]:50000->[::ffff:127.0.0.1]:7233
f5
n[::127.0.0.1]:50000->[::127.0.0.1]:7233
p11
f3
n127.0.0.1:7233->127.0.0.1:50000
`))
}

// listen returns a listener for this user, whose Accept has not been called.
func listen(t *testing.T, table socketTable) *ownersListener {
	t.Helper()
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { plain.Close() })
	listener := OwnerOnly(plain, slog.New(slog.DiscardHandler)).(*ownersListener)
	listener.table = table
	return listener
}

func dial(t *testing.T, listener net.Listener) *net.TCPConn {
	t.Helper()
	client, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	_, err = io.WriteString(client, "request")
	require.NoError(t, err)
	return client.(*net.TCPConn)
}

// acceptUnchecked takes the next connection past the check.
func acceptUnchecked(t *testing.T, listener *ownersListener) *net.TCPConn {
	t.Helper()
	conn, err := listener.Listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// testTable tries a table on real connections.
func testTable(t *testing.T, table socketTable) {
	t.Run("the owner is let in, and its request is whole", func(t *testing.T) {
		listener := listen(t, table)
		client := dial(t, listener)
		conn := acceptUnchecked(t, listener)
		require.NoError(t, listener.check(conn))
		require.NoError(t, client.Close())
		request, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.Equal(t, "request", string(request))
	})
	t.Run("so is the owner's IPv6 socket", func(t *testing.T) {
		listener := listen(t, table)
		fd, err := syscall.Socket(syscall.AF_INET6, syscall.SOCK_STREAM, 0)
		if errors.Is(err, syscall.EAFNOSUPPORT) {
			t.Skip("this kernel has no IPv6")
		}
		require.NoError(t, err)
		defer syscall.Close(fd)
		require.NoError(t, syscall.SetsockoptInt(fd, syscall.IPPROTO_IPV6, syscall.IPV6_V6ONLY, 0))
		server := addressOf(listener.Addr())
		require.NoError(t, syscall.Connect(fd, &syscall.SockaddrInet6{Addr: server.Addr().As16(), Port: int(server.Port())}))
		require.NoError(t, listener.check(acceptUnchecked(t, listener)))
	})
	t.Run("this user is refused by a listener with another owner", func(t *testing.T) {
		listener := listen(t, table)
		listener.owner++
		dial(t, listener)
		require.ErrorContains(t, listener.check(acceptUnchecked(t, listener)), "it comes from user ID")
	})
	t.Run("a client that has sent its request and closed is not taken for root", func(t *testing.T) {
		listener := listen(t, table)
		listener.owner = 0
		require.NoError(t, dial(t, listener).Close())
		require.ErrorIs(t, listener.check(acceptUnchecked(t, listener)), errNotFound)
	})
}

func TestThisSystemTellsWhoHasConnected(t *testing.T) { testTable(t, systemTable) }

func TestAResetConnectionIsRefusedAlthoughTheOwnerHasItsPortNow(t *testing.T) {
	listener := listen(t, nil)
	client := dial(t, listener)
	conn := acceptUnchecked(t, listener)
	listener.table = func(uint16) ([]socket, error) {
		return []socket{{addressOf(client.LocalAddr()), addressOf(listener.Addr()), os.Geteuid()}}, nil
	}
	require.NoError(t, listener.check(conn))

	require.NoError(t, client.SetLinger(0))
	require.NoError(t, client.Close())
	require.Eventually(t, func() bool { return errors.Is(listener.check(conn), errHungUp) }, time.Minute, time.Millisecond)
}

func TestWithoutATableEverybodyIsRefusedAndTheLogSaysWhyOnce(t *testing.T) {
	listener := listen(t, func(uint16) ([]socket, error) { return nil, errors.New("no table here") })
	var log strings.Builder
	listener.logger = slog.New(slog.NewTextHandler(&log, nil))
	ended := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			conn.Close()
		}
		ended <- err
	}()
	for range 3 {
		client, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		answer, _ := io.ReadAll(client)
		require.Empty(t, answer)
		client.Close()
	}
	require.NoError(t, listener.Close())
	require.ErrorIs(t, <-ended, net.ErrClosed)
	require.Equal(t, 1, strings.Count(log.String(), "no table here"))
}
