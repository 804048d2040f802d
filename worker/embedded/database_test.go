package embedded

import (
	"crypto/sha256"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/server/schema/sqlite"
)

func open(t *testing.T, path string) *sql.DB {
	t.Helper()
	db, err := openDatabase(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func ask(t *testing.T, db *sql.DB, query string) string {
	t.Helper()
	var answer string
	require.NoError(t, db.QueryRow(query).Scan(&answer))
	return answer
}

// prepared makes a current database, and then runs statements on it.
func prepared(t *testing.T, statements string) (dir, path string) {
	t.Helper()
	dir = t.TempDir()
	path = filepath.Join(dir, databaseFile)
	require.NoError(t, prepareDatabase(dir))
	db := open(t, path)
	_, err := db.Exec(statements)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	return dir, path
}

const (
	version = `SELECT version FROM stagger_schema`
	tables  = `SELECT group_concat(name) FROM (SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name)`
	// backTo08 takes away what schema versions 0.9 to 0.11 added.
	backTo08 = `DROP TABLE current_chasm_executions; DROP TABLE tasks_v2; DROP TABLE task_queues_v2; DROP TABLE chasm_node_maps;
		UPDATE stagger_schema SET version = '0.8'; UPDATE namespace_metadata SET notification_version = 42;`
	planted = `SELECT notification_version FROM namespace_metadata`
)

func TestANewDatabaseRecordsItsVersionAndSyncsEveryCommit(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?#%41 name")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, prepareDatabase(dir))
	db := open(t, filepath.Join(dir, databaseFile))
	require.Equal(t, sqlite.Version, ask(t, db, version))
	require.Equal(t, "wal", ask(t, db, `PRAGMA journal_mode`))
	require.Equal(t, "2", ask(t, db, `PRAGMA synchronous`))
	files, err := filepath.Glob(filepath.Join(filepath.Dir(dir), "*", "*"))
	require.NoError(t, err)
	require.Len(t, files, 3, "the database and its two side files")
	for _, file := range files {
		info, err := os.Stat(file)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode(), file)
	}
}

func TestACreationThatIsCutShortLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	db := open(t, filepath.Join(dir, databaseFile))
	scripts, err := creation()
	require.NoError(t, err)
	require.Error(t, apply(db, []string{scripts[0], "not SQL"}))
	require.NoError(t, prepareDatabase(dir))
	require.Contains(t, ask(t, db, tables), "executions_visibility")
}

func TestAnOlderDatabaseIsCopiedAndThenMigrated(t *testing.T) {
	_, current := prepared(t, `SELECT 1`)
	dir, path := prepared(t, backTo08)
	require.NoError(t, prepareDatabase(dir))

	db := open(t, path)
	require.Equal(t, sqlite.Version, ask(t, db, version))
	require.Equal(t, ask(t, open(t, current), tables), ask(t, db, tables))
	require.Equal(t, "42", ask(t, db, planted))

	info, err := os.Stat(path + ".v0.8.bak")
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	backup := open(t, path+".v0.8.bak")
	require.Equal(t, "0.8", ask(t, backup, version))
	require.Equal(t, "42", ask(t, backup, planted))
	require.NotContains(t, ask(t, backup, tables), "tasks_v2")
}

func TestAFailedMigrationLeavesTheDatabaseAsItWas(t *testing.T) {
	dir, path := prepared(t, backTo08+`CREATE TABLE current_chasm_executions (in_the_way INT)`)
	require.ErrorContains(t, prepareDatabase(dir), "already exists")
	db := open(t, path)
	require.Equal(t, "0.8", ask(t, db, version))
	require.NotContains(t, ask(t, db, tables), "tasks_v2")
}

func TestADatabaseThatCannotBeUsedIsRefusedUntouched(t *testing.T) {
	for statements, message := range map[string]string{
		`UPDATE stagger_schema SET version = '0.100'`: "its schema version is 0.100, and this stagger knows only up to " + sqlite.Version,
		`UPDATE stagger_schema SET version = 'next'`:  `"next" is not one that this stagger can read`,
		`DROP TABLE stagger_schema`:                   "records no schema version",
	} {
		dir, path := prepared(t, statements)
		before, err := os.ReadFile(path)
		require.NoError(t, err)
		err = prepareDatabase(dir)
		require.ErrorContains(t, err, message)
		require.ErrorContains(t, err, path)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, sha256.Sum256(before), sha256.Sum256(after))
	}
}

// Temporal ships no migrations for SQLite's visibility tables, and edits their schema in place. When an upgrade of the
// server fails this test, add what brings existing files up to date to upgrade, and then change the digest.
func TestTheVisibilitySchemaIsTheOneThatExistingDatabasesHave(t *testing.T) {
	scripts, err := readScripts(visibilitySchema)
	require.NoError(t, err)
	require.Equal(t, "d0044d38916c173388dd6c7d62032a788970c5be819f69ea4e1aea9ad97a101f", fmt.Sprintf("%x", sha256.Sum256([]byte(scripts[0]))))
}
