package clouds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Metal is machines that reboot when a command or a Job asks them to. One that is asked twice reboots twice.
type Metal struct {
	simulation
	requests *requests

	nodes int
	// jobs is the requests that came as Jobs.
	jobs      []batchv1.Job
	watchJobs bool
}

// NewMetal starts the simulation for a test.
func NewMetal(tb testing.TB, site Site) *Metal {
	m := &Metal{simulation: simulation{Site: site, tb: tb}, requests: newRequests(tb)}
	m.run(50*time.Millisecond, m.reconcile)
	return m
}

// Command is a node action's command that reboots the node, as a YAML list.
func (m *Metal) Command() string { return m.requests.command() }

// Settings is the part of the settings that defines the action which AddPool names.
func (m *Metal) Settings() string {
	return fmt.Sprintf("nodeActions:\n  - {name: reboot, command: %s}\n", m.Command())
}

// WatchJobs makes each Job in the site's namespace reboot its node.
func (m *Metal) WatchJobs() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchJobs = true
}

// Jobs returns the Jobs that asked for a reboot.
func (m *Metal) Jobs() []batchv1.Job {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.jobs)
}

// AddPool implements Cloud. Its nodes are named SITE-POOL-0, SITE-POOL-1 and so on.
func (m *Metal) AddPool(pool Pool) string {
	for i, zone := range pool.Zones {
		require.NoError(m.tb, m.Cluster.AddNode(m.tb.Context(), m.node(m.scoped(pool.Name)+"-"+strconv.Itoa(i), pool.Name, zone, "1", nil)))
		m.nodes++
	}
	return fmt.Sprintf(`{name: %s, inPlace: {selector: "%s=%s,%s=%[1]s", action: reboot}}`, pool.Name, SiteLabel, m.Name, PoolLabel)
}

// Publish implements Cloud. A reboot is always pending.
func (m *Metal) Publish() {}

// Break implements Cloud: the command prints the reason and fails.
func (m *Metal) Break(reason string) { m.requests.refuse(reason) }

// Machines implements Cloud.
func (m *Metal) Machines() int { return m.nodes }

func (m *Metal) reconcile(ctx context.Context) error {
	asked, err := m.requests.take()
	for _, node := range asked {
		err = errors.Join(err, m.shutDown(ctx, node))
	}
	if m.watchJobs {
		err = errors.Join(err, m.reconcileJobs(ctx))
	}
	return err
}

func (m *Metal) reconcileJobs(ctx context.Context) error {
	jobs, err := m.Cluster.Client.BatchV1().Jobs(m.Name).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, job := range jobs.Items {
		if job.Status.Succeeded > 0 && !slices.ContainsFunc(m.jobs, func(seen batchv1.Job) bool { return seen.UID == job.UID }) {
			m.jobs = append(m.jobs, job)
			err = errors.Join(err, m.shutDown(ctx, job.Spec.Template.Spec.NodeName))
		}
	}
	return err
}

// shutDown begins a reboot. A node that boots at once never shows as NotReady, as with a quick reboot.
func (m *Metal) shutDown(ctx context.Context, node string) error {
	m.retired = append(m.retired, node)
	m.beginBoot(node, true)
	if m.Boot == 0 {
		return nil
	}
	return m.Cluster.SetNodeReady(ctx, node, false)
}
