package session

import (
	"log/slog"
	"os"
	"path/filepath"
)

const (
	logName  = "stagger.log"
	logLimit = 1 << 20
)

// FileLogger logs warnings and errors to a file in the state folder, for commands whose terminal shows a rollout. It
// creates no state folder: without one, it logs nothing.
func FileLogger(stateDir string) *slog.Logger {
	return slog.New(slog.NewTextHandler(logFile(filepath.Join(stateDir, logName)), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// logFile is bounded to two files of about logLimit. It is opened for each record, since several processes share it.
type logFile string

func (f logFile) Write(record []byte) (int, error) {
	path := string(f)
	if info, err := os.Stat(path); err == nil && info.Size() >= logLimit {
		_ = os.Rename(path, path+".old")
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Write(record)
}
