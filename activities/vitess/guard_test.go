package vitess

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// factsOf is what the guard knows when it is asked about one tablet of a shard.
func factsOf(a *testShard, tablet int, stored ...intent) tabletFacts {
	for i := range a.pods {
		a.pods[i].Outdated = i == tablet
	}
	health := a.assess()
	pod := a.pods[tablet]
	return tabletFacts{pod: podNamed(pod.Name), health: health, interrupted: findInterrupted(health.Shard, types.UID(pod.UID), stored)}
}

var awayFromA0 = intent{Pod: "db/a0", UID: "a0-old", Shard: shardA, From: "a0", To: "a1", At: epoch}

func TestTheGuardsRuling(t *testing.T) {
	const reparent = "Reparent shard k/a away from a0"
	for name, c := range map[string]struct {
		edit   func(*testShard)
		tablet int
		stored []intent
		want   guard.Ruling
		claims int
	}{
		"a replica goes, and claims its shard":                         {edit: func(*testShard) {}, tablet: 1, claims: 1},
		"not while another lags":                                       {edit: func(a *testShard) { a.lag(2) }, tablet: 1, want: guard.Ruling{WaitsFor: "a2 to catch up"}, claims: 1},
		"a primary is reparented first, and claims the gates' buffers": {edit: func(*testShard) {}, want: guard.Ruling{First: reparent}, claims: 3},
		"a reparent that was cut off is finished": {
			edit: (*testShard).demote, stored: []intent{awayFromA0}, want: guard.Ruling{First: reparent, Interrupted: true}, claims: 3,
		},
		"also after the promotion": {
			edit: func(a *testShard) { a.promote("a1"); a.reading.Primary = "a0" }, stored: []intent{awayFromA0},
			want: guard.Ruling{First: reparent, Interrupted: true}, claims: 3,
		},
		"somebody else's is left alone": {edit: (*testShard).demote, want: guard.Ruling{WaitsFor: "the primary a0 to accept writes"}, claims: 3},
		"and so is one for another pod's sake": {
			edit: (*testShard).demote, tablet: 2, stored: []intent{awayFromA0}, want: guard.Ruling{WaitsFor: "the primary a0 to accept writes"}, claims: 1,
		},
		"a skipped tablet that doesn't replicate is nothing to mend": {
			edit: func(a *testShard) {
				a.promote("a1")
				a.pods[2].Skipped = true
				a.status(2, func(status *shard.Status) { status.Replicating = false })
			},
			stored: []intent{awayFromA0}, claims: 1,
		},
	} {
		a := newShard("a")
		c.edit(a)
		ruling, err := factsOf(a, c.tablet, c.stored...).ruling()
		require.NoError(t, err, name)
		require.Len(t, ruling.Claims, c.claims, name)
		ruling.Claims, ruling.Recheck = nil, 0
		require.Equal(t, c.want, ruling, name)
	}
}

func TestTheGuardSaysWhereAllowBlockedWritesGoesAndOnlyIfThatHelps(t *testing.T) {
	adviceOf := func(facts tabletFacts) string {
		_, err := facts.ruling()
		require.Error(t, err)
		return err.Error()
	}
	lone := newShard("a")
	lone.pods, lone.reading.Records = lone.pods[:1], lone.reading.Records[:1]
	facts := factsOf(lone, 0)
	require.Contains(t, adviceOf(facts), "allowBlockedWrites: true, in a vitess tier")
	facts.inDrain = true
	require.Contains(t, adviceOf(facts), "allowBlockedWrites: true, under drain.vitess")

	dead := newShard("a")
	dead.pods[2].Skipped, dead.reading.Statuses["a2"] = true, shard.Status{}
	require.Regexp(t, "DeleteTablets a2$", adviceOf(factsOf(dead, 1)))
}

func TestTheCooldownAfterAFailedReparentOutlivesTheSession(t *testing.T) {
	earlier, elsewhere := awayFromA0, awayFromA0
	earlier.At = epoch.Add(-time.Hour)
	elsewhere.Pod, elsewhere.At = "other/a0", epoch.Add(time.Hour)
	stored := []intent{elsewhere, awayFromA0, earlier}
	for name, c := range map[string]struct {
		// The times count from the start of the attempt. The cooldown is a minute.
		knownEnd     time.Time
		noticed, now time.Duration
		reparents    bool
	}{
		"a new worker waits":                       {noticed: 10 * time.Second, now: 10 * time.Second},
		"from when it noticed the attempt":         {noticed: 10 * time.Second, now: 69 * time.Second},
		"and no longer":                            {noticed: 10 * time.Second, now: 70 * time.Second, reparents: true},
		"an attempt may have run to its timeout":   {noticed: 150 * time.Second, now: 159 * time.Second},
		"an old one costs no wait":                 {noticed: time.Hour, now: time.Hour, reparents: true},
		"the end of an earlier one is no evidence": {knownEnd: earlier.At, noticed: time.Second, now: time.Second},
		"the worker that saw it end goes by that":  {knownEnd: epoch.Add(time.Second), noticed: 61 * time.Second, now: 61 * time.Second, reparents: true},
	} {
		a := newShard("a")
		a.rules.Now = epoch.Add(c.now)
		a.rules.Disturbed = endOfAttempt(lastAttempt(stored, "db", shardA).At, c.knownEnd, epoch.Add(c.noticed))
		ruling, err := factsOf(a, 0, stored...).ruling()
		require.NoError(t, err)
		require.Equal(t, c.reparents, ruling.First != "", name)
		require.Equal(t, c.reparents, ruling.WaitsFor == "", name)
	}
}

func TestARepeatedAttemptGetsAnIntentOfItsOwn(t *testing.T) {
	again := awayFromA0
	again.At = epoch.Add(time.Minute)
	require.NotEqual(t, awayFromA0.key(), again.key())
	require.Equal(t, 2, attemptsFor(again.UID, []intent{again, {UID: "a1-old"}, awayFromA0}))
	require.Equal(t, []intent{again}, latestOfEachPod([]intent{again, awayFromA0}))
}

func TestOnlyAWorkloadsTierPassesItsGoalAndItsSkippedPodsToTheGuard(t *testing.T) {
	stop := guard.Stop{Pod: podNamed("a0"), Request: rollout.Request{Goal: rollout.Goal{Undo: true}, Skip: []string{"pod/a1", "a2"}}}
	request, _ := asVitessTier(stop)
	require.True(t, request.Goal.Undo)
	require.Equal(t, []string{"a1", "a2"}, request.Skip)

	stop.Request.Tier.NodePools = &plan.NodePools{}
	request, _ = asVitessTier(stop)
	require.False(t, request.Goal.Undo)
	require.Empty(t, request.Skip)
}

func TestTheGuardRefusesTabletsThatKubernetesWouldRollAndIgnoresOtherPods(t *testing.T) {
	stop := guard.Stop{Pod: podNamed("web-0"), Reason: guard.KubernetesRoll}
	ruling, err := Guard{}.Judge(t.Context(), stop)
	require.NoError(t, err)
	require.Zero(t, ruling)

	stop.Pod.Spec.Containers = []corev1.Container{{Name: "vttablet"}}
	stop.Pod.OwnerReferences = []metav1.OwnerReference{{Kind: apps.StatefulSet, Name: "tablets", Controller: new(true)}}
	_, err = Guard{}.Judge(t.Context(), stop)
	require.ErrorContains(t, err, "statefulset/tablets")
	require.ErrorContains(t, err, "with no reparent")
}

func TestAnUnusedSessionIsHandedOutToBeClosedOutsideTheLock(t *testing.T) {
	all := New(nil, config.Settings{}).sessions
	first, _ := all.take(rollout.Cluster{}, address{namespace: "a"}, epoch)
	same, expired := all.take(rollout.Cluster{}, address{namespace: "a"}, epoch.Add(sessionTTL))
	require.Same(t, first, same)
	require.Empty(t, expired)
	_, expired = all.take(rollout.Cluster{}, address{namespace: "b"}, epoch.Add(3*sessionTTL))
	require.Len(t, expired, 1)
	require.Same(t, first, expired[0])
}

func TestTheGuardGivesUpOnAShardThatWillNotBeReparented(t *testing.T) {
	facts := factsOf(newShard("a"), 0)
	facts.attempts = maxAttempts - 1
	_, err := facts.ruling()
	require.NoError(t, err)

	facts.attempts = maxAttempts
	_, err = facts.ruling()
	require.ErrorContains(t, err, "4 attempts to reparent it away from a0 came to nothing")
}

func TestTheGuardWaitsPatientlyForABackup(t *testing.T) {
	a := newShard("a")
	a.status(2, func(status *shard.Status) { status.BackingUp = true })
	ruling, err := factsOf(a, 1).ruling()
	require.NoError(t, err)
	require.Equal(t, "the backup of a2 to end", ruling.WaitsFor)
	require.True(t, ruling.Patient)
}
