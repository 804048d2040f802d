// Package systems runs real replicated systems as the pods of a sandbox, under a writer, and notes what each stop of a pod
// has cost. It judges by its own reads, and uses none of Stagger's code.
//
// Begin with Deploy. Each member has its pod's address and a lasting one, which stands for its name in the cluster's DNS.
package systems

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	// Set names the StatefulSet, and the Secret that its annotation names.
	Set = "db"
	// Password is that of every system.
	Password = "hunter2-never-to-be-shown"
)

// A System is one kind of replicated system, as a chart would run it.
type System interface {
	// setUp installs the programs, and says how the members are arranged.
	setUp(ctx context.Context, d *Deployment) (layout, error)
	// commands are the processes of a member's pod, with the server first.
	commands(ctx context.Context, m *Member, podIP string) ([]*exec.Cmd, error)
	// probe is the chart's readiness probe.
	probe(ctx context.Context, m *Member, podIP string) error
	// form makes one system of the started members. It is repeated until it succeeds, and returns the data of the Secret.
	form(ctx context.Context) (secret map[string]string, err error)

	// write stores a row as a client would, and returns once that is acknowledged.
	write(ctx context.Context, row int) error
	// holds reports whether a member itself has a row.
	holds(ctx context.Context, m *Member, row int) bool
	// rows reads all rows from the leaders.
	rows(ctx context.Context) (map[int]bool, error)
	// leads reports whether a member takes itself for a leader.
	leads(ctx context.Context, m *Member) bool
	// hobble makes a follower fall behind, until mend is called.
	hobble(ctx context.Context, m *Member) (mend func(), err error)
}

type layout struct {
	annotation string
	// shards has the shard of each member, by its ordinal.
	shards []int
	// openToReaders says that the system asks for the password only to act.
	openToReaders bool
}

var threeCopies = []int{0, 0, 0}

// A Member is what lasts of one pod across its replacements.
type Member struct {
	Name           string
	Ordinal, Shard int
	IP, Dir        string

	mutex   sync.Mutex
	server  *process.Process
	hobbled bool
}

func (m *Member) address(port int) string { return m.IP + ":" + strconv.Itoa(port) }

// freeze cuts a member off by stopping its server's process.
func (m *Member) freeze() (thaw func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	server := m.server
	server.Signal(syscall.SIGSTOP)
	return func() { server.Signal(syscall.SIGCONT) }
}

// A Deployment is a running system.
type Deployment struct {
	Members []*Member

	tb        testing.TB
	system    System
	cluster   *sandbox.Cluster
	namespace string
	dir       string
	layout    layout
	ledger    ledger
	// exits is locked while pods are kept terminating.
	exits sync.RWMutex
}

// Deploy starts a system as the RollingUpdate StatefulSet db, with its pods dealt out to the zones a, b and c, and annotates
// it. A later pod takes restart to start. The writer runs until the test ends.
func Deploy(tb testing.TB, cluster *sandbox.Cluster, namespace string, system System, restart time.Duration) *Deployment {
	tb.Helper()
	ctx := tb.Context()
	d := &Deployment{tb: tb, system: system, cluster: cluster, namespace: namespace, dir: openTempDir(tb)}
	subnet, err := process.ReserveSubnet()
	require.NoError(tb, err)
	const mostMembers = 6
	for i := range mostMembers {
		name := fmt.Sprintf("%s-%d", Set, i)
		d.Members = append(d.Members, &Member{Name: name, Ordinal: i, IP: fmt.Sprintf("127.%d.0.%d", subnet.Number, i+1), Dir: filepath.Join(d.dir, name)})
	}
	arranged, err := system.setUp(ctx, d)
	require.NoError(tb, err)
	d.layout, d.Members = arranged, d.Members[:len(arranged.shards)]
	for i, m := range d.Members {
		m.Shard = arranged.shards[i]
		require.NoError(tb, os.Mkdir(m.Dir, 0o700))
	}

	var running sync.WaitGroup
	tb.Cleanup(func() {
		running.Wait()
		subnet.Release()
		d.logOnFailure()
	})
	runtime := func(pod context.Context, c *sandbox.Container) error {
		if !d.ledger.admit(ctx, &running) {
			<-pod.Done()
			return nil
		}
		defer running.Done()
		err := d.runPod(ctx, pod, c)
		d.exits.RLock()
		defer d.exits.RUnlock()
		return err
	}
	cluster.Script(namespace, "", sandbox.Script{Runtime: runtime})
	require.NoError(tb, cluster.Create(ctx, namespace, sandbox.StatefulSet(Set, int32(len(d.Members)), sandbox.AcrossZones("a", "b", "c"))))
	d.form()
	cluster.Script(namespace, "", sandbox.Script{Runtime: runtime, Start: sandbox.Span{Min: restart}})
	d.Annotate(&arranged.annotation)
	running.Go(func() { d.keepWriting(ctx) })
	running.Go(func() { d.keepWatching(ctx) })
	d.Settle()
	return d
}

// openTempDir is a folder that unprivileged servers can enter.
func openTempDir(tb testing.TB) string {
	dir, err := os.MkdirTemp("", "stagger-system-")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	require.NoError(tb, os.Chmod(dir, 0o755))
	return dir
}

func (d *Deployment) form() {
	ctx := d.tb.Context()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: Set}}
	require.NoError(d.tb, sandbox.Until(ctx, func(ctx context.Context) (err error) {
		const longestStep = 20 * time.Second
		ctx, cancel := context.WithTimeout(ctx, longestStep)
		defer cancel()
		secret.StringData, err = d.system.form(ctx)
		return err
	}))
	require.NoError(d.tb, d.cluster.Create(ctx, d.namespace, secret))
}

// HoldExits keeps each pod terminating once its servers have stopped, until release is called or the test ends.
func (d *Deployment) HoldExits() (release func()) {
	d.exits.Lock()
	release = sync.OnceFunc(d.exits.Unlock)
	context.AfterFunc(d.tb.Context(), release)
	return release
}

// OpenToReaders reports whether the system can be read with any password.
func (d *Deployment) OpenToReaders() bool { return d.layout.openToReaders }

// SetPassword changes the Secret, and not the system.
func (d *Deployment) SetPassword(password string) {
	patch := fmt.Appendf(nil, `{"stringData": {"password": %[1]q, "token": %[1]q}}`, password)
	_, err := d.cluster.Client.CoreV1().Secrets(d.namespace).Patch(d.tb.Context(), Set, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(d.tb, err)
}

// Annotate sets the annotation stagger.dev/system, or with nil removes it.
func (d *Deployment) Annotate(text *string) {
	value := "null"
	if text != nil {
		value = strconv.Quote(*text)
	}
	patch := `{"metadata": {"annotations": {"stagger.dev/system": ` + value + `}}}`
	_, err := d.cluster.Client.AppsV1().StatefulSets(d.namespace).Patch(d.tb.Context(), Set, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(d.tb, err)
}

// runPod runs a member's processes until its pod is deleted, one of them exits, or the test ends.
func (d *Deployment) runPod(test, pod context.Context, c *sandbox.Container) error {
	ordinal, _ := strconv.Atoi(strings.TrimPrefix(c.Pod.Name, Set+"-"))
	m := d.Members[ordinal]
	commands, err := d.system.commands(pod, m, c.IP)
	if err != nil {
		return err
	}
	var started []*process.Process
	// A server that forks, as Patroni does, would leave its children behind if it were killed at the end of the test.
	defer func() { stopAll(started, time.Duration(*c.Pod.Spec.TerminationGracePeriodSeconds)*time.Second) }()
	for _, cmd := range commands {
		child, err := process.StartLogged(cmd, m.Dir+".log")
		if err != nil {
			return err
		}
		started = append(started, child)
	}
	m.mutex.Lock()
	m.server, m.hobbled = started[0], false
	m.mutex.Unlock()
	for {
		c.SetReady(d.isReady(pod, m, c.IP))
		select {
		case <-test.Done():
			return nil
		case <-pod.Done():
			d.judgeStop(test, m)
			return nil
		case <-started[0].Done():
			return fmt.Errorf("the server of %s has exited", m.Name)
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func stopAll(processes []*process.Process, grace time.Duration) {
	var stopping sync.WaitGroup
	for _, child := range processes {
		stopping.Go(func() {
			child.Signal(syscall.SIGCONT)
			child.Stop(grace)
		})
	}
	stopping.Wait()
}

// isReady is the readiness probe. That of a hobbled member notices nothing, as a probe of its port would not.
func (d *Deployment) isReady(ctx context.Context, m *Member, podIP string) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if m.isHobbled() {
		return true
	}
	return d.system.probe(ctx, m, podIP) == nil || m.isHobbled()
}

func (m *Member) isHobbled() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.hobbled
}

func (m *Member) setHobbled(hobbled bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.hobbled = hobbled
}

// Hobble makes a follower lag, or cuts it off, while its pod stays Ready. It returns once the member lacks an acknowledged row.
func (d *Deployment) Hobble(m *Member) (mend func()) {
	ctx := d.tb.Context()
	m.setHobbled(true)
	undo, err := d.system.hobble(ctx, m)
	require.NoError(d.tb, err)
	mend = sync.OnceFunc(undo)
	context.AfterFunc(ctx, mend)
	require.NoError(d.tb, sandbox.Until(ctx, func(ctx context.Context) error {
		if d.keepsUp(ctx, m) {
			return fmt.Errorf("%s still keeps up", m.Name)
		}
		return nil
	}))
	return mend
}

func (d *Deployment) logOnFailure() {
	const kept = 2500
	for _, m := range d.Members {
		if text, _ := os.ReadFile(m.Dir + ".log"); d.tb.Failed() {
			d.tb.Logf("the log of %s ends with:\n%s", m.Name, text[max(0, len(text)-kept):])
		}
	}
}

// secretOf is the Secret of a system that needs only the password.
func secretOf() map[string]string { return map[string]string{"password": Password + "\n"} }
