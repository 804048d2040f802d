package vtctld

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

var somePromotion = Promotion{Shard: shard.Name{Keyspace: "shop", Shard: "-80"}, Expected: "a-1", Primary: "a-2"}

// podThatSays is a pod whose vtctldclient has some help, and ends each reparent in the same way. It notes the reparent's command.
func podThatSays(help string, code int, output string, ran *[]string) Pod {
	return Pod{Name: "vtctld-0", Server: "localhost:15999", Exec: func(_ context.Context, command []string) (int, string, error) {
		if slices.Contains(command, "--help") {
			return 0, help, nil
		}
		*ran = command[slices.Index(command, "vtctldclient")+1:]
		return code, output, nil
	}}
}

func TestAReparentInAPodIsBoundedInTheSpellingOfItsVersion(t *testing.T) {
	for _, flag := range []string{"--action_timeout", "--action-timeout"} {
		var ran []string
		require.NoError(t, podThatSays("Flags:\n  "+flag+" duration", 0, "", &ran).Promote(t.Context(), somePromotion))
		require.Equal(t, []string{
			"--server=localhost:15999", flag + "=1m40s", "PlannedReparentShard", "--allow-cross-cell-promotion",
			"--expected-primary=a-1", "--new-primary=a-2", "--wait-replicas-timeout=15s", "--", "shop/-80",
		}, ran)
	}
}

func TestAPodWithoutVtctldclientIsAFailure(t *testing.T) {
	var ran []string
	var failure *rollout.Failure
	require.ErrorAs(t, podThatSays("sh: vtctldclient: not found", 0, "", &ran).Promote(t.Context(), somePromotion), &failure)
	require.ErrorContains(t, failure, "vtctldclient: not found")
	require.Empty(t, ran)
}

func TestOnlyVtctldsOwnAnswerIsARefusal(t *testing.T) {
	const warning = `rpc error: code = Unknown desc = an earlier line`
	for output, refusal := range map[string]string{
		`{"level":"WARN","msg":"` + warning + `"}` + "\n" + `{"level":"ERROR","msg":"rpc error: code = Unknown desc = not \"a-1\""}`: `not "a-1"`,
		"W1231 log.go:39] " + warning + "\nE1231 main.go:60] rpc error: code = FailedPrecondition desc = one\ntwo\n":                 "one\ntwo",
		`{"level":"ERROR","msg":"rpc error: code = DeadlineExceeded desc = too late"}`:                                               "",
		"Killed": "",
	} {
		err := podThatSays("--action-timeout", 1, output, new([]string)).Promote(t.Context(), somePromotion)
		require.Error(t, err, output)
		var message string
		if refused, ok := errors.AsType[*Refusal](err); ok {
			message = refused.Message
		}
		require.Equal(t, refusal, message, output)
	}
}

func TestADetachedCommandOutlivesItsShellAndItsOutput(t *testing.T) {
	dir := t.TempDir()
	exists := func(name string) func() bool {
		return func() bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err == nil
		}
	}
	const command = `touch begun; until test -e go-on; do sleep 0.01; done; echo a warning >&2; touch ended`
	shell := exec.CommandContext(t.Context(), "sh", "-c", detached, "sh", "sh", "-c", command)
	shell.Dir = dir
	output, err := shell.StdoutPipe()
	require.NoError(t, err)
	shell.Stderr = shell.Stdout
	require.NoError(t, shell.Start())
	require.Eventually(t, exists("begun"), time.Minute, 10*time.Millisecond)

	require.NoError(t, errors.Join(output.Close(), shell.Process.Kill()))
	require.Error(t, shell.Wait())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go-on"), nil, 0o600))
	require.Eventually(t, exists("ended"), time.Minute, 10*time.Millisecond)
}
