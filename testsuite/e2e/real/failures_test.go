//go:build realnodes && linux

package real_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	db = "app=db"

	halted   = 3
	timedOut = 70
)

// serveDB gives a parallel test a worker, and a StatefulSet of two pods to roll one at a time.
func serveDB(t *testing.T, images map[string]realnodes.Image, options ...sandbox.Option) (*harness.Stagger, *referee.Referee) {
	t.Parallel()
	nodes := shared.Cluster(t)
	images["app:1"] = server("true")
	push(t, nodes, images)
	s := suite.On(t, nodes.Cluster).Use(suite.Temporal(t))
	ref := s.Deploy(sandbox.StatefulSet("db", 2, append(options, sandbox.OnDelete(), sandbox.InZone("a"))...))
	logStatesOnFailure(t, ref)
	s.Worker()
	return s, ref
}

func rollDB(s *harness.Stagger, image, more string) *harness.Command {
	return s.Start("run", s.Plan(`
tiers:
  - name: db
    workloads: {namespace: $NAMESPACE, selector: app=db, images: {app: "`+image+`"}}
    `+more))
}

func requireMentions(t *testing.T, run *harness.Command, phrases ...string) {
	t.Helper()
	unwrapped := strings.Join(strings.Fields(run.Output()), " ")
	for _, phrase := range phrases {
		require.Contains(t, unwrapped, phrase)
	}
}

func TestACrashLoopHaltsAtItsFourthRestartWithItsCodeAndLog(t *testing.T) {
	s, ref := serveDB(t, map[string]realnodes.Image{"app:crash": {Script: "echo no such table: orders; exit 42"}}, sandbox.Template(probed))

	run := rollDB(s, "app:crash", "")
	waitPods(t, s, db, 1, restarted(3))
	require.False(t, run.Exited(), "three restarts may still be a warm-up")

	requireMentions(t, run.RequireExit(halted), "pod/db-1", "is crash-looping", "exited with code 42", "no such table: orders")
	ref.Require(t, referee.DisruptedAtMost(db, 1))
}

func TestExitsWhileANeighbourWarmsUpAreNoFailure(t *testing.T) {
	// The neighbour is up once the server has tried three times, however slow the machine is.
	client := server("true")
	client.Script = "test -e /scratch/up || { echo >> /scratch/tries; exit 1; }; " + client.Script
	store := realnodes.Image{Script: `touch /scratch/tries
		(until test $(wc -l < /scratch/tries) = 3; do sleep 1; done; touch /scratch/up) & ` + realnodes.Idle}
	beside := sandbox.Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Name: "store", Image: "store:1"})
	})
	s, ref := serveDB(t, map[string]realnodes.Image{"app:impatient": client, "store:1": store}, sandbox.Template(probed), beside, scratchVolume())

	run := rollDB(s, "app:impatient", "")
	waitPods(t, s, "statefulset.kubernetes.io/pod-name=db-1", 1, sandbox.IsReady, restarted(3))

	run.RequireExit(0)
	waitPods(t, s, db, 2, sandbox.IsReady, restarted(3))
	ref.Require(t, referee.AtMostDown(db, 1), referee.ReplacedOnce(db))
}

func TestAMissingImageHaltsWithTheRegistrysAnswerAndIsRolledBack(t *testing.T) {
	s, ref := serveDB(t, map[string]realnodes.Image{})

	run := rollDB(s, "app:typo", "").RequireExit(halted)

	requireMentions(t, run, "pod/db-1", "can't pull its image", "app:typo: not found")
	s.Run("rollback", s.Name)
	s.WaitState(s.Name, rollout.RolledBack)
	waitPods(t, s, db, 2, sandbox.IsReady, sandbox.Runs("app:1"))
	require.NotContains(t, ref.Seen(t).Disrupted(db), "db-0")
}

func TestAFailingProbeTimesOutWithTheProbeAndItsAnswer(t *testing.T) {
	s, ref := serveDB(t, map[string]realnodes.Image{"app:unready": server("false")}, sandbox.Template(probed))

	rollDB(s, "app:unready", "progressTimeout: 15s").RequireExit(timedOut)

	// On a busy machine the time may be up before the first probe, and then the rollout gets more.
	require.NoError(t, sandbox.Until(t.Context(), func(context.Context) error {
		failures := s.WaitState(s.Name, rollout.Halted).Failures
		require.Len(t, failures, 1)
		report := failures[0].Cause + "\n" + strings.Join(failures[0].Evidence, "\n")
		namesProbe := strings.Contains(report, "fails its readiness probe (GET /cgi-bin/ready on port 8080)")
		if namesProbe && strings.Contains(report, "HTTP probe failed with statuscode: 503") {
			return nil
		}
		s.Run("resume", s.Name)
		return errors.New(report)
	}))
	ref.Require(t, referee.DisruptedAtMost(db, 1))
}
