package harness

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
)

// Temporal is a development server of the temporal command line, on loopback.
type Temporal struct {
	Address string
	// Client is connected to the namespace "default".
	Client client.Client
	// CLI is the path of the temporal command.
	CLI string

	dir    string
	port   process.Port
	flags  []string
	server *process.Process
}

// StartTemporal starts a server, which runs until Stop. Its data is in memory unless the flags name a --db-filename.
func StartTemporal(ctx context.Context, flags ...string) (*Temporal, error) {
	cli, err := programs.Temporal().Path(ctx, "temporal")
	if err != nil {
		return nil, err
	}
	port, err := process.ReservePort()
	if err != nil {
		return nil, err
	}
	t := &Temporal{Address: port.Address(), CLI: cli, port: port, flags: flags}
	if t.dir, err = os.MkdirTemp("", "stagger-temporal-"); err == nil {
		err = t.Restart(ctx)
	}
	if err != nil {
		t.Stop()
		return nil, fmt.Errorf("start Temporal: %w", err)
	}
	return t, nil
}

// Kill is kill -9.
func (t *Temporal) Kill() {
	if t.server != nil {
		t.server.Kill()
	}
}

// Restart kills the server if it is running, and starts it again on the same address.
func (t *Temporal) Restart(ctx context.Context) (err error) {
	t.Kill()
	cmd := exec.Command(t.CLI, append([]string{
		"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", strconv.Itoa(t.port.Number), "--log-level", "error",
		// The version check would call the Internet.
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false",
	}, t.flags...)...)
	cmd.Env = append(process.Thrifty(), "HOME="+t.dir)
	if t.server, err = process.StartLogged(cmd, filepath.Join(t.dir, "temporal.log")); err != nil {
		return err
	}
	return t.server.WaitReady(ctx, t.probe)
}

func (t *Temporal) probe(ctx context.Context) error {
	if t.Client == nil {
		quiet := log.NewStructuredLogger(slog.New(slog.DiscardHandler))
		connected, err := client.DialContext(ctx, client.Options{HostPort: t.Address, Logger: quiet})
		if err != nil {
			return err
		}
		t.Client = connected
	}
	// This needs the namespace and the matching service, which come up after the frontend.
	_, err := t.Client.DescribeTaskQueue(ctx, "probe", enums.TASK_QUEUE_TYPE_WORKFLOW)
	return err
}

// Stop ends the server and removes its files.
func (t *Temporal) Stop() {
	if t.Client != nil {
		t.Client.Close()
	}
	t.Kill()
	t.port.Release()
	_ = os.RemoveAll(t.dir)
}

func (t *Temporal) polledSince(ctx context.Context, queue string, since time.Time) error {
	description, err := t.Client.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	if err != nil {
		return err
	}
	for _, poller := range description.GetPollers() {
		if poller.GetLastAccessTime().AsTime().After(since) {
			return nil
		}
	}
	return fmt.Errorf("no worker polls the task queue %s", queue)
}
