//go:build !unix

package loopback

import "net"

// hasHungUp can't tell on this system, and so assumes the worst.
func hasHungUp(*net.TCPConn) bool { return true }
