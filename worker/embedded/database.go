package embedded

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"go.temporal.io/server/schema/sqlite"
)

const databaseFile = "temporal.db"

// pragmas make a commit reach the disk before it is acknowledged, so that a power cut loses no accepted control.
// fullfsync matters on macOS, where a plain fsync stops at the drive's cache.
func pragmas() map[string]string {
	return map[string]string{"journal_mode": "wal", "synchronous": "full", "fullfsync": "on", "busy_timeout": "10000"}
}

// uriPath escapes a file's path for SQLite, which reads it as part of a URI.
func uriPath(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func openDatabase(path string) (*sql.DB, error) {
	// SQLite would make the file readable by all. It gives its side files the mode of this one.
	if err := touch(path); err != nil {
		return nil, err
	}
	query := url.Values{}
	for name, value := range pragmas() {
		query.Add("_pragma", name+"="+value)
	}
	return sql.Open("sqlite", "file:"+uriPath(path)+"?"+query.Encode())
}

// touch creates a file that only its owner can read, unless it exists.
func touch(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// prepareDatabase creates or migrates the schema. Either is one transaction, so a crash leaves the file as it was.
func prepareDatabase(dir string) error {
	path := filepath.Join(dir, databaseFile)
	db, err := openDatabase(path)
	if err == nil {
		err = errors.Join(upgrade(db, path), db.Close())
	}
	if err != nil {
		return fmt.Errorf("the database %s: %w", path, err)
	}
	return nil
}

// upgrade brings a database to the current schema. It keeps a copy of an older one, and refuses a newer or a foreign one.
func upgrade(db *sql.DB, path string) error {
	var tables int
	if err := db.QueryRow(`SELECT count(*) FROM sqlite_schema`).Scan(&tables); err != nil {
		return err
	}
	if tables == 0 {
		scripts, err := creation()
		if err != nil {
			return err
		}
		return apply(db, scripts)
	}
	var found string
	if err := db.QueryRow(`SELECT version FROM stagger_schema`).Scan(&found); err != nil {
		return fmt.Errorf("it records no schema version (%w); use another state folder", err)
	}
	order, err := compareVersions(found, sqlite.Version)
	switch {
	case err != nil:
		return err
	case order == 0:
		return nil
	case order > 0:
		return fmt.Errorf("its schema version is %s, and this stagger knows only up to %s; use the newer stagger that wrote it",
			found, sqlite.Version)
	}
	scripts, err := migration(found)
	if err != nil {
		return err
	}
	if err := copyDatabase(db, path+".v"+found+".bak"); err != nil {
		return fmt.Errorf("copy it before migrating: %w", err)
	}
	return apply(db, scripts)
}

// apply runs scripts that lead to the current schema, and records its version.
func apply(db *sql.DB, scripts []string) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	scripts = append(scripts, `CREATE TABLE IF NOT EXISTS stagger_schema (version TEXT NOT NULL); DELETE FROM stagger_schema`)
	for _, script := range scripts {
		if _, err := tx.Exec(script); err != nil {
			return fmt.Errorf("set up schema version %s: %w", sqlite.Version, err)
		}
	}
	if _, err := tx.Exec(`INSERT INTO stagger_schema VALUES (?)`, sqlite.Version); err != nil {
		return err
	}
	return tx.Commit()
}

// copyDatabase writes a copy, which gets its name only once it is whole and on the disk.
func copyDatabase(db *sql.DB, path string) error {
	partial := path + ".partial"
	file, err := os.OpenFile(partial, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = db.Exec(`VACUUM INTO ?`, partial)
	if err := cmp.Or(err, file.Sync()); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
