package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"
)

const loopbackIP = "127.0.0.1"

func onLoopback(port int) string { return net.JoinHostPort(loopbackIP, strconv.Itoa(port)) }

// listen takes a port on loopback, or a free one if that can't be had.
func listen(port int) (net.Listener, error) {
	listener, err := net.Listen("tcp", onLoopback(port))
	if err != nil {
		listener, err = net.Listen("tcp", onLoopback(0))
	}
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", loopbackIP, err)
	}
	return listener, nil
}

// reservePort finds a port for a Temporal service, which binds by number and exits the process if it can't. It leaves
// a connection to the port in TIME_WAIT, so that the kernel gives the port to nobody else in the meantime.
func reservePort() (int, error) {
	listener, err := listen(0)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	outgoing, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, fmt.Errorf("reserve a port: %w", err)
	}
	defer outgoing.Close()
	incoming, err := listener.Accept()
	if err != nil {
		return 0, fmt.Errorf("reserve a port: %w", err)
	}
	return listener.Addr().(*net.TCPAddr).Port, incoming.Close()
}

// forward passes connections on to the frontend, and shows the credential for them. So the listener must accept only the
// owner's.
func forward(listener net.Listener, to addresses) {
	for {
		outer, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(lockPoll)
		default:
			go relay(outer, to)
		}
	}
}

// relay copies between one connection and the frontend, until either side closes.
func relay(outer net.Conn, to addresses) {
	defer outer.Close()
	inner, err := to.dialFrontend(context.Background())
	if err != nil {
		return
	}
	go func() {
		defer inner.Close()
		_, _ = io.Copy(inner, outer)
	}()
	_, _ = io.Copy(outer, inner)
}
