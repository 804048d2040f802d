//go:build unix

package action

import "syscall"

// detached keeps the Ctrl-C that suspends a rollout from reaching the command.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
