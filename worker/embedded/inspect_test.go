package embedded

import (
	"bytes"
	"crypto/sha256"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/worker/embedded/folder"
)

const pageSize = 4096

// leftByAServer makes a state folder as a server leaves it, with the newest commit in the log.
func leftByAServer(t *testing.T) (dir string) {
	t.Helper()
	source, path := prepared(t, `SELECT 1`)
	_, err := open(t, path).Exec(`UPDATE namespace_metadata SET notification_version = 42`)
	require.NoError(t, err)
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
	require.NoError(t, os.WriteFile(filepath.Join(dir, addressFile), []byte("{}"), 0o600))
	return dir
}

// scribble overwrites a page of a file.
func scribble(path string, page int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt(bytes.Repeat([]byte("x"), pageSize), page*pageSize)
	return err
}

// digests stand for the content of the database and its log.
func digests(dir string) (sums [2][sha256.Size]byte) {
	for i, name := range []string{databaseFile, logFile} {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		sums[i] = sha256.Sum256(content)
	}
	return sums
}

func TestADamagedDatabaseIsFoundAtTheStartAndLeftAsItIs(t *testing.T) {
	for name, harm := range map[string]func(database, log string) error{
		"garbage at its start":  func(database, _ string) error { return scribble(database, 0) },
		"garbage in its middle": func(database, _ string) error { return scribble(database, 10) },
		"garbage in its log":    func(_, log string) error { return scribble(log, 0) },
		"cut short":             func(database, _ string) error { return os.Truncate(database, 5*pageSize) },
		"emptied":               func(database, _ string) error { return os.Truncate(database, 0) },
		"removed":               func(database, _ string) error { return os.Remove(database) },
		"emptied, with no log": func(database, log string) error {
			_ = os.Remove(log)
			return os.Truncate(database, 0)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := leftByAServer(t)
			require.NoError(t, harm(filepath.Join(dir, databaseFile), filepath.Join(dir, logFile)))
			before := digests(dir)
			require.True(t, Exists(dir))
			var fault *folder.Fault
			require.ErrorAs(t, inspect(dir), &fault)
			require.Equal(t, folder.Damaged, fault.Kind)
			require.Equal(t, before, digests(dir))
		})
	}
}

func TestASoundOrNewFolderPassesTheInspection(t *testing.T) {
	dir := leftByAServer(t)
	require.NoError(t, inspect(dir))
	require.Equal(t, "42", ask(t, open(t, filepath.Join(dir, databaseFile)), planted))

	fresh := t.TempDir()
	require.NoError(t, inspect(fresh))
	litter, err := os.ReadDir(fresh)
	require.NoError(t, err)
	require.Empty(t, litter)

	require.NoError(t, touch(filepath.Join(fresh, databaseFile)))
	require.NoError(t, inspect(fresh), "a first start may have been killed before it wrote anything")
}
