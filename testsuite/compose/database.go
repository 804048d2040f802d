package compose

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// Database is a PostgreSQL server on loopback.
type Database struct {
	dir, bin, user string
	port           int
	server         *process.Process
}

// create does what the image does with an empty volume.
func (d *Database) create(ctx context.Context, service Service) error {
	postgres, err := programs.PostgreSQL().Path(ctx, "postgres")
	if err == nil {
		postgres, err = filepath.EvalSymlinks(postgres)
	}
	if err != nil {
		return err
	}
	tree := filepath.Dir(filepath.Dir(postgres))
	if !process.CanReach(tree) {
		// Links would not do: conda-forge's build looks for its files where it was installed.
		tree = filepath.Join(d.dir, "programs")
		if err := programs.PostgreSQL().InstallIn(ctx, tree); err != nil {
			return err
		}
	}
	d.bin, d.user = filepath.Join(tree, "bin"), service.Environment["POSTGRES_USER"]
	password := filepath.Join(d.dir, "password")
	err = os.WriteFile(password, []byte(service.Environment["POSTGRES_PASSWORD"]), 0o600)
	if err := errors.Join(err, process.HandOver(password), process.HandOver(d.dir)); err != nil {
		return err
	}
	return run(d.command("initdb", "--username", d.user, "--pwfile", password, "--auth", "scram-sha-256", "--encoding", "UTF8", "--no-sync"))
}

func (d *Database) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(d.bin, program), args...)
	cmd.Dir, cmd.Env = d.dir, []string{"PGDATA=" + filepath.Join(d.dir, "data"), "PGHOST=127.0.0.1", "PGPORT=" + strconv.Itoa(d.port)}
	return process.Unprivileged(cmd)
}

// Kill is kill -9, so the next start has to recover from the write-ahead log.
func (d *Database) Kill() { d.server.Kill() }

// Start starts the server, and waits until it takes connections.
func (d *Database) Start(ctx context.Context) error {
	// After Kill, the server refuses to start until the last of its earlier children has gone.
	return sandbox.Until(ctx, func(ctx context.Context) (err error) {
		cmd := d.command("postgres", "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
			"-c", "shared_buffers=32MB", "-c", "dynamic_shared_memory_type=mmap")
		if d.server, err = process.StartLogged(cmd, filepath.Join(d.dir, "postgresql.log")); err != nil {
			return err
		}
		return d.server.WaitReady(ctx, func(context.Context) error { return run(d.command("pg_isready", "--username", d.user)) })
	})
}

// stop asks for an immediate shutdown, which, unlike Kill, frees the shared memory.
func (d *Database) stop() {
	if d.server != nil {
		d.server.Signal(syscall.SIGQUIT)
		d.server.Wait()
	}
}

func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
