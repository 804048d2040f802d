package workloads

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
)

var noEffect changes.Effect

func recreating(sc *scene) { sc.spec.Strategy = plan.Recreate }

func expecting(sc *scene) { sc.spec.Expect = &plan.Expect{} }

func absent(f *fixture) { f.state = nil }

func web(pods string) *fixture { return rolled("web", apps.RollingUpdate, pods) }

func TestWhatAWorkloadIsDue(t *testing.T) {
	unfinished := func(f *fixture) { f.history.Entries[0].Receipt = nil }
	withManifest := func(f *fixture) { f.Manifest = plan.Document(`{}`) }
	pendingBefore := func(f *fixture) { f.history.Entries[0].Outdated = []string{"old"} }
	adopted := func(pods string) *fixture { return db(pods).fresh(noEffect).did(changes.Adopt) }
	switched := func(pods string) *fixture {
		return rolled("web", apps.Recreate, pods).fresh(noEffect).did(changes.Prepare)
	}
	for behaviour, c := range map[string]struct {
		scene *scene
		// want has the summaries of the moves that start. With none, the tier is done.
		want []string
	}{
		"nothing if the plan is met":        {newScene(1, db("nn").fresh(noEffect), web("n").fresh(noEffect)), nil},
		"nothing for having been scaled":    {newScene(1, db("nn").and(func(f *fixture) { f.state.Object.SetGeneration(9) })), nil},
		"an edit that restarts no pod":      {newScene(1, db("nn").fresh(changes.Effect{Differs: true})), []string{"Apply the change to statefulset/db"}},
		"the change, though it has no pods": {newScene(1, db("").fresh(rolls)), []string{"Roll statefulset/db"}},
		"a write whose outcome is unknown":  {newScene(1, db("nn").and(unfinished)), []string{"Apply the change to statefulset/db"}},
		"the adoption of a pending change":  {newScene(1, db("oo").fresh(noEffect)), []string{"Record the pending change of statefulset/db"}},
		"its creation":                      {newScene(1, web("").fresh(noEffect).and(withManifest).and(absent)), []string{"Create deployment/web"}},
		"its strategy before its template":  {newScene(1, web("n").fresh(rolls)).and(recreating), []string{"Switch the strategy of deployment/web"}},
		"its template after its strategy":   {newScene(1, switched("n").and(func(f *fixture) { f.effect = rolls })).and(recreating), []string{"Roll deployment/web"}},

		"a rollback leaves what was not touched": {newScene(1, db("ox").fresh(rolls)).rollingBack(), nil},
		"it restores the template at once":       {newScene(1, db("no")).rollingBack(), []string{"Restore statefulset/db"}},
		"and then the pods that got the change":  {newScene(1, db("on").did(changes.Undo)).rollingBack(), []string{"Replace db-0 in zone a"}},
		"but not those that were behind before":  {newScene(1, db("on").and(pendingBefore).did(changes.Undo)).rollingBack(), nil},
		"it records the revert of an adopted change": {
			newScene(1, adopted("oo").edited()).rollingBack(), []string{"Record the revert of statefulset/db"},
		},
		"it restores the template before the strategy": {
			newScene(1, switched("n").did(changes.Change)).rollingBack(), []string{"Restore deployment/web"},
		},
		"and the strategy last": {
			newScene(1, switched("n").did(changes.Change).did(changes.Undo)).rollingBack(), []string{"Restore the strategy of deployment/web"},
		},
		"it does without a workload that is gone": {newScene(1, db("n").and(absent)).rollingBack(), nil},
	} {
		require.Equal(t, c.want == nil, c.scene.survey().Done, behaviour)
		var summaries []string
		for _, move := range c.scene.turn() {
			summaries = append(summaries, move.Summary)
		}
		require.Equal(t, c.want, summaries, behaviour)
	}
}

func TestWhatOthersHaveToDoIsWaitedForWithNoTimeout(t *testing.T) {
	const revert = "the change to statefulset/db to be reverted, since Stagger did not make it"
	unsynced := func(f *fixture) { f.unsynced = "the sync" }
	for behaviour, c := range map[string]struct {
		scene    *scene
		waitsFor string
	}{
		"the sync of a set":        {newScene(1, db("xn").fresh(noEffect).and(unsynced)).and(expecting), "the sync"},
		"the sync of a Deployment": {newScene(1, web("n").fresh(noEffect).and(unsynced)).and(expecting), "the sync"},
		"the revert of a change":   {newScene(1, db("nn").fresh(noEffect).did(changes.Adopt)).rollingBack(), revert},
		"an edit that keeps the expected image is no revert": {
			newScene(1, db("nn").fresh(noEffect).did(changes.Adopt).edited()).and(expecting).rollingBack(), revert,
		},
	} {
		require.Empty(t, c.scene.starts(), behaviour)
		require.Equal(t, c.waitsFor, c.scene.cursor.WaitsFor(), behaviour)
		require.True(t, c.scene.cursor.Patient(), behaviour)
	}
}

func TestAWorkloadThatIsNotAsTheTierLeftItHaltsOnAFreshRead(t *testing.T) {
	for cause, sc := range map[string]*scene{
		"changed its pod template":          newScene(1, db("oo").edited()),
		"deleted and created again":         newScene(1, db("oo").and(func(f *fixture) { f.state.Object.SetUID("another") })),
		"does not exist in namespace":       newScene(1, db("oo").and(absent)),
		"switched it from Recreate back to": newScene(1, web("n").fresh(rolls).did(changes.Prepare)).and(recreating),
	} {
		survey := sc.survey()
		require.ErrorContains(t, survey.Failure, cause)
		require.Equal(t, sc.workloads[0].Target.String(), survey.Failure.Unit, cause)
		require.Empty(t, survey.Moves, cause)
		require.True(t, sc.decide().needsFreshRead, cause)
	}
}

func TestNoPodIsEvictedOnACacheThatLacksOurWrite(t *testing.T) {
	sc := newScene(1, db("oo").and(func(f *fixture) { f.history.Entries[0].Receipt.Generation = 2 }))
	require.Empty(t, sc.starts())
	require.Equal(t, "the controller to observe statefulset/db", sc.cursor.Blocker.WaitsFor)
}

func TestALaterZoneDoesNotOvertakeASetWhoseTemplateMayJustHaveChanged(t *testing.T) {
	require.Empty(t, newScene(1, db("n").fresh(noEffect).and(unobserved), driven("later", "o").in("b")).starts())
}

func TestASwitchThatStopsPodsWaitsForItsWave(t *testing.T) {
	move := newScene(1, web("on").fresh(rolls)).and(recreating).turn()[0]
	require.Equal(t, "Switch the strategy of deployment/web", move.Summary)
	require.Equal(t, "deployment/web", move.Wave)
	require.True(t, move.Disrupts)
}

func TestWhichPodsGetBeforeStopForAWrite(t *testing.T) {
	for behaviour, c := range map[string]struct {
		workload *fixture
		purpose  changes.Purpose
		want     int
	}{
		"the old ones for a switch":             {web("oon").fresh(rolls), changes.Prepare, 2},
		"all for a template under Recreate":     {rolled("web", apps.Recreate, "nn_").fresh(rolls), changes.Change, 2},
		"none for an edit that restarts no pod": {rolled("web", apps.Recreate, "nn").fresh(changes.Effect{Differs: true}), changes.Change, 0},
		"none of a set, which are evicted":      {db("oo").fresh(rolls), changes.Change, 0},
	} {
		require.Len(t, podsStoppedBy(newScene(1).task().compare(c.workload.workloadFacts), c.purpose), c.want, behaviour)
	}
}
