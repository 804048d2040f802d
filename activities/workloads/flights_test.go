package workloads

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// shown words a move's progress in one line.
func shown(p rollout.Progress) string {
	switch {
	case p.Failure != nil && p.Failure.TimedOut:
		return "timed out: " + p.Failure.Object
	case p.Failure != nil:
		return "failed: " + p.Failure.Object
	case p.Untouched:
		return "never began"
	case p.Done:
		return "done"
	case p.Next != nil:
		return "next stage"
	}
	return p.WaitsFor
}

func asItIs(*scene) {}

func unconfirmed(sc *scene) { sc.cursor.Flights[0].Unconfirmed = true }

func overdue(sc *scene) { sc.cursor.Flights[0].Waited = 24 * time.Hour }

func redirected(sc *scene) { sc.cursor.Redirect() }

func TestHowAnEvictionIsFollowed(t *testing.T) {
	reported := func(sc *scene) { sc.cursor.Flights[0].Failed = true }
	nodeDied := func(sc *scene) { sc.place("db-3").Node.Status.Conditions = nil }
	for behaviour, c := range map[string]struct {
		pods string
		then func(*scene)
		want string
	}{
		"the cache may not show it yet":         {"oooo", asItIs, "the old pod to stop"},
		"a lost start that left no trace":       {"oooo", unconfirmed, "never began"},
		"a lost start that did":                 {"ooot", unconfirmed, "the old pod to stop"},
		"a node that died is named":             {"ooot", nodeDied, "the old pod to stop, on node node-a, which is not ready"},
		"the successor is missing":              {"ooo_", asItIs, "the new pod to be created"},
		"OrderedReady keeps it so":              {"oso_", asItIs, "the new pod to be created, which OrderedReady holds back until db-1 is ready"},
		"it is starting":                        {"ooou", asItIs, "the new pod to be available; it is not ready"},
		"it is available":                       {"ooon", asItIs, "done"},
		"it is hopeless":                        {"oooh", asItIs, "failed: pod/db-3"},
		"which is reported once":                {"oooh", reported, "the new pod, which is crash-looping"},
		"a timeout blames the successor":        {"ooou", overdue, "timed out: pod/db-3"},
		"or the workload if there is none":      {"ooo_", overdue, "timed out: statefulset/db"},
		"the set was scaled down":               {"ooo", asItIs, "done"},
		"a rollback doesn't wait for the start": {"oooh", redirected, "done"},
		"but for the eviction to show":          {"oooo", redirected, "the old pod to stop"},
	} {
		sc := newScene(1, db("oooo").ordered())
		sc.turn()
		sc.workloads[0].with(c.pods)
		require.Equal(t, c.want, shown(sc.and(c.then).survey().Progress[0]), behaviour)
	}
}

func TestThatAMoveNeverBeganIsSaidOnlyOnAFreshRead(t *testing.T) {
	sc := newScene(1, db("oooo"))
	sc.turn()
	require.False(t, sc.decide().needsFreshRead)
	require.True(t, sc.and(unconfirmed).decide().needsFreshRead)
}

func TestHowAWriteIsFollowed(t *testing.T) {
	written := func(sc *scene) { sc.workloads[0].did(changes.Change) }
	for behaviour, c := range map[string]struct {
		then func(*scene)
		want string
	}{
		"the record may not show it yet":  {asItIs, "statefulset/db to be written"},
		"a lost start that left no entry": {unconfirmed, "never began"},
		"an entry with no receipt is written again": {
			func(sc *scene) { sc.and(written).workloads[0].history.Entries[0].Receipt = nil }, "next stage",
		},
		"the controller has to see it":   {func(sc *scene) { sc.and(written).workloads[0].and(unobserved) }, "the controller to observe statefulset/db"},
		"and then it is complete":        {written, "done"},
		"a rollback goes by the history": {redirected, "done"},
	} {
		sc := newScene(1, db("nnn").fresh(rolls))
		sc.turn()
		require.Equal(t, c.want, shown(sc.and(c.then).survey().Progress[0]), behaviour)
	}
}

func TestADetailKeepsTheFormInWhichItIsStored(t *testing.T) {
	const target = `{"group":"apps","version":"v1","resource":"statefulsets","kind":"StatefulSet","name":"db"}`
	moves := newScene(1, db("n").fresh(rolls)).turn()

	require.Equal(t, "write statefulset//db #0 in zone a", moves[0].ID)
	require.JSONEq(t, `{"act":"write","target":`+target+`,"step":{"target":`+target+`,"index":0,"purpose":"Change"}}`, string(moves[0].Detail))
	require.Equal(t, "replace db-0 db-0new", moves[1].ID)
	require.JSONEq(t, `{"act":"evict","target":`+target+`,"site":{"zone":"a"},"place":"db-0","pod":"db-0","uid":"db-0new","follows":true}`,
		string(moves[1].Detail))
}
