//go:build !unix

package action

import "syscall"

func detached() *syscall.SysProcAttr { return nil }
