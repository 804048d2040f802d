package session

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLogIsBoundedAndCreatesNoStateFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	logger := FileLogger(dir)
	logger.Warn("too early")
	require.NoDirExists(t, dir)

	require.NoError(t, os.Mkdir(dir, 0o700))
	for range 100 {
		logger.Warn(strings.Repeat("x", logLimit/10))
	}
	logger.Warn("the last")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 2)
	for _, file := range files {
		info, err := file.Info()
		require.NoError(t, err)
		require.Less(t, info.Size(), int64(logLimit+logLimit/5))
	}
	text, err := os.ReadFile(filepath.Join(dir, logName))
	require.NoError(t, err)
	require.Contains(t, string(text), "the last")
}
