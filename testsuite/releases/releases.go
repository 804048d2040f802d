// Package releases holds what each release has stored: a state folder, and the cluster with its locks and rollback records.
// Its test takes them up with today's build, as a user does who upgrades. See docs/changing-workflows.md.
package releases

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	// The driver of the state folder's database.
	_ "modernc.org/sqlite"

	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	databaseFile = "temporal.db"
	clusterFile  = "cluster.json"
)

// A Set is what one release has left behind, by file name.
type Set map[string][]byte

// Collect takes a set from a state folder that no command uses, and from the cluster that its rollouts have changed. The
// folder's other files are left out: they are logs, or say which process had it.
func Collect(stateDir string, cluster sandbox.Snapshot) (Set, error) {
	path := filepath.Join(stateDir, databaseFile)
	// Closing the database folds its write-ahead log into it. The log is mostly old versions of the same pages.
	if err := withDatabase(path, func(db *sql.DB) error { return db.Ping() }); err != nil {
		return nil, err
	}
	database, err := os.ReadFile(path)
	objects, jsonErr := json.MarshalIndent(cluster, "", " ")
	return Set{databaseFile: database, clusterFile: objects}, errors.Join(err, jsonErr)
}

// Write stores the set in a folder, compressed.
func (s Set) Write(dir string) error {
	for name, content := range s {
		var file bytes.Buffer
		compressor := gzip.NewWriter(&file)
		_, err := compressor.Write(content)
		if err := errors.Join(err, compressor.Close(), os.WriteFile(filepath.Join(dir, name+".gz"), file.Bytes(), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// Read returns what Write has stored.
func Read(dir string) (Set, error) {
	set := Set{}
	for _, name := range []string{databaseFile, clusterFile} {
		file, err := os.ReadFile(filepath.Join(dir, name+".gz"))
		if err != nil {
			return nil, err
		}
		plain, err := gzip.NewReader(bytes.NewReader(file))
		if err == nil {
			set[name], err = io.ReadAll(plain)
		}
		if err != nil {
			return nil, fmt.Errorf("read %s in %s: %w", name, dir, err)
		}
	}
	return set, nil
}

// Cluster returns the cluster's objects.
func (s Set) Cluster() (sandbox.Snapshot, error) {
	var snapshot sandbox.Snapshot
	err := json.Unmarshal(s[clusterFile], &snapshot)
	return snapshot, err
}

// RestoreState puts the database into a state folder, less the timers that were due more than a day after it was recorded.
// Those end the retention of closed rollouts, so with them the set could be used for 90 days only.
func (s Set) RestoreState(stateDir string) error {
	path := filepath.Join(stateDir, databaseFile)
	if err := errors.Join(os.MkdirAll(stateDir, 0o700), os.WriteFile(path, s[databaseFile], 0o600)); err != nil {
		return err
	}
	return withDatabase(path, func(db *sql.DB) error {
		var recorded time.Time
		if err := db.QueryRow(`SELECT start_time FROM executions_visibility ORDER BY start_time DESC LIMIT 1`).Scan(&recorded); err != nil {
			return fmt.Errorf("find when the set was recorded: %w", err)
		}
		result, err := db.Exec(`DELETE FROM timer_tasks WHERE visibility_timestamp > ?`, recorded.UTC().AddDate(0, 0, 1).Format(time.DateTime))
		if err != nil {
			return err
		}
		if deleted, err := result.RowsAffected(); err != nil || deleted == 0 {
			return errors.Join(err, errors.New("the database has no timer of retention where one is expected, so the set may expire"))
		}
		return nil
	})
}

func withDatabase(path string, use func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}
