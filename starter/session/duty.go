package session

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"go.temporal.io/sdk/client"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/worker"
)

// Role is what a command does for the rollouts of the embedded server.
type Role int

// The roles. Each includes those before it.
const (
	idle Role = iota
	// Answering sees to it that queries and controls are answered, and moves nothing.
	Answering
	// Moving sees to it that a full worker runs: this command's, unless and until another's does.
	Moving
	// Serving is Moving with the promise to stay, on which `run --detach` relies.
	Serving
)

// duty keeps to one full worker for each task queue of a state folder, so that a rollout's activities never alternate
// between two commands' settings. File locks elect it, because the kernel frees them whatever ends a process.
type duty struct {
	client   client.Client
	settings config.Settings
	logger   *slog.Logger
	// holder is held by the process with the full worker, and movers is shared by all that would run it.
	holder, movers, servers *flock.Flock
	card                    string

	mu           sync.Mutex
	wanted, runs Role
	worker       *worker.Worker
	left         bool
}

func dutyFile(settings config.Settings, suffix string) string {
	queue := sha256.Sum256([]byte(settings.TaskQueue))
	return filepath.Join(settings.StateDir, fmt.Sprintf("queue-%x.%s", queue[:4], suffix))
}

// Served reports whether `stagger serve` runs on the state folder and task queue.
func Served(settings config.Settings) bool { return held(dutyFile(settings, "serve.lock")) }

func newDuty(c client.Client, settings config.Settings, logger *slog.Logger) *duty {
	d := &duty{
		client: c, settings: settings, logger: logger,
		holder:  flock.New(dutyFile(settings, "worker.lock")),
		movers:  flock.New(dutyFile(settings, "movers.lock")),
		servers: flock.New(dutyFile(settings, "serve.lock")),
		card:    dutyFile(settings, "worker.json"),
	}
	go d.watch()
	return d
}

// held reports whether a lock is taken. Another process's probe takes it for an instant too, so it looks again.
func held(path string) bool {
	probe := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	for range 3 {
		if free, err := probe.TryLock(); free || err != nil {
			return false
		}
		time.Sleep(time.Millisecond)
	}
	return true
}

func (d *duty) take(role Role) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted = max(d.wanted, role)
	var err error
	if role >= Moving {
		err = d.movers.RLock()
	}
	if role == Serving && err == nil {
		err = d.servers.RLock()
	}
	if err != nil {
		return fmt.Errorf("lock the state folder: %w", err)
	}
	return d.reconcile()
}

func (d *duty) watch() {
	for pause := 100 * time.Millisecond; ; {
		time.Sleep(pause)
		d.mu.Lock()
		if d.left {
			d.mu.Unlock()
			return
		}
		if err := d.reconcile(); err != nil {
			d.logger.Error("The worker could not be started", "error", err)
			pause = time.Second
		}
		d.mu.Unlock()
	}
}

// reconcile runs the worker that this process should run now.
func (d *duty) reconcile() error {
	due, err := d.due()
	if err != nil || due == d.runs {
		return err
	}
	d.stopWorker()
	if due == idle {
		return nil
	}
	started := worker.New(d.client, d.settings, worker.Options{QueriesOnly: due == Answering})
	if err := started.Start(); err != nil {
		return fmt.Errorf("start a worker on task queue %s: %w", d.settings.TaskQueue, err)
	}
	d.worker, d.runs = started, due
	return nil
}

func (d *duty) due() (Role, error) {
	switch {
	case d.holder.Locked():
		return Moving, nil
	case d.wanted == Answering && !held(d.holder.Path()):
		return Answering, nil
	case d.wanted < Moving:
		return idle, nil
	}
	if won, err := d.holder.TryLock(); !won {
		return idle, err
	}
	card, err := json.Marshal(holderWith(d.settings, d.wanted))
	if err != nil {
		return idle, err
	}
	return Moving, os.WriteFile(d.card, card, 0o600)
}

func (d *duty) stopWorker() {
	if d.worker != nil {
		d.worker.Stop()
	}
	d.worker, d.runs = nil, idle
}

func (d *duty) other() (Holder, bool) {
	var holder Holder
	if d.holder.Locked() || !held(d.holder.Path()) {
		return holder, false
	}
	card, err := os.ReadFile(d.card)
	return holder, err == nil && json.Unmarshal(card, &holder) == nil
}

// leave keeps the holder's lock until the process ends. The next worker would otherwise take tasks from a server that
// is about to go with this process, and they would have to time out.
func (d *duty) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.left = true
	_ = d.servers.Close()
	_ = d.movers.Close()
	d.stopWorker()
}
