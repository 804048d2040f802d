package realnodes

import (
	"crypto/rand"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
)

// HostAddress is where nodes and pods reach a server of the test. Tests, nodes and pods share one flat network: node N
// is 10.200.N.1, and its pods have the other addresses of 10.200.N.0/24. Nothing leads out of it.
const HostAddress = "10.200.0.1"

const bridgeName = "sandbox"

func createBridge() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return err
	}
	// A bridge with no hardware address of its own takes that of a port, and so would change it when a node reboots.
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.HardwareAddr = bridgeName, hardwareAddress(0)
	bridge := &netlink.Bridge{LinkAttrs: attributes}
	if err := netlink.LinkAdd(bridge); err != nil {
		return err
	}
	if err := netlink.AddrAdd(bridge, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(HostAddress), Mask: net.CIDRMask(16, 32)}}); err != nil {
		return err
	}
	return netlink.LinkSetUp(bridge)
}

func hardwareAddress(subnet int) net.HardwareAddr {
	return net.HardwareAddr{2, 0, 10, 200, byte(subnet), 1}
}

// plugIn connects the network namespace of a process to the bridge, as eth0.
func plugIn(pid int) error {
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	// The name is new each time, because the kernel removes the link of the last boot at its leisure.
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.MasterIndex, attributes.Flags = "node"+rand.Text()[:8], bridge.Attrs().Index, net.FlagUp
	link := netlink.NewVeth(attributes)
	link.PeerName, link.PeerNamespace = "eth0", netlink.NsPid(pid)
	if err := netlink.LinkAdd(link); err != nil {
		return fmt.Errorf("plug the node in: %w", err)
	}
	return nil
}
