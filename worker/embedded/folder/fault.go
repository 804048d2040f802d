// Package folder words the faults of a state folder: full, not writable, or damaged.
//
// The embedded server finds them, and its clients report them. They share this package so that a client need not link the
// server in. Begin with [Explain].
package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
)

// Kind is what is wrong with a state folder. Its text completes "the state folder ...".
type Kind string

// The kinds of fault.
const (
	Full     Kind = "is full"
	ReadOnly Kind = "is read-only"
	// Failing is any other failure to write, such as that of the disk itself.
	Failing Kind = "can't be written"
	Damaged Kind = "has a damaged database"
)

// opening begins the text of every fault.
const opening = "the state folder "

// A Fault keeps the embedded server from using its state folder.
type Fault struct {
	Dir   string
	Kind  Kind
	Cause error
}

// Error gives the folder, the cause and what to do.
func (f *Fault) Error() string {
	return fmt.Sprintf("%s%s %s (%v). %s", opening, f.Dir, f.Kind, f.Cause, f.Kind.advice())
}

func (f *Fault) Unwrap() error { return f.Cause }

func (k Kind) advice() string {
	const meanwhile = ". No rollout goes on until then, and nothing is lost"
	switch k {
	case Full:
		return "Make room on its disk, and delete nothing in the folder" + meanwhile
	case ReadOnly:
		return "Make the folder and its files writable for this user" + meanwhile
	case Damaged:
		return "Stagger has left it as it is. Restore the whole folder from a copy, or move it aside and " +
			"take each open rollout over with `stagger run PLAN --replace` or `stagger rollback NAME --replace`"
	default:
		return "Check its disk, and this user's limits and quota" + meanwhile
	}
}

// Explain returns a *Fault if an error of the file system or of SQLite shows one, and otherwise the error as it is.
func Explain(dir string, err error) error {
	if _, isExplained := errors.AsType[*Fault](err); isExplained || err == nil {
		return err
	}
	if kind, found := kindOfFileError(err); found {
		return &Fault{Dir: dir, Kind: kind, Cause: err}
	}
	if kind, found := kindOfSQLiteError(err); found {
		return &Fault{Dir: dir, Kind: kind, Cause: err}
	}
	return err
}

func kindOfFileError(err error) (kind Kind, found bool) {
	if _, isAboutAFile := errors.AsType[*fs.PathError](err); !isAboutAFile {
		return "", false
	}
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return Full, true
	case errors.Is(err, syscall.EROFS), errors.Is(err, fs.ErrPermission):
		return ReadOnly, true
	case errors.Is(err, syscall.EFBIG), errors.Is(err, syscall.EIO):
		return Failing, true
	}
	return "", false
}

// kindOfSQLiteError goes by the text, which is all that Temporal keeps of SQLite's errors.
func kindOfSQLiteError(err error) (kind Kind, found bool) {
	// This is SQLITE_IOERR_SHORT_READ: a file ends before a page that it should have.
	const shortRead = "disk I/O error (522)"
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case says("database disk image is malformed"), says("file is not a database"), says(shortRead):
		return Damaged, true
	case says("database or disk is full"):
		return Full, true
	case says("attempt to write a readonly database"):
		return ReadOnly, true
	case says("disk I/O error"):
		return Failing, true
	}
	return "", false
}
