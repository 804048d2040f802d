package vitess

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/rollout"
)

// verdictOf sums a report up in one line.
func verdictOf(r report) string {
	switch {
	case r.hopelessPod != nil:
		return "hopeless: " + r.hopelessPod.Name
	case r.overduePod != nil:
		return "overdue: " + r.overduePod.Name
	case r.Failure != nil:
		cause, _, _ := strings.Cut(r.Failure.Cause, ";")
		return "fails: " + cause
	case r.Untouched:
		return "never began"
	case r.Dropped:
		return "dropped"
	case r.Done:
		return "completed"
	case r.Next != nil:
		next, _ := rollout.Unpack[detail](r.Next.Detail)
		return "continues with " + string(next.Act)
	}
	return "waits for " + r.WaitsFor
}

type followCase struct {
	edit func(*scene, *testShard, *flight)
	want string
}

func checkFollows(t *testing.T, move detail, cases map[string]followCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := newScene("a")
			f := flight{Own: move}
			c.edit(s, s.shards[0], &f)
			f.Detail = rollout.Pack(f.Own)
			require.Equal(t, c.want, verdictOf(s.follow(f)))
		})
	}
}

var shardA = shard.Name{Keyspace: "k", Shard: "a"}

func TestFollowingAnOldPod(t *testing.T) {
	release := func(s *scene) { annotate(s.snap.tabletPods["a1"], released) }
	checkFollows(t, detail{Act: actReplace, Shard: shardA, Name: "a1", UID: "a1-old"}, map[string]followCase{
		"an eviction whose answer was lost never began":   {func(_ *scene, _ *testShard, f *flight) { f.Unconfirmed = true }, "never began"},
		"a release that was taken back is no replacement": {func(_ *scene, _ *testShard, f *flight) { f.Own.Act = actWithdraw }, "dropped"},
		"a release is awaited":                            {func(s *scene, _ *testShard, _ *flight) { release(s) }, "waits for vitess-operator to drain the old pod"},
		"it is taken back from a new primary":             {func(s *scene, a *testShard, _ *flight) { release(s); a.promote("a1") }, "continues with withdraw"},
		"or when another tablet goes down": {
			func(s *scene, a *testShard, _ *flight) { release(s); a.pods[2].Down = "is not ready" }, "continues with withdraw",
		},
		"or when the goal changes": {func(s *scene, _ *testShard, f *flight) { release(s); f.ForEarlierGoal = true }, "continues with withdraw"},
		"a pod that terminates is awaited": {
			func(s *scene, _ *testShard, _ *flight) { s.snap.tabletPods["a1"].DeletionTimestamp = &metav1.Time{} }, "waits for the old pod to stop",
		},
		"and so is its successor": {func(_ *scene, a *testShard, _ *flight) { a.pods[1].UID = "" }, "waits for the new pod to be created"},
		"unless it was scaled away": {func(s *scene, a *testShard, _ *flight) {
			a.pods = slices.Delete(a.pods, 1, 2)
			delete(s.snap.tabletPods, "a1")
		}, "completed"},
	})
}

func TestFollowingANewPod(t *testing.T) {
	down := func(a *testShard) { a.pods[1].Down = "is not ready" }
	restoring := func(a *testShard) { down(a); a.reading.Records[1].Type = shard.Restore }
	checkFollows(t, detail{Act: actReplace, Shard: shardA, Name: "a1", UID: "gone"}, map[string]followCase{
		"a healthy tablet is back":     {func(_ *scene, a *testShard, _ *flight) { a.replace(1) }, "completed"},
		"one that lags is not":         {func(_ *scene, a *testShard, _ *flight) { a.replace(1); a.lag(1) }, "waits for a1 to catch up"},
		"a pod is given its time":      {func(_ *scene, a *testShard, _ *flight) { down(a) }, "waits for the new pod, which is not ready"},
		"and is blamed after it":       {func(_ *scene, a *testShard, f *flight) { down(a); f.Waited = time.Hour }, "overdue: a1"},
		"or at once if it is hopeless": {func(_ *scene, a *testShard, _ *flight) { down(a); a.pods[1].Hopeless = true }, "hopeless: a1"},
		"but not again after a resume": {
			func(_ *scene, a *testShard, f *flight) { down(a); a.pods[1].Hopeless, f.Failed = true, true }, "waits for the new pod, which is not ready",
		},
		"a rollback does not wait for it": {func(_ *scene, a *testShard, f *flight) { down(a); f.ForEarlierGoal = true }, "completed"},
		"a restore moves the timeout":     {func(_ *scene, a *testShard, f *flight) { restoring(a); f.Waited = 6 * time.Minute }, "continues with prolong"},
		"only when that is near": {
			func(_ *scene, a *testShard, f *flight) { restoring(a); f.Own.Act = actProlong }, "waits for the restore of a1 to end",
		},
		"a pod that is outdated again halts": {
			func(*scene, *testShard, *flight) {}, "fails: it is outdated again right after its restart, so restarts would never end",
		},
		"unless a controller has yet to judge it": {func(_ *scene, a *testShard, _ *flight) { a.settling = "the operator" }, "waits for the operator"},
		"a restarted primary is made writable, in a rollback too": {func(_ *scene, a *testShard, f *flight) {
			a.replace(0)
			a.demote()
			f.Own.Name, f.Own.From, f.ForEarlierGoal = "a0", "a0", true
		}, "continues with reinstate"},
	})
}

func TestAVtctldThatIsSilentDoesNotHideAnOverduePod(t *testing.T) {
	s := newScene("a")
	s.shards[0].pods[1].Down = "is not ready"
	f := flight{Flight: rollout.Flight{Waited: time.Hour}, Own: detail{Act: actReplace, Shard: shardA, Name: "a1", UID: "gone"}}
	require.Equal(t, "overdue: a1", verdictOf(follower{tier: s.tier, snap: s.snap, flight: f, asked: true}.follow()))
}

func TestFollowingAReparent(t *testing.T) {
	checkFollows(t, detail{Act: actReparent, Shard: shardA, From: "a0", To: "a1"}, map[string]followCase{
		"a new primary ends it, with no answer": {func(_ *scene, a *testShard, _ *flight) { a.promote("a1") }, "completed"},
		"and so does VTOrc's choice":            {func(_ *scene, a *testShard, _ *flight) { a.promote("a2") }, "completed"},
		"once the shard is healthy":             {func(_ *scene, a *testShard, _ *flight) { a.promote("a1"); a.lag(0) }, "waits for a0 to catch up"},
		"a demoted primary is mended":           {func(_ *scene, a *testShard, _ *flight) { a.demote() }, "continues with mend"},
		"in a rollback too":                     {func(_ *scene, a *testShard, f *flight) { a.demote(); f.ForEarlierGoal = true }, "continues with mend"},
		"one that came to nothing is repeated":  {func(_ *scene, a *testShard, _ *flight) { a.replace(1, 2) }, "continues with reparent"},
		"but not in a rollback":                 {func(_ *scene, a *testShard, f *flight) { a.replace(1, 2); f.ForEarlierGoal = true }, "completed"},
		"nor if a replica has to go first":      {func(*scene, *testShard, *flight) {}, "completed"},
		"nor within the cooldown": {
			func(_ *scene, a *testShard, _ *flight) { a.replace(1, 2); a.rules.Disturbed = epoch },
			"waits for the gates to be ready to buffer shard k/a again",
		},
		"nor for ever": {
			func(_ *scene, a *testShard, f *flight) { a.replace(1, 2); f.Own.Attempt = maxAttempts - 1 },
			"fails: 4 attempts to reparent it to a1 came to nothing",
		},
	})
}

func TestFollowingTheOtherMoves(t *testing.T) {
	opened := func(s *scene) *component { s.gates().writes = nil; return s.gates() }
	checkFollows(t, detail{Act: actRoll, Name: "vtgate"}, map[string]followCase{
		"a roll with no write is dropped":   {func(*scene, *testShard, *flight) {}, "dropped"},
		"and so is one to a wrong template": {func(s *scene, _ *testShard, _ *flight) { opened(s).diverged = true }, "dropped"},
		"paused gates are resumed":          {func(s *scene, _ *testShard, _ *flight) { opened(s).Places[0].Updated = false }, "continues with roll"},
		"a roll ends with its pods":         {func(s *scene, _ *testShard, _ *flight) { opened(s) }, "completed"},
		"a hopeless gate fails it": {
			func(s *scene, _ *testShard, _ *flight) { opened(s).Places[0].Health = kube.Health{Hopeless: "crashes"} }, "hopeless: vtgate-0",
		},
		"a pause that does not show is dropped": {
			func(s *scene, _ *testShard, f *flight) {
				f.Own = detail{Act: actPauseGates}
				resume(deploymentOf(s.gates()))
			}, "dropped",
		},
		"and so is a change": {func(s *scene, _ *testShard, f *flight) { f.Own, s.snap.change = detail{Act: actChange}, someWrite }, "dropped"},
		"and an opening": {
			func(_ *scene, a *testShard, f *flight) {
				f.Own, a.writes = detail{Act: actOpen, Shard: shardA}, someWrite
			}, "dropped",
		},
		"a handshake whose answer was lost proves nothing": {
			func(_ *scene, _ *testShard, f *flight) {
				f.Own, f.Unconfirmed = detail{Act: actHandshake, Name: shards}, true
			}, "never began",
		},
	})
}

func TestADroppedMoveSettlesNoFirstWaveAndNeedsLiveState(t *testing.T) {
	s := newScene("a")
	s.fly(detail{Act: actReplace, Shard: shardA, Name: "a1", UID: "a1-old"})
	p, err := s.plan()
	require.NoError(t, err)
	require.Zero(t, p.memo.First)
	require.True(t, p.needsLiveState)

	s.shards[0].replace(1)
	p, err = s.plan()
	require.NoError(t, err)
	require.Equal(t, shardA, p.memo.First)
}

func TestMendingNeverMovesAPrimaryThatTakesWrites(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*testShard)
		want vtctld.Promotion
	}{
		"a demoted primary is moved on": {(*testShard).demote, vtctld.Promotion{Expected: "a0", Primary: "a1"}},
		"a writable one stays":          {func(*testShard) {}, vtctld.Promotion{Expected: "a0", Primary: "a0"}},
		"and so does VTOrc's choice":    {func(a *testShard) { a.promote("a2") }, vtctld.Promotion{Expected: "a2", Primary: "a2"}},
		"a promotion that was cut off is repeated": {
			func(a *testShard) { a.promote("a1"); a.reading.Primary = "a0" }, vtctld.Promotion{Expected: "a0", Primary: "a1", Emergency: true},
		},
	} {
		a := newShard("a")
		c.edit(a)
		require.Equal(t, c.want, mendingPromotion(a.assess().Shard, "a0", "a1"), name)
	}
}

func TestAStartActsOnlyOnTheVeryPodThatIsNext(t *testing.T) {
	a := newShard("a")
	decision := a.assess().next()
	require.True(t, callsForReplacement(a.group, decision, detail{UID: "a1-old"}))
	require.False(t, callsForReplacement(a.group, decision, detail{UID: "a2-old"}))
	a.writes = someWrite
	require.False(t, callsForReplacement(a.group, decision, detail{UID: "a1-old"}))
}
