// Package engine_test runs the real binary through the promises that the engine keeps for every tier kind.
package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var suite = harness.Suite{Rights: []string{"rbac.workloads=true"}}

func TestMain(m *testing.M) {
	defer suite.Stop()
	m.Run()
}

const (
	ingesters = "app=ingester"
	api       = "app=api"
)

// job is the plan for sandbox.SampleJob. more is added to the ingesters' tier.
func job(image, more string) string {
	return `
tiers:
  - name: ingesters
    workloads: {namespace: $NAMESPACE, selector: app=ingester, images: {app: "` + image + `"}, maxUnavailable: 2}
    ` + more + `
  - name: api
    workloads: {namespace: $NAMESPACE, names: [deployment/api], images: {app: "` + image + `"}}
`
}

func jobRules(s *harness.Stagger) []referee.Rule {
	return []referee.Rule{
		referee.OneZoneAtATime(ingesters), referee.AtMostDown(ingesters, 2), referee.InOrder(ingesters, api),
		referee.ReplacedOnce(ingesters), referee.NoLitter(s.Name),
	}
}

// served gives a parallel test the sample job, with this many ingesters in each zone, and a worker.
func served(t *testing.T, perZone int32) (*harness.Stagger, *referee.Referee) {
	t.Helper()
	t.Parallel()
	s := suite.Service(t)
	ref := s.Deploy(sandbox.SampleJob(perZone)...)
	s.Worker()
	return s, ref
}

// holdStarts keeps new pods from starting until the test releases them.
func holdStarts(s *harness.Stagger) {
	s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{HoldStart: true})
}

func requireRunning(t *testing.T, s *harness.Stagger, selector, image string, count int) {
	t.Helper()
	pods, err := s.Cluster.Pods(t.Context(), s.Namespace, selector, sandbox.IsReady, sandbox.Runs(image))
	require.NoError(t, err)
	require.Len(t, pods, count, "ready pods of %s that run %s", selector, image)
}

func waitInFlight(s *harness.Stagger, units int) {
	s.WaitStatus(s.Name, func(status rollout.Status) bool {
		if len(status.Clusters) == 0 {
			return false
		}
		moves := slices.DeleteFunc(status.Clusters[0].Tiers[0].InFlight, func(m rollout.MoveStatus) bool { return m.Unit == "" })
		return len(moves) == units
	})
}

func waitApproval(s *harness.Stagger, approval string) rollout.Status {
	return s.WaitStatus(s.Name, func(status rollout.Status) bool {
		return slices.ContainsFunc(status.Holds, func(hold rollout.HoldStatus) bool { return hold.Approval == approval })
	})
}

// mentions reports whether any text of a status contains a phrase.
func mentions(status rollout.Status, phrase string) bool {
	return strings.Contains(string(rollout.Pack(status)), phrase)
}
