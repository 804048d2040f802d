// Package loopback keeps a port on 127.0.0.1 to the user who runs this process.
//
// Every user of a machine can connect to such a port, and so can every web page in its owner's browser. Begin with
// [OwnerOnly], which keeps out the first, and [LocalHostsOnly], which keeps out the second.
package loopback

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime"
	"time"

	"golang.org/x/time/rate"
)

// A socket is one end of a TCP connection that is established, and that a process has open.
type socket struct {
	local, remote netip.AddrPort
	user          int
}

// A socketTable lists sockets of this machine. It has at least those of this process's user that have the given local port.
type socketTable func(port uint16) ([]socket, error)

// systemTable is the socketTable of this operating system. On one that has none, nobody can be told from the owner.
func systemTable(port uint16) ([]socket, error) {
	switch runtime.GOOS {
	case "linux":
		return procSockets()
	case "darwin":
		return lsofSockets("/usr/sbin/lsof", port)
	}
	return nil, fmt.Errorf("%s does not tell Stagger who has made a connection", runtime.GOOS)
}

// OwnerOnly wraps a TCP listener on loopback. It accepts only connections that this process's user has made, and closes all
// others unread. Root is a user like any other here: a proxy that runs as root may speak for anybody.
func OwnerOnly(listener net.Listener, logger *slog.Logger) net.Listener {
	return &ownersListener{
		Listener: listener, owner: os.Geteuid(), table: systemTable,
		logger: logger, seldom: rate.Sometimes{Interval: time.Minute},
	}
}

type ownersListener struct {
	net.Listener
	owner  int
	table  socketTable
	logger *slog.Logger
	// seldom keeps another user from filling the log.
	seldom rate.Sometimes
}

func (l *ownersListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		refusal := l.check(conn.(*net.TCPConn))
		if refusal == nil {
			return conn, nil
		}
		// A client that has already hung up, such as a probe of the port, is no news.
		if !errors.Is(refusal, errHungUp) {
			l.seldom.Do(func() {
				l.logger.Warn("Refused a connection: only the owner may use this port", "address", l.Addr().String(), "reason", refusal)
			})
		}
		_ = conn.Close()
	}
}

var (
	errHungUp   = errors.New("the client has hung up")
	errNotFound = errors.New("no process of the owner has the other end open")
)

// check returns why a connection is refused, or nil if it is the owner's.
func (l *ownersListener) check(conn *net.TCPConn) error {
	server, client := addressOf(conn.LocalAddr()), addressOf(conn.RemoteAddr())
	// A table is read piece by piece, and may skip a socket while others come and go.
	const looks = 3
	refusal := errNotFound
	for look := 0; look < looks && errors.Is(refusal, errNotFound); look++ {
		sockets, err := l.table(client.Port())
		if err != nil {
			return err
		}
		refusal = judge(sockets, client, server, l.owner)
		// This comes after the look. Once a connection is reset, its port may pass to a client of the owner's, while what
		// the first client sent can still be read here.
		if hasHungUp(conn) {
			return errHungUp
		}
	}
	return refusal
}

// judge returns nil if the client's end of a connection is among the sockets, and is the owner's.
func judge(sockets []socket, client, server netip.AddrPort, owner int) error {
	refusal := errNotFound
	for _, s := range sockets {
		if s.local != client || s.remote != server {
			continue
		}
		if s.user != owner {
			return fmt.Errorf("it comes from user ID %d, and the owner has %d", s.user, owner)
		}
		refusal = nil
	}
	return refusal
}

func addressOf(address net.Addr) netip.AddrPort {
	tcp := address.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(tcp.Addr().Unmap(), tcp.Port())
}
