package embedded

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/server/common/log/tag"
	"google.golang.org/grpc"
)

var errFull = errors.New("database or disk is full (13)")

// call returns how the server would answer a call that succeeds if it is let through.
func call(t *testing.T, h *health, name string) error {
	t.Helper()
	info := &grpc.UnaryServerInfo{FullMethod: "/temporal.api.workflowservice.v1.WorkflowService/" + name}
	_, err := h.intercept(t.Context(), nil, info, func(context.Context, any) (any, error) { return "answer", nil })
	return err
}

func TestCommandsAreToldOfAFailedWriteUntilTheFolderCanBeWrittenAgain(t *testing.T) {
	h := &health{dir: filepath.Join(t.TempDir(), "state")}
	now := time.Now()
	h.notice(errFull, now)
	require.ErrorContains(t, call(t, h, "QueryWorkflow"), h.dir+" is full")
	require.NoError(t, call(t, h, "RespondActivityTaskCompleted"))

	h.reconsider(now.Add(calmAfter))
	require.Error(t, call(t, h, "QueryWorkflow"), "a write to the folder still fails")
	require.NoError(t, os.Mkdir(h.dir, 0o700))
	h.reconsider(now.Add(calmAfter / 2))
	require.Error(t, call(t, h, "QueryWorkflow"), "the server's own write has only just failed")
	h.reconsider(now.Add(calmAfter))
	require.NoError(t, call(t, h, "QueryWorkflow"))
}

func TestOnlyDamageThatAStoreReportsStopsTheServer(t *testing.T) {
	var stopped error
	log := serverLog{slog.New(slog.DiscardHandler), &health{dir: t.TempDir(), stop: func(cause error) { stopped = cause }}}
	malformed := tag.Error(errors.New("database disk image is malformed (11)"))

	log.Error("Operation failed with internal error.", tag.Error(errFull))
	log.Warn("Query failed", malformed)
	require.NoError(t, stopped)
	log.Error("Operation failed with internal error.", malformed)
	require.ErrorContains(t, stopped, "has a damaged database")
}

func TestHarmToTheDatabaseOfARunningServerIsSeenAtTheNextLook(t *testing.T) {
	for finding, harm := range map[string]func(path string) error{
		"was removed":     os.Remove,
		"was cut short":   func(path string) error { return os.Truncate(path, pageSize) },
		"was overwritten": func(path string) error { return scribble(path, 0) },
		"was replaced":    func(path string) error { return errors.Join(os.Remove(path), touch(path)) },
	} {
		dir, path := prepared(t, `SELECT 1`)
		database, err := watchDatabase(dir)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(path, database.last.Size()+pageSize))
		require.NoError(t, database.damage(), "it may grow")
		require.NoError(t, harm(path))
		require.ErrorContains(t, database.damage(), finding)
	}
}
