package realnodes

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A PowerDesk takes the requests of node actions for a reboot, as a management controller would. It only notes them: the
// test turns the node off and on, and so decides what happens in between.
type PowerDesk struct {
	busybox, url string

	mu    sync.Mutex
	asked []string
}

// NewPowerDesk serves a PowerDesk to the worker and to pods, until the test ends.
func (c *Cluster) NewPowerDesk(tb testing.TB) *PowerDesk {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", net.JoinHostPort(HostAddress, "0"))
	require.NoError(tb, err)
	desk := &PowerDesk{busybox: c.programs["busybox"], url: "http://" + listener.Addr().String()}
	routes := http.NewServeMux()
	routes.HandleFunc("/reboot/{node}", func(_ http.ResponseWriter, request *http.Request) { desk.note(request.PathValue("node")) })
	server := &http.Server{Handler: routes}
	go func() { _ = server.Serve(listener) }()
	tb.Cleanup(func() { _ = server.Close() })
	return desk
}

// Script asks for a reboot of $STAGGER_NODE, in the shell of an image.
func (d *PowerDesk) Script() string {
	return fmt.Sprintf(`wget -q -O /dev/null "%s/reboot/$STAGGER_NODE"`, d.url)
}

// Command is Script for the worker, as a YAML list.
func (d *PowerDesk) Command() string {
	return fmt.Sprintf("[sh, -c, %q, %q]", `exec "$0" `+d.Script(), d.busybox)
}

// Asked names the node of each request so far, in order.
func (d *PowerDesk) Asked() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.asked)
}

func (d *PowerDesk) note(node string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.asked = append(d.asked, node)
}
