//go:build unix

package action

import (
	"io/fs"
	"os"
	"syscall"
)

// detached keeps the Ctrl-C that suspends a rollout from reaching the command.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// lock locks an open file, until every process that has it or has inherited it has closed it.
func lock(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_EX) }

// tryLock is lock, unless somebody else has the lock. It reports whether it got it.
func tryLock(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

// isPrivate reports whether a folder is this user's, and closed to all others.
func isPrivate(folder fs.FileInfo) bool {
	stat, known := folder.Sys().(*syscall.Stat_t)
	return known && int(stat.Uid) == os.Geteuid() && folder.Mode().Perm()&0o077 == 0
}
