package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"stagger.dev/stagger/worker/embedded/folder"
)

const (
	healthPoll = 250 * time.Millisecond
	// calmAfter is how long no write must have failed before a fault can count as over.
	calmAfter = 2 * time.Second
	// databaseMagic begins every database of SQLite.
	databaseMagic = "SQLite format 3\x00"
)

// health is what the host knows of its state folder. Temporal only logs a write that fails, and tries again for ever.
//
// While the folder can't be written, the server stays, since it goes on by itself once it can. With a damaged database it stops, so
// that nothing more is written to what may yet be rescued.
type health struct {
	dir string
	// stop ends the process.
	stop func(cause error)

	mu sync.Mutex
	// fault is nil unless the folder can't be written. failedAt is when a write last failed.
	fault    *folder.Fault
	failedAt time.Time
}

// notice takes in an error that the server has logged.
func (h *health) notice(err error, now time.Time) {
	fault, isFault := errors.AsType[*folder.Fault](folder.Explain(h.dir, err))
	if !isFault {
		return
	}
	if fault.Kind == folder.Damaged {
		h.stop(fault)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failedAt = now
	if h.fault != nil {
		return
	}
	h.fault = fault
	// SQLite calls most causes an I/O error. A write of our own gets the system's word for it.
	if plainer, ok := errors.AsType[*folder.Fault](folder.Explain(h.dir, tryWriting(h.dir))); ok {
		h.fault = plainer
	}
}

// reconsider ends the fault if the folder can be written again.
func (h *health) reconsider(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	isCalm := now.Sub(h.failedAt) >= calmAfter
	if h.fault != nil && isCalm && tryWriting(h.dir) == nil {
		h.fault = nil
	}
}

// intercept answers each call with the fault while there is one. A worker's calls pass, so that its results are kept if they can be.
func (h *health) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	h.mu.Lock()
	fault := h.fault
	h.mu.Unlock()
	if fault != nil && !isWorkersCall(info.FullMethod) {
		return nil, fault.Refusal()
	}
	return handle(ctx, request)
}

func isWorkersCall(method string) bool {
	begins := func(verb string) bool { return strings.HasPrefix(path.Base(method), verb) }
	return slices.ContainsFunc([]string{"Poll", "Respond", "Record", "Shutdown"}, begins)
}

// watch looks after the folder for the life of the process.
func (h *health) watch(database *watchedFile) {
	for now := range time.Tick(healthPoll) {
		if damage := database.damage(); damage != nil {
			h.stop(&folder.Fault{Dir: h.dir, Kind: folder.Damaged, Cause: damage})
		}
		h.reconsider(now)
	}
}

// A watchedFile is the database of a running server. SQLite works from its cache, and would long miss what is done to the file.
type watchedFile struct {
	// file is never closed: that would free the locks that SQLite holds on it in this process.
	file *os.File
	last os.FileInfo
}

func watchDatabase(dir string) (*watchedFile, error) {
	file, err := os.Open(filepath.Join(dir, databaseFile))
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	return &watchedFile{file: file, last: info}, err
}

// damage says what has been done to the file since the last look. SQLite itself only ever lets it grow.
func (w *watchedFile) damage() error {
	name := w.file.Name()
	info, err := os.Stat(name)
	switch {
	case os.IsNotExist(err):
		return fmt.Errorf("%s was removed while in use", name)
	case err != nil:
		// A look that fails shows no damage.
		return nil
	case !os.SameFile(info, w.last):
		return fmt.Errorf("%s was replaced while in use", name)
	case info.Size() < w.last.Size():
		return fmt.Errorf("%s was cut short while in use", name)
	}
	w.last = info
	start := make([]byte, len(databaseMagic))
	if _, err := w.file.ReadAt(start, 0); err == nil && string(start) != databaseMagic {
		return fmt.Errorf("%s was overwritten while in use", name)
	}
	return nil
}
