package action

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/rollout"
)

const (
	ticketSuffix = ".ticket"
	outputSuffix = ".output"
)

// A ticket is the worker's own file about a run. It is written before the claim, and again right before the command starts.
// So it proves what the cluster can't: that a worker which died with a claim never began its command.
//
// Whoever attends to the run keeps the file locked. The lock ends with its process, and any worker that shares the folder may
// then take the ticket up.
type ticket struct {
	Cluster rollout.Cluster `json:"cluster"`
	Node    string          `json:"node"`
	NodeUID types.UID       `json:"nodeUID"`
	Run     run             `json:"run"`
	// Begun says that the command may have started.
	Begun bool `json:"begun,omitempty"`

	file *os.File
}

// ticketFolder is where this user's workers keep tickets. In a pod of the chart it outlasts the container.
func ticketFolder() string {
	return filepath.Join(os.TempDir(), fmt.Sprint("stagger-node-actions-", os.Geteuid()))
}

// requirePrivate refuses a folder in which another user could forge a ticket, and so have a command run twice.
func requirePrivate(folder string) error {
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if !info.IsDir() || !isPrivate(info) {
		return fmt.Errorf("%s is not a folder of this user alone", folder)
	}
	return nil
}

// create stores a new ticket in a folder, and locks it.
func (t *ticket) create(folder string) (err error) {
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := requirePrivate(folder); err != nil {
		return err
	}
	if t.file, err = os.CreateTemp(folder, "*"+ticketSuffix); err != nil {
		return err
	}
	// The lock comes first: nobody takes up an empty ticket.
	if err = lock(t.file); err == nil {
		err = t.save()
	}
	if err != nil {
		t.discard()
	}
	return err
}

// save adds the ticket's present state to its file. It waits for the disk, since the command may reboot this very machine.
func (t *ticket) save() error {
	if err := json.NewEncoder(t.file).Encode(t); err != nil {
		return err
	}
	return t.file.Sync()
}

// takeUp locks and reads a ticket that nobody attends to. It returns nil for any other.
func takeUp(path string) *ticket {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	var latest *ticket
	if tryLock(file) {
		for states := json.NewDecoder(file); ; {
			state := &ticket{file: file}
			if states.Decode(state) != nil {
				break
			}
			latest = state
		}
	}
	if latest == nil {
		file.Close()
	}
	return latest
}

// ticketsIn lists the paths of the tickets in a folder, if that can be trusted.
func ticketsIn(folder string) (paths []string) {
	if requirePrivate(folder) != nil {
		return nil
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ticketSuffix) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

func (t *ticket) outputPath() string {
	return strings.TrimSuffix(t.file.Name(), ticketSuffix) + outputSuffix
}

// createOutput returns the file for the command's output. A pipe would break with the worker, and take the command with it.
// The command inherits a lock on the file, by which a later worker tells that it still runs.
func (t *ticket) createOutput() (*os.File, error) {
	output, err := os.OpenFile(t.outputPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock(output); err != nil {
		output.Close()
		return nil, err
	}
	return output, nil
}

// commandRuns reports whether a process still has the command's output open.
func (t *ticket) commandRuns() bool {
	output, err := os.Open(t.outputPath())
	if err != nil {
		return false
	}
	defer output.Close()
	return !tryLock(output)
}

// putDown leaves the ticket for a later sweep.
func (t *ticket) putDown() { t.file.Close() }

// discard removes the ticket, and the command's output.
func (t *ticket) discard() {
	_ = os.Remove(t.outputPath())
	_ = os.Remove(t.file.Name())
	t.file.Close()
}
