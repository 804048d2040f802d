package workloads_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	pinned   = "app:2@sha256:4355a46b19d348dc2f57c046f8ef63d4538ebb936000f3c9ee954a27460dd865"
	mirrored = "mirror.example.com/library/app:2"
)

func (s *stage) storeApp2As(stored string) {
	s.Cluster.Mutate(s.t, s.Namespace, sandbox.StoreAs("app:2", stored), "statefulsets", "deployments")
}

func (s *stage) dryRuns() int {
	return len(slices.DeleteFunc(s.requests(""), func(r sandbox.Request) bool { return !r.DryRun }))
}

func TestAnImageThatAdmissionRewritesIsRolledOnceAndASecondRunLeavesItsRollback(t *testing.T) {
	for name, change := range map[string]func(*stage) string{
		"images": func(*stage) string { return toApp2 },
		"patch": func(*stage) string {
			return `selector: app=db, patch: {spec: {template: {spec: {containers: [{name: app, image: "app:2"}]}}}}`
		},
		"manifests": func(s *stage) string {
			return "manifests: [" + s.manifests(inZone("a", 1, sandbox.Image("app:2"))) + "]"
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := onstage(t, inZone("a", 1))
			s.storeApp2As(pinned)
			plan := s.tier(change(s))
			s.Run("run", plan)
			s.requireOnly(db, pinned, 1)
			record, before := s.Record(), s.dryRuns()

			requireAll(t, s.Run("run", plan).Output(), "nothing to roll")

			require.Equal(t, record, s.Record())
			require.Equal(t, 1, s.dryRuns()-before, "only the preflight makes a dry run")
			s.Run("rollback", s.Name)
			s.requireOnly(db, "app:1", 1)
		})
	}
}

func TestExpectIsMetByAnImageThatAdmissionHasRewritten(t *testing.T) {
	for name, stored := range map[string]string{"digest": pinned, "registry": mirrored} {
		t.Run(name, func(t *testing.T) {
			s := onstage(t, inZone("a", 1))
			s.storeApp2As(stored)
			run := s.Start("run", s.tier(`selector: app=db, expect: {images: {app: "app:2"}}`))
			s.waitFor("has the image app:1, not app:2")

			s.setImage("statefulset/db-a", "app:2")

			run.RequireExit(0)
			s.requireOnly(db, stored, 1)
			require.LessOrEqual(t, s.dryRuns(), 3, "one for each generation, and one if the cache lagged")
		})
	}
}

func TestAutorollComesToRestOnAnImageThatAdmissionRewrites(t *testing.T) {
	s := onstage(t, inZone("a", 1))
	s.storeApp2As(mirrored)

	s.Run("autoroll", "start", s.tier(toApp2))

	require.Equal(t, 1, s.WaitAutoroll(s.Name, "waiting for a change; the last rollout").Rollouts)
	require.True(t, s.WaitState(s.Name, rollout.Completed).Changed)
	s.requireOnly(db, mirrored, 1)
}
