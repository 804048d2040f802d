package workloads

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// rolling is driven for a RollingUpdate set that the tier has not touched.
func rolling(name, pods string) *fixture {
	return driven(name, pods).fresh(changes.Effect{}).under(apps.Free, "")
}

// pendingDeployment is a Deployment whose pods all lack a template that somebody else has written.
func pendingDeployment() *fixture {
	return rolled("web", apps.RollingUpdate, "oo").fresh(changes.Effect{})
}

// ours is the mark of a scene's tier.
func ours() string { return new(task).holder() }

// under gives a workload a restraint and a holder's mark.
func (f *fixture) under(restraint apps.Restraint, holder string) *fixture {
	f.state.Object.SetLabels(map[string]string{apps.HolderLabel: holder})
	switch object := f.state.Object.(type) {
	case *appsv1.Deployment:
		object.Spec.Paused = restraint != apps.Free
	case *appsv1.StatefulSet:
		object.Spec.UpdateStrategy = map[apps.Restraint]appsv1.StatefulSetUpdateStrategy{
			apps.Free:     {Type: apps.RollingUpdate},
			apps.Withheld: {Type: apps.RollingUpdate, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1_000_000))}},
			apps.Driven:   {Type: apps.OnDelete},
		}[restraint]
	}
	f.state.Workload = apps.Of(f.state.Object)
	return f
}

func createdNow(f *fixture) { f.state.Object.SetCreationTimestamp(metav1.NewTime(now)) }

func withholding(workloads ...*fixture) *scene {
	return newScene(1, workloads...).and(func(sc *scene) { sc.spec.Withhold = true })
}

func onDelete(workloads ...*fixture) *scene {
	return newScene(1, workloads...).and(func(sc *scene) { sc.spec.Strategy = plan.OnDelete })
}

func (sc *scene) onlyWithholding(when rollout.Withholding) *scene {
	sc.goal = rollout.Goal{Withhold: when}
	return sc
}

func TestWhatComesFirstForAWorkloadThatIsWithheldOrTakenOver(t *testing.T) {
	adopted := func(f *fixture) *fixture { return f.did(changes.Adopt) }
	inZone := func(zone string) *fixture {
		return adopted(rolling("db-"+zone, "o").in(zone).under(apps.Withheld, ours()))
	}
	for name, c := range map[string]struct {
		*scene
		starts []string
	}{
		"all kinds are withheld ahead": {
			withholding(rolling("db", "n"), pendingDeployment(), driven("own", "n")).onlyWithholding(rollout.Ahead),
			[]string{"Withhold statefulset/db", "Withhold deployment/web"},
		},
		"strategy OnDelete alone withholds no Deployment": {
			onDelete(rolling("db", "n"), pendingDeployment()).onlyWithholding(rollout.Ahead), []string{"Withhold statefulset/db"},
		},
		"a rollback's command withholds whatever the plan says": {
			newScene(1, pendingDeployment()).onlyWithholding(rollout.BeforeCommand), []string{"Withhold deployment/web"},
		},
		"a driven set is withheld again for a command": {
			withholding(rolling("db", "on").under(apps.Driven, ours())).onlyWithholding(rollout.BeforeCommand), []string{"Withhold statefulset/db"},
		},
		"what the command has released is withheld again, and what it has created is not": {
			withholding(rolling("db", "oo").under(apps.Free, ours()), rolling("new", "_").and(createdNow)).onlyWithholding(rollout.AfterCommand),
			[]string{"Withhold statefulset/db again, since somebody has overwritten its strategy and let Kubernetes roll it"},
		},
		"a set that Kubernetes is rolling is stopped": {onDelete(rolling("db", "oon")), []string{"Withhold statefulset/db"}},
		"another rollout's mark is taken over": {
			newScene(1, rolling("db", "oo").under(apps.Withheld, "other")), []string{"Withhold statefulset/db"},
		},
		"only the set of the first zone is driven":  {withholding(inZone("a"), inZone("b")), []string{"Put statefulset/db-a under OnDelete"}},
		"a driven set loses its first pod":          {withholding(adopted(rolling("db", "ooo").under(apps.Driven, ours()))), []string{"db-0"}},
		"the plan's change waits for OnDelete":      {onDelete(rolling("db", "nn").fresh(rolls)), []string{"Put statefulset/db under OnDelete"}},
		"so does its undo":                          {onDelete(rolling("db", "nn").did(changes.Change)).rollingBack(), []string{"Put statefulset/db under OnDelete"}},
		"a set that has nothing to roll is let be":  {onDelete(rolling("db", "nn")), nil},
		"a revert is awaited under the withholding": {withholding(adopted(rolling("db", "on").under(apps.Driven, ours()))).rollingBack(), []string{"Withhold statefulset/db"}},
		"a rollback releases nothing that it never rolled": {
			withholding(pendingDeployment().under(apps.Withheld, ours())).rollingBack(), nil,
		},
	} {
		assert.Equal(t, c.starts, c.scene.starts(), name)
	}
}

func TestWithholdingLeavesARollbackNothingToUndo(t *testing.T) {
	sc := withholding(rolling("db", "n")).onlyWithholding(rollout.Ahead)
	require.Len(t, sc.turn(), 1)
	assert.False(t, sc.cursor.Touched)
	assert.False(t, sc.survey().Done, "until the restraint shows")
	sc.workloads[0].under(apps.Withheld, ours())
	assert.True(t, sc.survey().Done)
}

func TestAReleaseDisruptsAndIsMadeAgainIfItWasCutOffAfterTheAdoption(t *testing.T) {
	web := pendingDeployment().under(apps.Withheld, ours())
	sc := withholding(web)
	moves := sc.turn()
	require.Len(t, moves, 1)
	assert.Equal(t, "Release deployment/web", moves[0].Summary)
	assert.True(t, moves[0].Disrupts)

	web.did(changes.Adopt)
	assert.NotNil(t, sc.survey().Progress[0].Next)
	web.under(apps.Free, "")
	assert.Nil(t, sc.survey().Progress[0].Next)
}

func TestARollbackThatWaitsForARevertSaysWhereToMakeIt(t *testing.T) {
	release := map[string]string{"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "prod"}
	for hint, annotations := range map[string]map[string]string{
		"-- helm rollback shop REVISION --namespace prod": release,
		"in Git, and let Argo CD sync it":                 {"argocd.argoproj.io/tracking-id": "shop"},
		"with the tool that changed it":                   nil,
	} {
		set := driven("db", "n").fresh(changes.Effect{}).did(changes.Adopt)
		set.state.Object.SetAnnotations(annotations)
		assert.Contains(t, newScene(1, set).rollingBack().survey().Blocker.Next, hint)
	}
}

func TestACleanupReleasesOnlyWhatWouldLoseNoPodByThat(t *testing.T) {
	for name, c := range map[string]struct {
		pods    string
		request rollout.Request
		left    apps.Restraint
	}{
		"all pods are updated":             {"nn", rollout.Request{}, apps.Free},
		"one is old":                       {"on", rollout.Request{}, apps.Withheld},
		"the old one was skipped":          {"on", rollout.Request{Skip: []string{"db-0"}}, apps.Driven},
		"the command may still be writing": {"nn", rollout.Request{CommandOpen: true}, apps.Withheld},
		"an autoroll awaits the next":      {"nn", rollout.Request{Autorolled: true}, apps.Withheld},
	} {
		c.request.Tier.Workloads = &plan.Workloads{Withhold: true}
		task := newTask(c.request, now)
		assert.Equal(t, c.left, task.restraintToLeave(rolling("db", c.pods).under(apps.Driven, ours()).state), name)
	}
}
