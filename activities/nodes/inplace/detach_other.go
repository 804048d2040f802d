//go:build !unix

package inplace

import "syscall"

func detached() *syscall.SysProcAttr { return nil }
