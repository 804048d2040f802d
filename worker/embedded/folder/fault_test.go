package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func ofFile(errno syscall.Errno) error {
	return fmt.Errorf("lock: %w", &fs.PathError{Op: "open", Path: "/state/server.lock", Err: errno})
}

func TestAFaultNamesTheFolderTheCauseAndWhatToDo(t *testing.T) {
	const makeRoom, makeWritable, checkDisk, restore = "Make room", "writable for this user", "Check its disk", "Restore the whole folder"
	for cause, advice := range map[error]string{
		ofFile(syscall.ENOSPC): makeRoom,
		ofFile(syscall.EDQUOT): makeRoom,
		ofFile(syscall.EROFS):  makeWritable,
		ofFile(syscall.EACCES): makeWritable,
		ofFile(syscall.EFBIG):  checkDisk,

		errors.New("UpdateShard: database or disk is full (13)"): makeRoom,
		errors.New("attempt to write a readonly database (8)"):   makeWritable,
		errors.New("disk I/O error (778)"):                       checkDisk,
		errors.New("disk I/O error (522)"):                       restore,
		errors.New("database disk image is malformed (11)"):      restore,
		errors.New("file is not a database (26)"):                restore,
	} {
		err := Explain("/state", cause)
		require.ErrorContains(t, err, "the state folder /state ")
		require.ErrorContains(t, err, cause.Error())
		require.ErrorContains(t, err, advice)
		require.Same(t, err, Explain("/state", err), "it is explained only once")
	}
}

func TestOtherErrorsAreNotBlamedOnTheFolder(t *testing.T) {
	for _, err := range []error{nil, ofFile(syscall.EMFILE), os.NewSyscallError("bind", syscall.EACCES), errors.New("database is locked (5)")} {
		require.Equal(t, err, Explain("/state", err))
	}
}
