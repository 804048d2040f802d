// Package drivertest helps to test a driver together with the rules that its view is for. Begin with Pods and Next.
package drivertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/system"
)

// Pods returns the Ready pods db-0, db-1 and so on of a set with an annotation. Nothing answers in them, and a member lags
// after a short time.
func Pods(tb testing.TB, count int, annotation string) (pods driver.Pods) {
	tb.Helper()
	declared, err := system.Parse(annotation, "db")
	require.NoError(tb, err)
	declared.MaxLag = plan.Duration(50 * time.Millisecond)
	for i := range count {
		pods = append(pods, driver.Pod{
			Name: fmt.Sprint("db-", i), Set: "db", Ordinal: i, IP: fmt.Sprint("10.0.0.", i), Running: true, Ready: true, Declared: declared, Link: Link{},
		})
	}
	return pods
}

// Link is a driver.Link that leads every port to one address on loopback.
type Link struct {
	Address string
	// Run stands for the pod's commands.
	Run func(command []string) (code int)
}

// Serve returns a link to an HTTP server, which runs until the test ends.
func Serve(tb testing.TB, handler http.HandlerFunc) Link {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return Link{Address: server.Listener.Addr().String()}
}

// Dial implements driver.Link.
func (l Link) Dial(ctx context.Context, _ int) (net.Conn, error) {
	if l.Address == "" {
		return nil, errors.New("connection refused")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", l.Address)
}

// Exec implements driver.Link.
func (l Link) Exec(_ context.Context, _ string, command []string) (int, error) {
	return l.Run(command), nil
}

// Facts joins a view with its pods, with no rollout at work on them.
func Facts(view quorum.View, pods driver.Pods) quorum.Facts {
	facts := quorum.Facts{View: view, Pods: map[string]quorum.Pod{}, AcceptOutage: pods[0].Declared.AcceptOutage}
	for _, pod := range pods {
		facts.Pods[pod.Name] = quorum.Pod{Ready: pod.Ready, Going: !pod.Running}
	}
	return facts
}

// Next words what is next for a pod: "stop", "hand over to db-2", "finish", "wait: …" or "refuse: …".
func Next(facts quorum.Facts, pod string) string {
	d := facts.Decide(pod)
	return map[quorum.Action]string{
		quorum.Stop: "stop", quorum.HandOver: "hand over to " + d.Move.To, quorum.Finish: "finish",
		quorum.Wait: "wait: " + d.Reason, quorum.Refuse: "refuse: " + d.Reason,
	}[d.Action]
}

// Expect has how what is next for some pods must begin, by the pod's name.
type Expect map[string]string

// Require checks the decisions that follow from a view.
func (e Expect) Require(tb testing.TB, view quorum.View, pods driver.Pods) {
	tb.Helper()
	require.Len(tb, view.Members, len(pods))
	for pod, want := range e {
		got := Next(Facts(view, pods), pod)
		require.Equal(tb, want, got[:min(len(got), len(want))], "%s: %s", pod, got)
	}
}
