package service_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

func inCheckout(t *testing.T, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	var err error
	cmd.Dir, err = programs.Checkout()
	require.NoError(t, err)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func digestOf(t *testing.T, path string) [sha256.Size]byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return sha256.Sum256(content)
}

func TestARolloutPausedUnderOneBuildResumesUnderAnother(t *testing.T) {
	t.Parallel()
	// Unless an earlier release is named, the other build is the image's.
	earlier := os.Getenv("STAGGER_TEST_EARLIER_BINARY")
	if earlier == "" {
		var err error
		earlier, err = harness.Build(t.Context(), "stagger-noembedded", "-tags=noembedded", "-ldflags=-s -w -X main.version=v0.0.1")
		require.NoError(t, err)
	}
	s := suite.Service(t)
	ref := deploy(s, 3)
	holdStarts(s)
	current := s.Binary
	// Their versions may not tell them apart: a build from a source archive has none.
	require.NotEqual(t, digestOf(t, current), digestOf(t, earlier), "the two builds are the same")
	s.Binary = earlier
	old := s.Worker()
	s.Run("run", "--detach", plan(s, "app:2", ""))
	awaitHeld(t, s, 1)
	s.Run("pause", s.Name, "--by", "ana", "--reason", "upgrading the workers")
	s.WaitState(s.Name, rollout.Paused)
	old.Signal(syscall.SIGTERM)
	old.RequireExit(0)

	s.Binary = current
	s.Worker()
	s.Run("resume", s.Name, "--by", "ben")
	s.Cluster.ReleaseAll(s.Namespace)

	var result rollout.Status
	s.WaitState(s.Name, rollout.Completed)
	require.NoError(t, s.Temporal.Client.GetWorkflow(t.Context(), s.Name, "").Get(t.Context(), &result))
	ref.Require(t, rolledSafely(s)...)
	require.Len(t, result.Controls, 2)
	require.Equal(t, rollout.Control{By: "ana", Reason: "upgrading the workers"}, result.Controls[0].Control)
	require.Equal(t, rollout.Control{By: "ben"}, result.Controls[1].Control)
}

func TestTheBinaryFromMakeDistDoesTheMainJobInAnEmptyFolder(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	inCheckout(t, "make", "dist", "DIST="+dist, "VERSION=v9.8.7", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	name := fmt.Sprintf("stagger_v9.8.7_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(dist, name))
	require.NoError(t, err)
	sums, err := os.ReadFile(filepath.Join(dist, "stagger_v9.8.7_checksums.txt"))
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name), string(sums))

	s := suite.Embedded(t)
	ref := s.Deploy(sandbox.SampleJob(1)...)
	inCheckout(t, "tar", "-xzf", filepath.Join(dist, name), "-C", s.Dir, "stagger")
	s.Binary = filepath.Join(s.Dir, "stagger")
	s.Setenv("PATH", "")
	require.Contains(t, s.Run("version").Stdout(), "stagger v9.8.7 ")
	s.Run("run", s.Plan(mainJob))
	ref.Require(t, mainJobRules(s)...)
}
