package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
)

func outdatedPods(g *group) (names []string) {
	for _, pod := range g.pods {
		if pod.Outdated {
			names = append(names, pod.Name)
		}
	}
	return names
}

func TestWhichOfTheOperatorsPodsAreOutdated(t *testing.T) {
	rollBack := func(t *tier, snap *snapshot, before baseline) { t.Goal.Undo, snap.before = true, &before }
	for name, c := range map[string]struct {
		edit     func(*tier, *snapshot)
		outdated []string
		unopened bool
	}{
		"those that are marked": {edit: func(*tier, *snapshot) {}, outdated: []string{"marked"}},
		"all, while the shard is marked": {
			edit: func(_ *tier, s *snapshot) { annotate(s.hierarchy.shards[0], scheduled) }, outdated: []string{"marked", "unmarked"}, unopened: true,
		},
		"or its keyspace": {
			edit: func(_ *tier, s *snapshot) { annotate(s.hierarchy.keyspaces[0], scheduled) }, outdated: []string{"marked", "unmarked"},
		},
		"before a rollback's release, those that got the change": {
			edit: func(t *tier, s *snapshot) {
				annotate(s.hierarchy.shards[0], scheduled)
				rollBack(t, s, baseline{Specs: map[types.UID]string{"a": "another"}})
			},
			outdated: []string{"unmarked"}, unopened: true,
		},
		"a rollback leaves a shard and a pod whose change was pending before": {
			edit: func(t *tier, s *snapshot) {
				annotate(s.hierarchy.shards[0], scheduled)
				rollBack(t, s, baseline{Specs: baselineOf(s).Specs, Outdated: map[types.UID]bool{"marked": true}})
			},
		},
	} {
		var pods []*corev1.Pod
		for _, name := range []string{"marked", "unmarked"} {
			pod := podNamed(name)
			pod.UID, pod.Labels = types.UID(name), map[string]string{componentLabel: "vttablet", keyspaceLabel: "k", shardLabel: "a"}
			pods = append(pods, pod)
		}
		annotate(pods[0], scheduled)
		s := newScene()
		s.snap.hierarchy = hierarchy{keyspaces: []*custom{operatorObject("k")}, shards: []*custom{operatorObject("a")}}
		c.edit(&s.tier, s.snap)
		s.snap.addOperatorPods(s.tier, pods, epoch)
		require.Equal(t, c.outdated, outdatedPods(s.snap.groups[0]), name)
		require.Equal(t, c.unopened, s.snap.groups[0].unopened(), name)
		require.Contains(t, s.snap.groups[0].settling, "to compare", "no pod has been compared with its shard")
	}
}

func TestARollbackFindsWhatWouldNotGetItsSpecBack(t *testing.T) {
	edit := func(object *custom) { object.Object["spec"].(map[string]any)["images"] = "unchecked" }
	for want, change := range map[string]func(h hierarchy){
		"":           func(h hierarchy) { edit(h.shards[0]); annotate(h.shards[0], scheduled) },
		"shard k/a":  func(h hierarchy) { edit(h.shards[0]) },
		"keyspace k": func(h hierarchy) { edit(h.keyspaces[0]); edit(h.shards[0]); annotate(h.shards[0], scheduled) },
	} {
		snap := &snapshot{hierarchy: hierarchy{keyspaces: []*custom{operatorObject("k")}, shards: []*custom{operatorObject("a")}}}
		before := baselineOf(snap)
		change(snap.hierarchy)
		snap.limitToDeparted(before)
		require.Equal(t, want, snap.findDiverged())
	}
}

func TestAClusterThatUpdatesImmediatelyIsRefusedWithThePatchThatMendsIt(t *testing.T) {
	snap := newSnapshot()
	snap.addClusterChange(tier{}, parse(t, "spec: {updateStrategy: {type: Immediate}}", nil), changes.History{}, nil)
	require.Contains(t, snap.failure.Cause, `'{"spec":{"updateStrategy":{"type":"External"}}}'`)
}

func TestWhatAnObjectIsDue(t *testing.T) {
	object := operatorObject("cluster")
	object.SetGeneration(2)
	entry := func(purpose changes.Purpose, generation int64, fingerprint string) changes.History {
		receipt := &changes.Receipt{UID: object.GetUID(), Generation: generation, Fingerprint: fingerprint}
		return changes.History{Entries: []changes.Entry{{Operation: changes.Operation{Purpose: purpose}, Receipt: receipt}}}
	}
	present := changes.Fingerprint(object)
	recreated := entry(changes.Adopt, 1, present)
	recreated.Entries[0].Receipt.UID = "earlier"
	for name, c := range map[string]struct {
		changeable
		undo bool
		want string
	}{
		"nothing, with no change":          {},
		"the plan's change":                {changeable: changeable{patch: plan.Document("{}"), pending: true}, want: "Change"},
		"or the adoption of another":       {changeable: changeable{pending: true}, want: "Adopt"},
		"nothing, once that is done":       {changeable: changeable{history: entry(changes.Change, 2, present), pending: true}},
		"a cache that lags is awaited":     {changeable: changeable{history: entry(changes.Change, 3, "")}, want: "the cache to show"},
		"a further edit halts":             {changeable: changeable{history: entry(changes.Change, 1, "other")}, want: "is superseded"},
		"a rollback undoes its own change": {changeable: changeable{history: entry(changes.Change, 2, present)}, undo: true, want: "Undo"},
		"it awaits the revert of another":  {changeable: changeable{history: entry(changes.Adopt, 2, present)}, undo: true, want: "to be reverted"},
		"which creating it again is not":   {changeable: changeable{history: recreated}, undo: true, want: "to be reverted"},
		"and goes on after the revert":     {changeable: changeable{history: entry(changes.Adopt, 1, "other")}, undo: true, want: "Undo"},
	} {
		s := newScene()
		s.tier.Goal.Undo, c.object = c.undo, object
		var got string
		switch writes := s.snap.dueWrites(s.tier, c.changeable); {
		case len(writes) > 0:
			got = string(writes[0].operation.Purpose)
		case s.snap.blocker != nil:
			got = s.snap.blocker.WaitsFor
		case s.snap.failure != nil:
			got = s.snap.failure.Cause
		}
		require.Equal(t, c.want == "", got == "", name)
		require.Contains(t, got, c.want, name)
	}
}

func TestWhichPodsOfAStatefulSetAreOutdated(t *testing.T) {
	stateOf := func(strategy appsv1.StatefulSetUpdateStrategyType) *apps.State {
		set := &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: strategy}}}
		return &apps.State{Workload: apps.Of(set), Observed: true, Places: []apps.Place{
			{Key: "old", Pod: podNamed("old")}, {Key: "new", Pod: podNamed("new"), Updated: true}, {Key: "missing", Updated: true},
		}}
	}
	changed := changes.History{Entries: []changes.Entry{{Operation: changes.Operation{Purpose: changes.Change}, Receipt: &changes.Receipt{}}}}
	for name, c := range map[string]struct {
		history changes.History
		patch   plan.Document
		undo    bool
		want    []string
	}{
		"all, before the change":                    {patch: plan.Document("{}"), want: []string{"old", "new"}},
		"those without it, after":                   {history: changed, want: []string{"old"}},
		"those with it, before it is undone":        {history: changed, undo: true, want: []string{"new"}},
		"none, in the rollback of an untouched set": {undo: true},
	} {
		s := newScene()
		s.tier.Goal.Undo = c.undo
		require.Equal(t, c.want, outdatedPods(s.snap.addStatefulSet(s.tier, stateOf(apps.OnDelete), c.history, c.patch, epoch)), name)
		require.Nil(t, s.snap.failure, name)
	}

	s := newScene()
	s.snap.addStatefulSet(s.tier, stateOf(apps.RollingUpdate), changes.History{}, nil, epoch)
	require.Contains(t, s.snap.failure.Cause, "would restart its primary with no reparent")
}

func TestAShardGetsTheWritesOfEachOfItsStatefulSetsOnce(t *testing.T) {
	wide, narrow := newShard("w").group, newShard("n").group
	wide.writes, narrow.writes = someWrite, someWrite
	other := shard.Name{Shard: "other"}
	snap := newSnapshot()
	snap.groupByShard([]*group{wide, narrow}, map[string]shard.Name{"w0": shardA, "w1": other, "w2": shardA, "n0": shardA, "n1": shardA})
	snap.sortGroups()
	require.Len(t, snap.group(shardA).writes, 2)
	require.Len(t, snap.group(other).writes, 1)
	require.Equal(t, "n2 to register as a tablet", snap.blocker.WaitsFor)
}

func TestACheckupJudgesOnlyRestartedTabletsAndOnlyRolledShardsByVtctld(t *testing.T) {
	s := newScene("a", "b")
	s.tier.Inherits = true
	rolled, halfRolled := s.shards[0], s.shards[1]
	rolled.replace(0, 1, 2)
	rolled.lag(2)
	halfRolled.replace(1)
	halfRolled.pods[1].Down, halfRolled.pods[2].Down = "is not ready", "is not ready"
	e := examiner{tier: s.tier, snap: s.snap}
	e.examinePods()
	require.Equal(t, []*group{rolled.group}, e.shardsToAssess())
	e.examineShards([]assessment{rolled.assess()})
	require.Equal(t, 4, e.checkup.Units)
	require.Len(t, e.checkup.Ailing, 2)
	require.Equal(t, "b1, which is not ready", e.checkup.Ailing[0].WaitsFor)
	require.Equal(t, "a2 to catch up", e.checkup.Ailing[1].WaitsFor)

	e.checkup.Ailing[0].Hopeless = true
	require.Empty(t, e.shardsToAssess())
}
