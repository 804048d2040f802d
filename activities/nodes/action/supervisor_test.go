//go:build unix

package action

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

var errOutage = errors.New("connection reset")

// A site is one node, and one folder that its workers share.
type site struct {
	t   *testing.T
	dir string

	mu   sync.Mutex
	node *corev1.Node
	// unreachable refuses each write, and losesAnswers makes it and then fails.
	unreachable, losesAnswers bool
}

func newSite(t *testing.T) *site { return &site{t: t, dir: t.TempDir(), node: nodeAt("first", "v1")} }

func (s *site) edit(_ context.Context, _ rollout.Cluster, _ *corev1.Node, edit func(*corev1.Node)) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unreachable {
		return false, errOutage
	}
	before := s.node.DeepCopy()
	edit(s.node)
	if s.losesAnswers {
		return false, errOutage
	}
	return !equality.Semantic.DeepEqual(before, s.node), nil
}

func (s *site) set(fault *bool, on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*fault = on
}

func (s *site) run() (run, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return runOn(s.node, "n@first")
}

func (s *site) folder() string { return filepath.Join(s.dir, "tickets") }

// worker returns an action with a supervisor of its own. Its command notes each start, and exits with 7 after end.
func (s *site) worker() Action {
	const script = `echo started >> "$0/starts"; while test -d "$0" && ! test -e "$0/end"; do sleep 0.01; done; echo no BMC; exit 7`
	a := Action{NodeAction: config.NodeAction{Command: []string{"sh", "-c", script, s.dir}}, supervisor: newSupervisor(s.edit, s.folder())}
	a.scope.Request.Tier.NodePools = &plan.NodePools{}
	return a
}

func (s *site) start(a Action) error { return a.Start(s.t.Context(), nodeAt("first", "v1"), byBoot) }

func (s *site) end() { require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, "end"), nil, 0o600)) }

func (s *site) starts() int {
	text, _ := os.ReadFile(filepath.Join(s.dir, "starts"))
	return strings.Count(string(text), "started")
}

// claimed returns the ticket of a worker that has got as far as its claim. Putting it down is that worker's death.
func (s *site) claimed() *ticket {
	t, err := s.worker().claim(s.t.Context(), nodeAt("first", "v1"), byBoot)
	require.NoError(s.t, err)
	require.NotNil(s.t, t)
	return t
}

func (s *site) sweepIn(wait time.Duration) {
	s.worker().supervisor.sweep(s.t.Context(), time.Now().Add(wait))
}

// requireRunsOnce has two workers try the action, and requires that one starts it and that nothing is left on disk.
func (s *site) requireRunsOnce() {
	s.t.Helper()
	s.end()
	for range 2 {
		a := s.worker()
		require.NoError(s.t, s.start(a))
		a.supervisor.Wait()
	}
	require.Equal(s.t, 1, s.starts())
	left, err := os.ReadDir(s.folder())
	require.NoError(s.t, err)
	require.Empty(s.t, left)
}

func TestAStoppingWorkerLeavesACommandToTheNext(t *testing.T) {
	s := newSite(t)
	a := s.worker()
	a.supervisor.Stop()
	require.ErrorIs(t, s.start(a), errStopping)
	_, claimed := s.run()
	require.False(t, claimed)
	s.requireRunsOnce()
}

func TestAStoppingWorkerWaitsUntilTheNodeKnowsHowItsCommandEnded(t *testing.T) {
	s := newSite(t)
	a := s.worker()
	require.NoError(t, s.start(a))
	a.supervisor.Stop()
	go s.end()
	a.supervisor.Wait()
	r, _ := s.run()
	assert.Equal(t, new(7), r.Exit)
	assert.Equal(t, "no BMC", r.Said)
}

func TestTheClaimOfAWorkerThatDiedBeforeItsCommandIsWithdrawn(t *testing.T) {
	s := newSite(t)
	ticket := s.claimed()
	s.sweepIn(time.Hour)
	_, claimed := s.run()
	require.True(t, claimed, "its worker lives, however slowly")

	ticket.putDown()
	s.sweepIn(0)
	s.requireRunsOnce()
}

func TestAClaimWhoseAnswerIsLostIsWithdrawn(t *testing.T) {
	s := newSite(t)
	s.set(&s.losesAnswers, true)
	require.ErrorIs(t, s.start(s.worker()), errOutage)
	s.set(&s.losesAnswers, false)
	s.sweepIn(0)
	s.requireRunsOnce()
}

func TestAClaimThatIsStoredOnlyAfterItsWorkersDeathIsWithdrawn(t *testing.T) {
	s := newSite(t)
	ticket := s.claimed()
	ticket.putDown()
	s.node.Annotations = nil
	s.sweepIn(0)
	ticket.Run.store(s.node)
	s.sweepIn(0)
	s.requireRunsOnce()
}

func TestATicketWithNoClaimLeavesAnotherWorkersClaimAlone(t *testing.T) {
	s := newSite(t)
	s.set(&s.unreachable, true)
	require.ErrorIs(t, s.start(s.worker()), errOutage)
	s.set(&s.unreachable, false)
	other := s.claimed()
	defer other.discard()
	s.sweepIn(claimArrivesWithin + time.Second)
	assert.True(t, other.Run.isOn(s.node))
	assert.Equal(t, []string{other.file.Name()}, ticketsIn(s.folder()))
}

func TestACommandThatOutlivesItsWorkerIsVouchedForUntilItEndsAndIsNotRunAgain(t *testing.T) {
	s := newSite(t)
	ticket, words := s.claimed(), s.worker().Command
	command := exec.Command(words[0], words[1:]...)
	output, err := begin(command, ticket)
	require.NoError(t, err)
	output.Close()
	ticket.putDown()

	s.sweepIn(0)
	whileItRuns, _ := s.run()
	require.False(t, whileItRuns.Seen.IsZero())

	s.end()
	require.Error(t, command.Wait())
	s.sweepIn(time.Minute)
	afterwards, _ := s.run()
	require.Equal(t, whileItRuns, afterwards)
	s.requireRunsOnce()
}

func TestACommandThatRedirectsItsOutputIsStillSeenToRun(t *testing.T) {
	s := newSite(t)
	ticket := s.claimed()
	command := exec.Command("sh", "-c", "exec >/dev/null 2>&1; "+s.worker().Command[2], s.dir)
	output, err := begin(command, ticket)
	require.NoError(t, err)
	output.Close()
	require.Eventually(t, func() bool { return s.starts() == 1 }, time.Minute, 10*time.Millisecond)
	assert.True(t, ticket.commandRuns())
	s.end()
	require.Error(t, command.Wait())
}

func TestAStoppingWorkerStillTellsNodesWhatItOwesThem(t *testing.T) {
	s := newSite(t)
	supervisor := s.worker().supervisor
	supervisor.Start()
	defer supervisor.Close()
	supervisor.Stop()
	s.claimed().putDown()
	require.Eventually(t, func() bool {
		_, claimed := s.run()
		return !claimed
	}, time.Minute, 10*time.Millisecond)
}

func TestAnExitDuringAnOutageIsReportedAfterIt(t *testing.T) {
	s := newSite(t)
	a := s.worker()
	require.NoError(t, s.start(a))
	s.set(&s.unreachable, true)
	s.end()
	a.supervisor.Wait()
	s.set(&s.unreachable, false)
	s.sweepIn(0)
	r, _ := s.run()
	assert.Equal(t, new(7), r.Exit)
}

func TestAFolderThatOthersMayWriteIsNeitherUsedNorBelieved(t *testing.T) {
	s := newSite(t)
	ticket := s.claimed()
	ticket.putDown()
	require.NoError(t, os.Chmod(s.folder(), 0o777))
	s.sweepIn(0)
	assert.True(t, ticket.Run.isOn(s.node))
	assert.ErrorContains(t, s.worker().checkFolder(), "set TMPDIR")
}
