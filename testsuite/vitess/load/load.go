// Package load sends continuous writes and replica reads through the gates of a real Vitess, and counts what fails.
//
// It behaves as an application behind a Service does: it uses only gates that are Ready, and leaves one that has
// stopped being so. It never repeats a query.
package load

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

const (
	writers, readers = 4, 2
	pause            = 80 * time.Millisecond
)

// A Tally is what has happened to the queries so far.
type Tally struct {
	Writes, Reads, Failed int
	Slowest               time.Duration
	// FirstError is that of the first failed query.
	FirstError error
}

// A Load is a set of running clients.
type Load struct {
	gates   cache.Store
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	tally   Tally
	written []int64
}

// Start starts the clients once a write and a replica read succeed through the gates that a selector matches. They
// end with Stop. The context must last until the last use of the load.
func Start(ctx context.Context, cluster *sandbox.Cluster, namespace, selector string) (*Load, error) {
	informer := cache.NewSharedInformer(cache.NewFilteredListWatchFromClient(cluster.Client.CoreV1().RESTClient(), "pods", namespace,
		func(options *metav1.ListOptions) { options.LabelSelector = selector }), &corev1.Pod{}, 0)
	go informer.RunWithContext(ctx)
	l := &Load{gates: informer.GetStore()}
	for _, role := range []string{"primary", "replica"} {
		if err := sandbox.Until(ctx, func(ctx context.Context) error {
			_, err := l.ids(ctx, role)
			return err
		}); err != nil {
			return nil, err
		}
	}
	running, stop := context.WithCancel(ctx)
	l.stop = stop
	for range writers {
		l.running.Go(func() { l.repeat(ctx, running, "primary", l.write) })
	}
	for range readers {
		l.running.Go(func() { l.repeat(ctx, running, "replica", l.read) })
	}
	return l, nil
}

// Tally returns the counts so far.
func (l *Load) Tally() Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally
}

// Stop lets the queries under way end, and returns the final counts.
func (l *Load) Stop() Tally {
	l.stop()
	l.running.Wait()
	return l.Tally()
}

// Lost counts the acknowledged writes that the primaries don't have. Call it after Stop.
func (l *Load) Lost(ctx context.Context) (int, error) {
	present, err := l.ids(ctx, "primary")
	lost := 0
	for _, id := range l.written {
		if !present[id] {
			lost++
		}
	}
	return lost, err
}

func (l *Load) write(ctx context.Context, conn *sql.Conn) error {
	id := rand.Int64()
	_, err := conn.ExecContext(ctx, "insert into orders (id) values (?)", id)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tally.Writes++; err == nil {
		l.written = append(l.written, id)
	}
	return err
}

func (l *Load) read(ctx context.Context, conn *sql.Conn) error {
	var count int
	err := conn.QueryRowContext(ctx, "select count(*) from orders where id = ?", rand.Int64()).Scan(&count)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.Reads++
	return err
}

func (l *Load) repeat(ctx, running context.Context, role string, query func(context.Context, *sql.Conn) error) {
	client := client{load: l, role: role}
	defer client.close()
	for ; running.Err() == nil; time.Sleep(pause) {
		began := time.Now()
		err := client.connect(ctx)
		if err == nil {
			err = query(ctx, client.conn)
		}
		l.mu.Lock()
		l.tally.Slowest = max(l.tally.Slowest, time.Since(began))
		if err != nil {
			if l.tally.Failed++; l.tally.FirstError == nil {
				l.tally.FirstError = fmt.Errorf("at %s, on a %s: %w", began.Format("15:04:05.000"), role, err)
			}
			client.close()
		}
		l.mu.Unlock()
	}
}

func (l *Load) ids(ctx context.Context, role string) (map[int64]bool, error) {
	client := client{load: l, role: role}
	defer client.close()
	if err := client.connect(ctx); err != nil {
		return nil, err
	}
	// Only a streamed result may have more than 10,000 rows.
	if _, err := client.conn.ExecContext(ctx, "set workload = olap"); err != nil {
		return nil, err
	}
	rows, err := client.conn.QueryContext(ctx, "select id from orders")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	ids := map[int64]bool{}
	for rows.Next() {
		var id int64
		if err := rows.Scan(&id); err != nil {
			return nil, err
		}
		ids[id] = true
	}
	return ids, rows.Err()
}

// A client has one connection at a time.
type client struct {
	load       *Load
	role, gate string
	db         *sql.DB
	conn       *sql.Conn
}

// connect keeps the connection while its gate is Ready. Otherwise it tries each Ready gate once, as a proxy would.
func (c *client) connect(ctx context.Context) error {
	ready := map[string]bool{}
	for _, item := range c.load.gates.List() {
		if pod := item.(*corev1.Pod); sandbox.IsReady(pod) {
			ready[pod.Status.PodIP] = true
		}
	}
	if c.conn != nil && ready[c.gate] {
		return nil
	}
	err := fmt.Errorf("none of %d gates is ready", len(c.load.gates.List()))
	for c.gate = range ready {
		c.close()
		config := mysql.NewConfig()
		config.Net, config.Addr, config.User = "tcp", fmt.Sprintf("%s:%d", c.gate, vitess.MySQLPort), "load"
		config.DBName, config.InterpolateParams, config.Logger = vitess.Keyspace+"@"+c.role, true, &mysql.NopLogger{}
		connector, _ := mysql.NewConnector(config)
		c.db = sql.OpenDB(connector)
		if c.conn, err = c.db.Conn(ctx); err == nil {
			break
		}
	}
	return err
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.conn.Close()
	}
	if c.db != nil {
		_ = c.db.Close()
	}
	c.db, c.conn = nil, nil
}
