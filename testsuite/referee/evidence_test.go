package referee_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func (m match) setOutcome(name string, outcome sandbox.Outcome) {
	require.NoError(m.t, m.SetOutcome(m.t.Context(), m.ns, name, outcome))
	_, err := m.WaitPods(m.t.Context(), m.ns, "statefulset.kubernetes.io/pod-name="+name, 1, func(pod *corev1.Pod) bool {
		return sandbox.IsReady(pod) == (outcome == sandbox.Ready)
	})
	require.NoError(m.t, err)
}

func TestGoingOnPastAChangedPodThatIsDownBreaksTheLookBack(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db())
	m.change("statefulset/db")
	m.replace("db-2")
	m.setOutcome("db-2", sandbox.NeverReady)
	m.setOutcome("db-1", sandbox.NeverReady)
	waited := m.Mark(t)
	m.setOutcome("db-2", sandbox.Ready)
	m.replace("db-0")
	m.Require(t, referee.LooksBack("app=db", referee.GoesOn, waited))

	m.setOutcome("db-1", sandbox.Ready)
	m.setOutcome("db-2", sandbox.NeverReady)
	ignored := m.Mark(t)
	m.replace("db-1")
	m.broken(referee.LooksBack("app=db", referee.GoesOn, ignored), "while the changed pod db-2 was down")
}

func TestGoingOnRightAfterARestartIsSeen(t *testing.T) {
	t.Parallel()
	m := newMatch(t, db())
	m.replace("db-2")
	m.Script(m.ns, "", sandbox.Script{WarmUpExits: 2})
	m.replace("db-1")
	m.Require(t, referee.OutlastsRestarts("app=db", time.Hour))

	m.delete("db-0")
	m.broken(referee.OutlastsRestarts("app=db", time.Hour), "after db-1 had restarted")
}
