package action

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestWhenACommandIsTakenForLost(t *testing.T) {
	const never = time.Duration(-1)
	// A moment is what one look finds. A case changes it, by the time since the first.
	type moment struct {
		run
		ready corev1.ConditionStatus
		blind bool
	}
	for name, c := range map[string]struct {
		at        func(*moment, time.Duration)
		lostAfter time.Duration
	}{
		"its worker is silent": {func(*moment, time.Duration) {}, longestSilence},
		"its worker vouches, by a clock that is a day behind": {
			func(m *moment, since time.Duration) { m.Seen = now.Add(since.Truncate(vouchEvery) - 24*time.Hour) }, never,
		},
		"its worker falls silent after a minute": {
			func(m *moment, since time.Duration) { m.Seen = now.Add(min(since, time.Minute)) }, time.Minute + longestSilence,
		},
		"an outage doesn't count": {
			func(m *moment, since time.Duration) { m.blind = since > 0 && since < 3*time.Minute }, 3*time.Minute + longestSilence,
		},
		"its node has gone down":                {func(m *moment, _ time.Duration) { m.ready = corev1.ConditionUnknown }, never},
		"it has ended":                          {func(m *moment, _ time.Duration) { m.Exit = new(0) }, never},
		"a worker of the first release runs it": {func(m *moment, _ time.Duration) { m.Worker = "" }, never},
	} {
		action, lostAfter := Action{supervisor: newSupervisor(nil, "")}, never
		for since := time.Duration(0); since < 10*time.Minute && lostAfter == never; since += lookEvery {
			m := moment{run: run{Member: "n", Boot: "first", At: now, Worker: "stagger-abc"}, ready: corev1.ConditionTrue}
			if c.at(&m, since); m.blind {
				continue
			}
			node := nodeAt("first", "v1")
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: m.ready}}
			m.store(node)
			member := memberOn(node)
			action.noteCommand(&member, "n", now.Add(since))
			if member.Lost {
				lostAfter = since
				assert.Contains(t, member.Trouble, "its worker stagger-abc has fallen silent", name)
			}
		}
		assert.Equal(t, c.lostAfter, lostAfter, name)
	}
}
