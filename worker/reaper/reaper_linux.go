package reaper

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"unsafe"
)

// TakeOverIfFirst returns at once unless this process has the ID 1. Then it runs the program again, passes signals on to it,
// reaps orphans, and exits with the program's code.
func TakeOverIfFirst() {
	if os.Getpid() != 1 {
		return
	}
	code, err := runAsChild()
	if err != nil {
		fmt.Fprintln(os.Stderr, "stagger, as the first process of its container:", err)
		os.Exit(1)
	}
	os.Exit(code)
}

func runAsChild() (code int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	// A signal that comes before the child is there waits in the channel.
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)
	child, err := os.StartProcess(self, os.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		// In our process group it would get a Ctrl-C twice, from the terminal and from us, and a second signal ends it at once.
		Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: hasTerminal()},
	})
	if err != nil {
		return 0, err
	}
	go func() {
		for received := range signals {
			_ = child.Signal(received)
		}
	}()
	return reapUntil(child.Pid)
}

// reapUntil collects the exit of every child up to that of one, whose code it returns as a shell would.
func reapUntil(last int) (code int, err error) {
	const signalled = 128
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 0, err
		case pid == last && status.Signaled():
			return signalled + int(status.Signal()), nil
		case pid == last:
			return status.ExitStatus(), nil
		}
	}
}

// hasTerminal reports whether standard input is this process's controlling terminal.
func hasTerminal() bool {
	var foreground int32
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(syscall.Stdin), syscall.TIOCGPGRP, uintptr(unsafe.Pointer(&foreground)))
	return errno == 0
}
