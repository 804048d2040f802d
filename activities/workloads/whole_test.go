package workloads

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// singleton is a Deployment under Recreate that is pinned to zone a, and has yet to get the change.
func singleton(name, pods string) *fixture {
	return rolled(name, apps.Recreate, pods).fresh(rolls).in("a").and(pinnedTo("a"))
}

func pinnedTo(zone string) func(*fixture) {
	return func(f *fixture) { f.state.Template.Spec.NodeSelector = map[string]string{plan.DefaultZoneLabel: zone} }
}

func TestWhichWorkloadsKubernetesMayRollNow(t *testing.T) {
	otherDown := func(sc *scene) { sc.otherPods = []*corev1.Pod{placeOf("other", 0, 'u').Pod} }
	leaving := func(f *fixture) { f.state.Leaving = []apps.Place{placeOf("old", 0, 't')} }
	for behaviour, c := range map[string]struct {
		scene    *scene
		want     []string
		waitsFor string
	}{
		"those of one zone go together": {scene: newScene(1, singleton("a", "nn"), singleton("b", "nn")), want: []string{"deployment/a", "deployment/b"}},
		"they share their disruption budget": {
			scene: newScene(1, singleton("a", "nn"), singleton("b", "nn")).underBudget(3), want: []string{"deployment/a"},
		},
		"one that takes more than the budget has left goes alone": {
			scene: newScene(1, singleton("a", "nn"), singleton("b", "nn")).underBudget(1), want: []string{"deployment/a"},
		},
		"once the other pods under it are up": {
			scene:    newScene(1, singleton("a", "nn")).underBudget(1).and(otherDown),
			waitsFor: "room in the disruption budget all for deployment/a: other-0 is not ready",
		},
		"or at once if it mends":                                    {scene: newScene(1, singleton("a", "nh")).underBudget(1).and(otherDown), want: []string{"deployment/a"}},
		"a roll waits for the evictions under its budget":           {scene: newScene(1, db("o"), singleton("a", "n")).underBudget(2), want: []string{"db-0"}},
		"and an eviction for the rolls":                             {scene: newScene(1, singleton("a", "n"), db("o")).underBudget(2), want: []string{"deployment/a"}},
		"one that is spread has a wave of its own, after the zones": {scene: newScene(1, web("nn").fresh(rolls), db("o")), want: []string{"db-0"}},
		"it waits while a zone is down": {
			scene: newScene(1, web("nn").fresh(rolls), db("u")), waitsFor: "zone a to recover: db-0 is not ready",
		},
		"unless it is broken": {scene: newScene(1, web("nh").fresh(rolls), db("u")), want: []string{"deployment/web"}},

		"Recreate waits for a pod that is stopping": {scene: newScene(1, singleton("a", "n").and(leaving)), waitsFor: "old-0 to stop"},
		"and for one that is about to":              {scene: newScene(1, singleton("a", "o")), waitsFor: "a-0 to stop"},
	} {
		require.Equal(t, c.want, c.scene.starts(), behaviour)
		require.Equal(t, c.waitsFor, c.scene.cursor.WaitsFor(), behaviour)
	}
}

func TestRecreateHaltsForAPodOnANodeThatIsNotReady(t *testing.T) {
	sc := newScene(1, singleton("a", "n"))
	sc.place("a-0").Node.Status.Conditions = nil
	require.ErrorContains(t, sc.survey().Failure, "pod/a-0: is on node node-a, which is unreachable")
}

func TestHowARollIsFollowed(t *testing.T) {
	requiring := func(rule, annotation string) func(*scene) {
		return func(sc *scene) {
			sc.spec.RequiredRollout = rule
			if annotation != "" {
				sc.workloads[0].state.Object.SetAnnotations(map[string]string{requiredAnnotation: annotation})
			}
		}
	}
	paused := func(sc *scene) { sc.workloads[0].state.Object.(*appsv1.Deployment).Spec.Paused = true }
	const starting = "web-3 to be available; it is not ready"
	for behaviour, c := range map[string]struct {
		pods string
		then func(*scene)
		want string
	}{
		"every pod is needed":                      {"nnnu", asItIs, starting},
		"and then it is complete":                  {"nnnn", asItIs, "done"},
		"old pods are counted":                     {"nnoo", asItIs, "2 pods of deployment/web to be replaced"},
		"a hopeless new pod fails it":              {"oooh", asItIs, "failed: pod/web-3"},
		"a hopeless old pod doesn't":               {"nnnx", asItIs, "1 pod of deployment/web to be replaced"},
		"a timeout blames the slow pod":            {"ooou", overdue, "timed out: pod/web-3"},
		"a paused Deployment fails it":             {"nnoo", paused, "failed: deployment/web"},
		"none needs no pod":                        {"ooou", requiring("none", ""), "done"},
		"a percentage rounds up":                   {"noou", requiring("30%", "none"), starting},
		"and is then enough":                       {"nnou", requiring("30%", ""), "done"},
		"krane's annotation counts":                {"nnnu", requiring("", "maxUnavailable"), "done"},
		"maxUnavailable is the workload's own":     {"nnou", requiring("", "maxUnavailable"), starting},
		"a rule that can't be read needs them all": {"nnnu", requiring("", "most"), starting},
	} {
		sc := newScene(1, web("nnnn").fresh(rolls))
		sc.turn()
		sc.workloads[0].did(changes.Change).with(c.pods)
		require.Equal(t, c.want, shown(sc.and(c.then).survey().Progress[0]), behaviour)
	}
}

func TestWatchReplacesNothingAndSaysWhoHasTo(t *testing.T) {
	sc := newScene(1, db("oo").ordered()).and(func(sc *scene) { sc.spec.Strategy = plan.Watch })
	require.Equal(t, []string{"statefulset/db"}, sc.starts())
	require.Contains(t, shown(sc.survey().Progress[0]), "something else to delete 2 outdated pods of statefulset/db")
	sc.workloads[0].with("xo")
	require.Nil(t, sc.survey().Progress[0].Next)
	sc.workloads[0].with("nn")
	require.True(t, sc.survey().Done)
}

func TestABrokenPodThatHoldsUpItsControllerIsDeletedInAStageOfTheRoll(t *testing.T) {
	sc := newScene(1, db("nx").ordered().and(func(f *fixture) { f.state.Strategy = apps.RollingUpdate }))
	sc.turn()

	own, err := rollout.Unpack[detail](sc.survey().Progress[0].Next.Detail)

	require.NoError(t, err)
	require.Equal(t, roll, own.Act)
	require.Equal(t, sc.place("db-1").Pod.UID, own.UID)
}

func TestWhatALookBackFindsDown(t *testing.T) {
	for behaviour, c := range map[string]struct {
		scene *scene
		want  []string
	}{
		"a pod with the change":                  {newScene(1, db("nuh")), []string{"db-1", "db-2"}},
		"no pod without it":                      {newScene(1, db("nxs")), nil},
		"none that is skipped":                   {newScene(1, db("nu")).and(skipping("db-1")), nil},
		"a missing pod, once no old one is left": {newScene(1, db("n_")), []string{"db-1"}},
		"but not before":                         {newScene(1, db("o_")), nil},
		"a Deployment is one unit":               {newScene(1, web("nu")), []string{"deployment/web"}},
		"of which enough may be up":              {newScene(1, web("nu")).and(func(sc *scene) { sc.spec.RequiredRollout = "50%" }), nil},
	} {
		var checkup rollout.Checkup
		c.scene.task().examine(&checkup, c.scene.workloads[0].state, now)
		var units []string
		for _, ailment := range checkup.Ailing {
			units = append(units, ailment.Unit)
		}
		require.Equal(t, c.want, units, behaviour)
	}
}
