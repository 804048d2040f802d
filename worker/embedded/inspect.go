package embedded

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"stagger.dev/stagger/worker/embedded/folder"
)

const (
	// logFile is SQLite's write-ahead log, which holds the newest commits.
	logFile = databaseFile + "-wal"
	// leastRoom is how much must fit in the state folder for a server to start, or to go on.
	leastRoom = 1 << 20
	// wholeCheckLimit is the size up to which each start reads the whole database. Damage in a larger one shows when it is met.
	wholeCheckLimit = 64 << 20
)

// inspect refuses a state folder that is damaged, or can't be written. It changes neither the database nor its log.
func inspect(dir string) error {
	if err := tryWriting(dir); err != nil {
		return err
	}
	if damage := findDamage(dir); damage != nil {
		return &folder.Fault{Dir: dir, Kind: folder.Damaged, Cause: damage}
	}
	return nil
}

// tryWriting fails unless leastRoom can be written to the folder. Its file loses its name at once, so a kill leaves no litter.
func tryWriting(dir string) error {
	file, err := os.CreateTemp(dir, "write-test-")
	if err == nil {
		defer file.Close()
		_ = os.Remove(file.Name())
		_, err = file.Write(make([]byte, leastRoom))
	}
	// The name of that file would only puzzle the reader.
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		failure.Op, failure.Path = "write to", dir
	}
	return err
}

// findDamage says what is wrong with the database. It looks at the files before SQLite does, which would take an empty
// database for a new one, and throw away a log that it can't use.
func findDamage(dir string) error {
	size, exists := sizeOf(dir, databaseFile)
	logSize, _ := sizeOf(dir, logFile)
	_, hasServed := sizeOf(dir, addressFile)
	wasEmptied := exists && hasServed
	switch {
	case size == 0 && logSize > 0:
		return fmt.Errorf("%s is empty or missing, but its log %s is not", filepath.Join(dir, databaseFile), logFile)
	case size == 0 && wasEmptied:
		return fmt.Errorf("%s is empty, although a server has run on it", filepath.Join(dir, databaseFile))
	case size == 0:
		return nil
	case isGarbageLog(filepath.Join(dir, logFile)):
		return fmt.Errorf("%s is not a log of SQLite", filepath.Join(dir, logFile))
	}
	return checkPages(dir, size <= wholeCheckLimit)
}

func sizeOf(dir, name string) (size int64, exists bool) {
	info, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return 0, false
	}
	return info.Size(), true
}

// isGarbageLog reports whether a file begins as no write-ahead log does. A power cut may leave zeros in one that has no commit yet.
func isGarbageLog(path string) bool {
	const magic, zeros = "\x37\x7f\x06", "\x00\x00\x00"
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	if _, err := io.ReadFull(file, start); err != nil {
		return false
	}
	return !bytes.Equal(start, []byte(magic)) && !bytes.Equal(start, []byte(zeros))
}

// checkPages has SQLite read the schema, or with whole every page. It opens the database read-only, since closing it would
// otherwise merge the log into the damaged file. A failure that shows no damage is left for the real opening to report.
func checkPages(dir string, whole bool) error {
	const sound = "ok"
	path := filepath.Join(dir, databaseFile)
	query := `SELECT 'ok' FROM sqlite_schema`
	if whole {
		query = `PRAGMA quick_check(1)`
	}
	verdict := sound
	db, err := sql.Open("sqlite", "file:"+uriPath(path)+"?mode=ro&_pragma=busy_timeout(10000)")
	if err == nil {
		defer db.Close()
		err = db.QueryRow(query).Scan(&verdict)
	}
	if fault, ok := errors.AsType[*folder.Fault](folder.Explain(dir, err)); ok && fault.Kind == folder.Damaged {
		return fmt.Errorf("%s: %w", path, err)
	}
	if verdict != sound {
		// A heading comes before the finding.
		return fmt.Errorf("%s: %s", path, verdict[strings.LastIndex(verdict, "\n")+1:])
	}
	return nil
}
