package loopback

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
)

// procSockets lists the sockets in Linux's /proc/net.
func procSockets() ([]socket, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, fmt.Errorf("list the sockets: %w", err)
	}
	ipv4, err := proc.NetTCP() //nolint:staticcheck // Netlink is faster, but needs a kernel module that not every machine has.
	if err != nil {
		return nil, fmt.Errorf("list the sockets: %w", err)
	}
	// An IPv6 socket can connect to an IPv4 address, as Java's do. A kernel without IPv6 lacks this table.
	ipv6, err := proc.NetTCP6() //nolint:staticcheck // Netlink is faster, but needs a kernel module that not every machine has.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the sockets: %w", err)
	}
	const established = 1
	var sockets []socket
	for _, row := range slices.Concat(ipv4, ipv6) {
		// A socket that its process has closed lingers with no inode, and may be listed as root's.
		if row.St == established && row.Inode != 0 {
			local, remote := procAddress(row.LocalAddr, row.LocalPort), procAddress(row.RemAddr, row.RemPort)
			sockets = append(sockets, socket{local: local, remote: remote, user: int(row.UID)})
		}
	}
	return sockets, nil
}

func procAddress(ip net.IP, port uint64) netip.AddrPort {
	return addressOf(&net.TCPAddr{IP: ip, Port: int(port)})
}
