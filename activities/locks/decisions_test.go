package locks

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

func ours(name string) Holder { return Holder{Installation: "ours", Rollout: name} }

// closedIsClosed is locks for which only the rollout named "closed" has closed.
func closedIsClosed() *Locks {
	return New(nil, func(_ context.Context, name string) (bool, error) { return name == "closed", nil })
}

func heldBy(mode rollout.LockMode, holders ...Holder) *lease {
	l := newLease(disruptionLease, Disruption)
	l.Annotations[modeAnnotation] = string(mode)
	setHolders(l, holders...)
	return l
}

func TestWhoMayJoinTheDisruptionLock(t *testing.T) {
	const shared, exclusive = rollout.Shared, rollout.Exclusive
	me, other, closed := ours("me"), ours("other"), ours("closed")
	for behaviour, c := range map[string]struct {
		current *lease
		wanted  rollout.LockMode
		// next is nil if the rollout must wait for blocker.
		next    *lease
		blocker string
	}{
		"a free lock is taken":                    {nil, exclusive, heldBy(exclusive, me), ""},
		"a shared lock is shared":                 {heldBy(shared, other), shared, heldBy(shared, other, me), ""},
		"an exclusive wish waits for the sharers": {heldBy(shared, other, me), exclusive, nil, "rollout other"},
		"a sharer waits for an exclusive holder":  {heldBy(exclusive, other), shared, nil, "rollout other"},
		"an unknown mode counts as exclusive":     {heldBy("Novel", other), shared, nil, "rollout other"},
		"a sole sharer becomes exclusive":         {heldBy(shared, me), exclusive, heldBy(exclusive, me), ""},
		"an exclusive holder stays so":            {heldBy(exclusive, me), shared, heldBy(exclusive, me), ""},
		"a holder that has closed is dropped":     {heldBy(exclusive, closed), shared, heldBy(shared, me), ""},
		"a lock that can't be read is respected":  {heldBy(exclusive), shared, nil, "rollout unknown of installation unknown"},
		"another installation's holder never closes": {
			heldBy(exclusive, Holder{Installation: "theirs", Rollout: "closed"}), shared, nil, "rollout closed of installation theirs",
		},
	} {
		t.Run(behaviour, func(t *testing.T) {
			next, waitsFor, err := closedIsClosed().join(t.Context(), c.current, me, c.wanted)

			require.NoError(t, err)
			if c.next == nil {
				assert.Same(t, c.current, next)
				assert.Equal(t, "the disruption lock, held by "+c.blocker, waitsFor)
				return
			}
			assert.Empty(t, waitsFor)
			assert.Equal(t, c.next.Annotations, next.Annotations)
		})
	}
}

func TestTheFirstObstacleIsTheFirstTargetOfAnotherOpenRollout(t *testing.T) {
	leases := map[string]*lease{}
	for target, holder := range map[string]string{"b": "me", "c": "closed", "d": "other", "e": "third"} {
		leases[targetLease(target)] = heldBy("", ours(holder))
	}

	blocked, err := closedIsClosed().firstObstacle(t.Context(), ours("me"), []string{"a", "b", "c", "d", "e"}, leases)

	require.NoError(t, err)
	require.NotNil(t, blocked)
	assert.Equal(t, "d", blocked.target)
}

func TestASlowQuestionAboutOneHolderDelaysNoOther(t *testing.T) {
	asked, answer := make(chan struct{}), make(chan struct{})
	l := New(nil, func(_ context.Context, name string) (bool, error) {
		if name == "slow" {
			close(asked)
			<-answer
		}
		return false, nil
	})
	defer close(answer)
	go func() { _, _ = l.blocks(t.Context(), ours("me"), ours("slow")) }()
	<-asked

	require.True(t, l.mu.TryLock(), "the lock that all clusters share is kept during a request")
	l.mu.Unlock()
	blocks, err := l.blocks(t.Context(), ours("me"), ours("quick"))
	require.NoError(t, err)
	assert.True(t, blocks)
}

func TestAPanicWhileMarkingFailsOnlyTheRollout(t *testing.T) {
	withNoFleet := New(nil, nil)

	err := withNoFleet.trace(t.Context(), waitKey{holder: ours("me")}, nil, []rollout.Cluster{{Name: "eu-1"}})

	var failure *rollout.Failure
	require.ErrorAs(t, err, &failure)
}

func TestAFreezeStopsAllButTheExceptedEvenIfItCannotBeRead(t *testing.T) {
	freeze := &Freeze{By: "oncall", Reason: "incident 7", Except: []string{"hotfix"}}
	assert.Equal(t, "the end of the freeze on cluster eu-1, set by oncall: incident 7", freeze.waitOf("shop", "eu-1"))
	assert.Empty(t, freeze.waitOf("hotfix", "eu-1"))
	assert.Empty(t, freezeOf(nil).waitOf("shop", "eu-1"))

	garbled := newLease(freezeLease, frozen)
	garbled.Annotations[freezeAnnotation] = `{"except":["shop"],"reason":7}`
	assert.NotEmpty(t, freezeOf(garbled).waitOf("shop", "eu-1"))
}

// inCycle reports whether a rollout waits for itself by way of others. waitsFor has whom each one waits for.
func inCycle(waitsFor []int, first int) bool {
	at := first
	for range waitsFor {
		at = waitsFor[at]
		if at == first {
			return waitsFor[first] != first
		}
	}
	return false
}

func TestOfEachCycleOfWaitsOnlyTheLastToJoinHalts(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(2, 7).Draw(t, "rollouts")
		// Rollouts begin to wait in the order of their numbers. One that is drawn to wait for itself doesn't wait.
		waitsFor := rapid.SliceOfN(rapid.IntRange(0, count-1), count, count).Draw(t, "waitsFor")
		attempts := rapid.SliceOf(rapid.IntRange(0, count-1)).Draw(t, "attempts")
		for i := range count * (count + 1) {
			attempts = append(attempts, i%count)
		}

		marks, halted := make([]map[string]chain, count), make([]bool, count)
		for _, i := range attempts {
			if waitsFor[i] == i || halted[i] {
				continue
			}
			mine := wait{Holder: ours(fmt.Sprint(i)), Token: fmt.Sprint(i), Since: time.Unix(int64(i), 0)}
			var cycle chain
			marks[i], cycle = passOn(mine, slices.Collect(maps.Values(marks[waitsFor[i]])))
			halted[i] = cycle != nil
		}

		for i := range count {
			last := inCycle(waitsFor, i)
			for at := waitsFor[i]; last && at != i; at = waitsFor[at] {
				last = at < i
			}
			require.Equal(t, last, halted[i], "rollout %d", i)
		}
	})
}
