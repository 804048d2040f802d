package systems

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
)

// Patroni is a primary with two asynchronous replicas, on Patroni's default timings. Its store is the sandbox's API server.
func Patroni() System { return &patroni{} }

// SynchronousPatroni commits nothing without a synchronous standby.
func SynchronousPatroni() System { return &patroni{synchronous: true} }

type patroni struct {
	synchronous bool
	d           *Deployment
	// tree has the unpacked packages, where the user that PostgreSQL runs as can read them.
	tree string
	// writer is the writer's connection, which it keeps until it fails.
	writer *pgx.Conn
}

const patroniPort = 8008

func (p *patroni) setUp(ctx context.Context, d *Deployment) (arranged layout, err error) {
	p.d = d
	program, err := programs.Patroni().Path(ctx, "patroni")
	if err != nil {
		return arranged, err
	}
	if p.tree, err = process.Reachable(strings.TrimSuffix(program, "/usr/bin/patroni"), filepath.Join(d.dir, "tree")); err != nil {
		return arranged, err
	}
	kubeconfig, err := clientcmd.LoadFromFile(d.cluster.AdminKubeconfig)
	if err != nil {
		return arranged, err
	}
	path := filepath.Join(d.dir, "kubeconfig")
	err = errors.Join(clientcmdapi.FlattenConfig(kubeconfig), clientcmd.WriteToFile(*kubeconfig, path), process.HandOver(path))
	return layout{annotation: "{kind: patroni, credentials: {secret: db, username: patroni}}", shards: threeCopies, openToReaders: true}, err
}

// find returns a file of the packages, which the machine has itself if they were not unpacked.
func (p *patroni) find(pattern string) string {
	for _, root := range []string{p.tree, "/"} {
		if found, _ := filepath.Glob(filepath.Join(root, pattern)); len(found) > 0 {
			return found[0]
		}
	}
	return pattern
}

func (p *patroni) commands(_ context.Context, m *Member, podIP string) ([]*exec.Cmd, error) {
	settings := fmt.Sprintf(`
scope: %[1]s
name: %[2]s
kubernetes: {namespace: %[3]s, labels: {name: %[1]s}, scope_label: app, context: %[9]s}
restapi: {listen: "%[4]s:8008", connect_address: "%[4]s:8008", authentication: {username: patroni, password: %[6]s}}
bootstrap:
  dcs: {synchronous_mode: %[10]t, synchronous_mode_strict: %[10]t, postgresql: {use_pg_rewind: true}}
  initdb: [data-checksums, no-sync]
  pg_hba: [host all all 127.0.0.0/8 trust, host replication all 127.0.0.0/8 trust]
postgresql:
  listen: "%[5]s:5432"
  connect_address: "%[5]s:5432"
  data_dir: %[7]s/data
  bin_dir: %[8]s
  pgpass: %[7]s/pgpass
  authentication: {superuser: {username: postgres}, replication: {username: standby, password: standby}}
  parameters: {unix_socket_directories: %[7]s, shared_buffers: 16MB, jit: "off"}
`, Set, m.Name, p.d.namespace, podIP, m.IP, Password, m.Dir, p.find("usr/lib/postgresql/*/bin"), p.d.cluster.Name, p.synchronous)
	libraries, _ := filepath.Glob(filepath.Join(p.tree, "usr/lib/*-linux-gnu"))
	cmd := process.Unprivileged(exec.Command(p.find("usr/bin/python3"), p.find("usr/bin/patroni")))
	cmd.Dir = m.Dir
	cmd.Env = []string{
		"PATRONI_CONFIGURATION=" + settings, "KUBECONFIG=" + filepath.Join(p.d.dir, "kubeconfig"), "PATH=/usr/bin:/bin", "HOME=" + m.Dir, "TMPDIR=" + m.Dir,
		"PYTHONPATH=" + filepath.Join(p.tree, "usr/lib/python3/dist-packages"), "LD_LIBRARY_PATH=" + strings.Join(libraries, ":"),
	}
	return []*exec.Cmd{cmd}, process.HandOver(m.Dir)
}

func (p *patroni) probe(ctx context.Context, _ *Member, podIP string) error {
	return call(ctx, request{method: http.MethodGet, url: fmt.Sprintf("http://%s:%d/readiness", podIP, patroniPort)}, &struct{}{})
}

// connect connects to one member, or with nil to whichever takes writes.
func (p *patroni) connect(ctx context.Context, only *Member) (*pgx.Conn, error) {
	const rest = " user=postgres sslmode=disable"
	if only != nil {
		return pgx.Connect(ctx, "host="+only.IP+rest)
	}
	var hosts []string
	for _, m := range p.d.Members {
		hosts = append(hosts, m.IP)
	}
	return pgx.Connect(ctx, "target_session_attrs=read-write host="+strings.Join(hosts, ",")+rest)
}

// query runs a statement on a connection of its own, and returns its one column.
func query[T any](ctx context.Context, p *patroni, only *Member, statement string) ([]T, error) {
	conn, err := p.connect(ctx, only)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, statement)
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

func (p *patroni) form(ctx context.Context) (map[string]string, error) {
	_, err := query[string](ctx, p, nil, "create table if not exists rows (id int primary key)")
	return secretOf(), err
}

func (p *patroni) write(ctx context.Context, row int) (err error) {
	if p.writer == nil {
		if p.writer, err = p.connect(ctx, nil); err != nil {
			return err
		}
	}
	if _, err = p.writer.Exec(ctx, "insert into rows values ($1) on conflict do nothing", row); err != nil {
		_ = p.writer.Close(ctx)
		p.writer = nil
	}
	return err
}

func (p *patroni) holds(ctx context.Context, m *Member, row int) bool {
	found, _ := query[int](ctx, p, m, fmt.Sprint("select id from rows where id = ", row))
	return len(found) == 1
}

func (p *patroni) rows(ctx context.Context) (map[int]bool, error) {
	numbers, err := query[string](ctx, p, nil, "select id::text from rows")
	return rowSet(numbers), err
}

func (p *patroni) leads(ctx context.Context, m *Member) bool {
	recovering, _ := query[bool](ctx, p, m, "select pg_is_in_recovery()")
	return len(recovering) == 1 && !recovering[0]
}

// hobble stops the process that receives a replica's log. The replica goes on serving reads, and still looks as if it streamed.
func (p *patroni) hobble(ctx context.Context, m *Member) (func(), error) {
	receivers, err := query[int](ctx, p, m, "select pid from pg_stat_wal_receiver")
	if len(receivers) != 1 {
		return nil, errors.Join(err, fmt.Errorf("%s receives no log", m.Name))
	}
	return func() { _ = syscall.Kill(receivers[0], syscall.SIGCONT) }, syscall.Kill(receivers[0], syscall.SIGSTOP)
}
