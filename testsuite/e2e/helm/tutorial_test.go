package helm_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestTheTutorialsCommandsUpgradeZoneByZoneAndRollABadUpgradeBack(t *testing.T) {
	t.Parallel()
	r := newReader(t)

	r.followThrough("helm install")
	ref := referee.Watch(t, r.Cluster, "shop")

	preview := flat(r.followThrough("stagger plan").Output())
	require.Regexp(t, "Wave 1: zone a.* approval first-zone Wave 2: zone b.* Wave 3: zone c", preview)
	require.NotContains(t, preview, "Warnings")

	pods := flat(r.followThrough("kubectl get pods").Stdout())
	require.Contains(t, pods, "db-a-0 example.com/shop/db:v2 db-a-1 example.com/shop/db:v2")
	require.Equal(t, 2, strings.Count(pods, ":v2"))

	upgrade := r.waiting
	r.followThrough("stagger approve")
	require.Contains(t, upgrade.RequireExit(0).Output(), "Completed")
	require.Equal(t, []string{"db-a-1", "db-a-0", "db-b-1", "db-b-0", "db-c-1", "db-c-0"}, ref.Seen(t).Disrupted(db))
	ref.Require(t, referee.OneZoneAtATime(db), referee.AtMostDown(db, 1), referee.RolledBefore(db, web), referee.ReplacedOnce(both))
	upgraded := ref.Mark(t)

	status := r.followThrough("stagger status").Output()
	for _, text := range []string{"Halted", "db-a-1", "crash-looping", "try the new cache", "db:v2 → example.com/shop/db:crash"} {
		require.Contains(t, status, text)
	}

	require.Regexp(t, `1\. stateful.*db:crash → example.com/shop/db:v2.* would not undo: - stateless.* -- helm rollback`,
		flat(r.followThrough("--dry-run").Output()))

	require.Contains(t, r.followThrough("helm rollback").Output(), "RolledBack")
	require.Regexp(t, "RolledBack.* Completed", flat(r.followThrough("stagger history").Stdout()))
	for len(r.lines) > 0 {
		r.followNext()
	}
	require.Subset(t, []string{"db-a-1"}, ref.Seen(t).Since(upgraded).Disrupted(both))
	_, err := r.Cluster.WaitPods(t.Context(), "shop", db, 6, sandbox.IsReady, sandbox.Runs("example.com/shop/db:v2"))
	require.NoError(t, err)
	ref.Require(t, referee.NoLitter("shop"))
}

// A reader types the tutorial's commands, each in a new terminal.
type reader struct {
	*harness.Stagger
	t *testing.T
	// lines are the commands that are yet to be typed.
	lines []string
	// setUp is the last line that set a terminal up. Later commands need it too.
	setUp string
	// waiting is the last command that stayed for an approval.
	waiting *harness.Command
}

// newReader makes the test's folder look like a clone in which `make sandbox` runs, and so takes the place of that command.
func newReader(t *testing.T) *reader {
	r := &reader{Stagger: suite.Embedded(t), t: t}
	root, err := programs.Checkout()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(filepath.Join(root, "examples"), filepath.Join(r.Dir, "examples")))
	onPath, err := sandbox.ShellPrograms(t.Context())
	require.NoError(t, err)
	onPath["stagger"] = r.Binary
	require.NoError(t, r.Cluster.WriteShell(filepath.Join(r.Dir, sandbox.ShellFile), r.Dir, onPath))
	// The sourced file has to replace whatever a reader's shell has.
	for _, variable := range []string{"KUBECONFIG", "STAGGER_KUBECONFIG", "STAGGER_CONFIG", "HELM_KUBECONTEXT", "TEMPORAL_PROFILE"} {
		r.Setenv(variable, "the-readers-own")
	}

	page, err := os.ReadFile(filepath.Join(root, "docs", "tutorial.md"))
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?ms)^```sh\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		r.lines = append(r.lines, strings.Split(block[1], "\n")...)
	}
	require.Equal(t, "make sandbox", r.lines[0])
	r.lines = r.lines[1:]
	return r
}

// followThrough types commands up to the next that contains a text, and returns that one.
func (r *reader) followThrough(text string) *harness.Command {
	r.t.Helper()
	for {
		require.NotEmpty(r.t, r.lines, "the tutorial has no further command with %q", text)
		wanted := strings.Contains(r.lines[0], text)
		if command := r.followNext(); wanted {
			return command
		}
	}
}

// followNext types one command, and waits until it has ended as the tutorial says or asks for an approval.
func (r *reader) followNext() *harness.Command {
	r.t.Helper()
	line := r.lines[0]
	r.lines = r.lines[1:]
	if strings.HasPrefix(line, ". ") {
		r.setUp = line
		return nil
	}
	// With exec, the process that the test may have to kill is the command itself.
	command := harness.Launch(r.t, r.Command("sh", "-ec", r.setUp+"\nexec "+line))
	isRun := strings.HasPrefix(line, "stagger run")
	switch {
	case isRun && strings.Contains(line, "tag=crash"):
		return command.RequireExit(halted)
	case isRun:
		command.WaitLine("Waiting for approval first-zone")
		r.waiting = command
		return command
	}
	return command.RequireExit(0)
}
