package bench_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/sandbox"
)

// A standstill brings a rollout or an autoroll to rest. It returns what ends that rest, and waits for the rollout to close.
type standstill func(b *testing.B, s *harness.Stagger) (end func())

var standstills = map[string]standstill{
	"autoroll": idleAutoroll, "autoroll-halted": haltedAutoroll, "approval": atApproval(""), "approval-check": atApproval(duringCheck),
	"canary": canaryAtApproval, "paused": paused, "halted": halted, "window": beforeWindow, "freeze": frozen, "lock": behindLock,
	"lock-abort": abortedBehindLock,
}

// restingScene is a standstill with a Temporal namespace and a worker of its own.
type restingScene struct {
	*harness.Stagger
	name    string
	worker  *harness.Command
	metrics string
	end     func()
}

// comeToRest sets all standstills up side by side, and returns when they have lasted long enough to turn idle.
func comeToRest(b *testing.B) (meter, []restingScene) {
	const settling = 45 * time.Second
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	b.Cleanup(hook.Close)
	names := slices.Sorted(maps.Keys(standstills))
	m := newMeter(b, names...)
	var scenes []restingScene
	for _, name := range names {
		s := m.stagger(name)
		s.Settings(fmt.Sprintf("endpoints: [{name: hook, webhook: %q}]", hook.URL))
		s.Deploy(sandbox.StatefulSet("db", 2, sandbox.OnDelete(), sandbox.AcrossZones("a", "b")), sandbox.Deployment("web", 2))
		worker := s.Start("worker", "--log-format", "json", "--monitor-address", "127.0.0.1:0")
		var listening struct{ Address string }
		require.NoError(b, json.Unmarshal([]byte(worker.WaitLine("Listening for probes")), &listening))
		worker.WaitLine("Working")
		scenes = append(scenes, restingScene{s, name, worker, "http://" + listening.Address + "/metrics", standstills[name](b, s)})
	}
	time.Sleep(settling)
	return m, scenes
}

const (
	watchedSet  = "tiers: [{name: db, workloads: {namespace: $NAMESPACE, names: [statefulset/db]}}]"
	duringCheck = "during: [{check: {webhook: hook}}],"
)

// setPlan rolls db to an image. more has further fields of the tier, each with its comma.
func setPlan(image, more string) string {
	return fmt.Sprintf("tiers: [{name: db, %s workloads: {namespace: $NAMESPACE, names: [statefulset/db], images: {app: %q}}}]\n", more, image)
}

// follow runs a plan until it prints a text, and leaves `stagger run` following it.
func follow(s *harness.Stagger, plan, text string) *harness.Command {
	run := s.Start("run", s.Plan(plan))
	run.WaitLine(text)
	return run
}

// endsWith returns an end by a command, after which a follower exits with a code.
func endsWith(s *harness.Stagger, follower *harness.Command, code int, command ...string) func() {
	return func() {
		s.Run(command...)
		<-follower.Done()
		follower.RequireExit(code)
	}
}

func setImage(b *testing.B, s *harness.Stagger, image string) {
	require.NoError(b, s.Cluster.SetImage(b.Context(), s.Namespace, "statefulset/db", image))
}

// endsWithEdit returns an end by an edit that an autoroll has to notice.
func endsWithEdit(b *testing.B, s *harness.Stagger, list *harness.Command) func() {
	return func() {
		setImage(b, s, "app:2")
		list.WaitLine(s.Name + " is Completed")
	}
}

func idleAutoroll(b *testing.B, s *harness.Stagger) func() {
	s.Run("autoroll", "start", s.Plan(watchedSet))
	return endsWithEdit(b, s, s.Start("status", "--watch"))
}

func haltedAutoroll(b *testing.B, s *harness.Stagger) func() {
	s.Run("autoroll", "start", s.Plan(watchedSet))
	list := s.Start("status", "--watch")
	setImage(b, s, "app:crash")
	list.WaitLine("Halted")
	return endsWithEdit(b, s, list)
}

func atApproval(more string) standstill {
	return func(_ *testing.B, s *harness.Stagger) func() {
		return endsWith(s, follow(s, setPlan("app:2", more+"afterFirstWave: [{approval: go}],"), "approval go"), 0, "approve", s.Name)
	}
}

func canaryAtApproval(_ *testing.B, s *harness.Stagger) func() {
	run := follow(s, `
steps:
  - {name: half, extendTo: [sandbox], capacity: {incumbent: 50, contender: 50}, after: [{approval: go}]}
  - {name: all}
tiers: [{name: web, workloads: {namespace: $NAMESPACE, names: [deployment/web], images: {app: "app:2"}, strategy: Canary}}]`, "approval go")
	return endsWith(s, run, 1, "rollback", s.Name)
}

func paused(_ *testing.B, s *harness.Stagger) func() {
	run := follow(s, setPlan("app:2", duringCheck+"afterFirstWave: [{approval: go}],"), "approval go")
	s.Run("pause", s.Name)
	s.Run("approve", s.Name, "go")
	return endsWith(s, run, 0, "resume", s.Name)
}

func halted(_ *testing.B, s *harness.Stagger) func() {
	s.Start("run", s.Plan(setPlan("app:crash", ""))).RequireExit(3)
	return endsWith(s, s.Start("status", s.Name, "--watch"), 0, "rollback", s.Name)
}

func beforeWindow(_ *testing.B, s *harness.Stagger) func() {
	inThreeDays := time.Now().UTC().AddDate(0, 0, 3).Format("Mon")
	plan := setPlan("app:2", "") + `windows: [{days: [` + inThreeDays + `], from: "09:00", to: "10:00"}]`
	return endsWith(s, follow(s, plan, "the next window"), 1, "abort", s.Name)
}

func frozen(_ *testing.B, s *harness.Stagger) func() {
	s.Run("freeze", "--reason", "incident")
	return endsWith(s, follow(s, setPlan("app:2", ""), "incident"), 0, "unfreeze")
}

// lockedOut runs a plan whose target is locked by the paused rollout "holder".
func lockedOut(s *harness.Stagger) *harness.Command {
	holder := s.File("holder.yaml", "apiVersion: stagger/v1\nname: holder\n"+setPlan("app:2", "after: [{approval: go}],"))
	first := s.Start("run", holder)
	first.WaitLine("approval go")
	first.Kill()
	s.Run("pause", "holder")
	return follow(s, setPlan("app:3", ""), "held by rollout holder")
}

func behindLock(_ *testing.B, s *harness.Stagger) func() {
	return endsWith(s, lockedOut(s), 0, "abort", "holder")
}

func abortedBehindLock(_ *testing.B, s *harness.Stagger) func() {
	return endsWith(s, lockedOut(s), 1, "abort", s.Name)
}
