//go:build unix

package vtctld

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// keep starts a process that does nothing but have the sockets open. It is ended with the context or, orphaned, ends by
// itself.
func keep(ctx context.Context, sockets []syscall.RawConn) error {
	keeper := exec.CommandContext(ctx, "sleep", strconv.Itoa(int(ReparentTimeout.Seconds())))
	// In a session of its own, it is spared the signals for this process's group and terminal.
	keeper.Env, keeper.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true}
	for _, socket := range sockets {
		if file, ok := duplicate(socket); ok {
			defer file.Close()
			keeper.ExtraFiles = append(keeper.ExtraFiles, file)
		}
	}
	if len(keeper.ExtraFiles) == 0 {
		return errors.New("the connection to vtctld has no socket to keep open")
	}
	if err := keeper.Start(); err != nil {
		return err
	}
	go func() { _ = keeper.Wait() }()
	return nil
}

// duplicate fails for a closed socket. Handing on the file of net.TCPConn.File would make the original blocking.
func duplicate(socket syscall.RawConn) (file *os.File, ok bool) {
	_ = socket.Control(func(original uintptr) {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		if fd, err := syscall.Dup(int(original)); err == nil {
			syscall.CloseOnExec(fd)
			file = os.NewFile(uintptr(fd), "vtctld")
		}
	})
	return file, file != nil
}
