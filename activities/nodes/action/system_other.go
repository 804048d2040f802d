//go:build !unix

package action

import (
	"io/fs"
	"os"
	"syscall"
)

func detached() *syscall.SysProcAttr { return nil }

func lock(*os.File) error { return nil }

// tryLock never gets a lock, so no ticket is ever taken for abandoned.
func tryLock(*os.File) bool { return false }

func isPrivate(fs.FileInfo) bool { return true }
