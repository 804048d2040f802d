// Package replicated_test rolls real replicated systems under a writer. etcd runs in `make test`, and the others in
// `make test-real`. The rules have their cases in the unit tests below activities/replicated.
package replicated_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/sandbox"
)

var suite = harness.Suite{Rights: []string{"rbac.nodePools=true,rbac.systems.$NAMESPACE.secrets={db}"}}

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}

const refused = 2

// stage is one test with its namespace.
type stage struct {
	*harness.Stagger
	t *testing.T
}

// tier writes a plan of one workloads tier.
func (s stage) tier(fields string) string {
	return s.Plan("tiers: [{name: db, workloads: {namespace: $NAMESPACE, " + fields + "}}]")
}

// waitsOf joins all that a rollout waits for.
func waitsOf(status rollout.Status) (waits string) {
	for _, cluster := range status.Clusters {
		for _, tier := range cluster.Tiers {
			waits += tier.WaitsFor + "\n"
			for _, move := range tier.InFlight {
				waits += move.Summary + ": " + move.WaitsFor + "\n"
			}
		}
	}
	return waits
}

// waitFor waits until the status gives a reason with all of some phrases.
func (s stage) waitFor(phrases ...string) {
	s.t.Helper()
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		require.False(s.t, status.State.Closed() || status.State == rollout.Halted, "%s: %s %v", status.State, status.Reason, status.Problems)
		for _, phrase := range phrases {
			if !strings.Contains(waitsOf(status), phrase) {
				return false
			}
		}
		return true
	})
}

// reach waits for a state, and fails at once if the rollout halts instead.
func (s stage) reach(state rollout.State) rollout.Status {
	s.t.Helper()
	return s.WaitStatus(s.Name, func(status rollout.Status) bool {
		astray := status.State == rollout.Halted || status.State.Closed()
		require.False(s.t, astray && status.State != state, "%s: %s %v", status.State, status.Reason, status.Problems)
		return status.State == state
	})
}

func (s stage) until(what string, holds func() bool) {
	s.t.Helper()
	require.NoError(s.t, sandbox.Until(s.t.Context(), func(context.Context) error {
		if !holds() {
			return fmt.Errorf("not yet: %s", what)
		}
		return nil
	}))
}

// logbook returns the text of the logbooks of the test's namespace.
func (s stage) logbook() (text string) {
	s.t.Helper()
	const key = "stagger.dev/logbook"
	leases, err := s.Cluster.Client.CoordinationV1().Leases("").List(s.t.Context(), metav1.ListOptions{LabelSelector: key})
	require.NoError(s.t, err)
	for _, lease := range leases.Items {
		if strings.Contains(lease.Annotations[key], `"`+s.Namespace+`"`) {
			text += lease.Annotations[key]
		}
	}
	return text
}

// requireAll looks for phrases in output that is wrapped and indented.
func requireAll(t *testing.T, output string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		require.Contains(t, strings.Join(strings.Fields(output), " "), phrase)
	}
}
