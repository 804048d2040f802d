//go:build unix

package loopback

import (
	"net"
	"syscall"
)

// hasHungUp reports whether a connection has been reset, or closed with nothing sent. It takes no data from it.
func hasHungUp(conn *net.TCPConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return true
	}
	var reset, closed bool
	err = raw.Control(func(fd uintptr) {
		_, err := syscall.Getpeername(int(fd))
		reset = err != nil
		// Go's sockets don't block, so this fails at once on one that is open and silent.
		n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		closed = err == nil && n == 0
	})
	return err != nil || reset || closed
}
