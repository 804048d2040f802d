package loopback

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// lsofSockets asks lsof for the sockets that this user's processes have open on a port.
//
// This is for macOS, which comes with lsof. Its kernel has a table too, net.inet.tcp.pcblist_n, but since macOS 27 that
// shows a process only its own sockets.
func lsofSockets(lsof string, port uint16) ([]socket, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, lsof,
		"-n", "-P", "-b", "-w", // Look up no name, and wait for no file system.
		"-a", "-u", strconv.Itoa(os.Geteuid()), fmt.Sprintf("-iTCP:%d", port), "-sTCP:ESTABLISHED",
		"-F", "un",
	)
	cmd.Env = []string{"LC_ALL=C"}
	output, err := cmd.Output()
	// lsof exits with 1 if it has found nothing.
	exit, exited := errors.AsType[*exec.ExitError](err)
	foundNothing := exited && exit.ExitCode() == 1 && len(exit.Stderr) == 0
	switch {
	case err == nil, foundNothing:
		return parseLsof(string(output)), nil
	case exited:
		return nil, fmt.Errorf("list the sockets with %s: %w: %s", lsof, err, exit.Stderr)
	}
	return nil, fmt.Errorf("list the sockets with %s: %w", lsof, err)
}

// parseLsof reads the output of lsof -F. Each line begins with a letter: p opens a process, u is that process's user, and n
// is one of its sockets, as LOCAL->REMOTE.
func parseLsof(output string) []socket {
	const unknown = -1
	var sockets []socket
	user := unknown
	for line := range strings.Lines(output) {
		switch value := strings.TrimSpace(line[1:]); line[0] {
		case 'p':
			user = unknown
		case 'u':
			if id, err := strconv.Atoi(value); err == nil {
				user = id
			}
		case 'n':
			local, remote, _ := strings.Cut(value, "->")
			sockets = append(sockets, socket{local: lsofAddress(local), remote: lsofAddress(remote), user: user})
		}
	}
	return sockets
}

// lsofAddress reads an address and its port. Text that is none gives the zero value, which no connection has.
func lsofAddress(text string) netip.AddrPort {
	// Some versions write the IPv4 address of an IPv6 socket without its ffff.
	address, _ := netip.ParseAddrPort(strings.Replace(text, "[::127.", "[::ffff:127.", 1))
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}
