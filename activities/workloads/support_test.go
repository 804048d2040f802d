package workloads

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

const (
	aNamespace = `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"space"}}`
	aConfigMap = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings"}}`
	aClaim     = `{"apiVersion":"v1","kind":"PersistentVolumeClaim","metadata":{"name":"data"},"status":{"phase":"Pending"}}`
)

func aJob(state string) string {
	return `{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"migrate"},"status":{"startTime":"2026-01-01T00:00:00Z"` + state + `}}`
}

func aPod(phase string) string {
	return `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"migrate"},"spec":{"restartPolicy":"Never"},` +
		`"status":{"phase":"` + phase + `","conditions":[{"type":"Ready","status":"True"}]}}`
}

const (
	jobRuns      = `,"active":1`
	jobSucceeded = `,"completionTime":"2026-01-01T00:00:01Z","conditions":[{"type":"Complete","status":"True"}]`
	jobFailed    = `,"conditions":[{"type":"Failed","status":"True"}]`
)

func parse(t *testing.T, text string) (changes.Target, *unstructured.Unstructured) {
	live := &unstructured.Unstructured{}
	require.NoError(t, live.UnmarshalJSON([]byte(text)))
	kind := live.GroupVersionKind()
	return changes.Target{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: live.GetName()}, live
}

// supported returns a tier with one outdated pod, and these objects as they are live.
func supported(t *testing.T, objects ...string) *scene {
	sc := newScene(1, db("o"))
	for _, text := range objects {
		target, live := parse(t, text)
		sc.supports = append(sc.supports, support{object: object{Target: target}, history: changes.History{Target: target}})
		sc.liveObjects[target.Name] = live
	}
	return sc
}

func TestSupportingObjectsGoFirstRoundByRound(t *testing.T) {
	for behaviour, c := range map[string]struct {
		objects, differing, want []string
	}{
		"a namespace before what is in it": {
			[]string{aConfigMap, aNamespace}, []string{"settings", "space"}, []string{"Apply the change to namespace/space"},
		},
		"configuration before a migration": {
			[]string{aJob(jobRuns), aConfigMap}, []string{"settings", "migrate"}, []string{"Apply the change to configmap/settings"},
		},
		"no pod while a migration runs":         {[]string{aJob(jobRuns)}, nil, nil},
		"the pods once it has succeeded":        {[]string{aJob(jobSucceeded)}, nil, []string{"db-0"}},
		"a claim may need the pods to be bound": {[]string{aClaim}, nil, []string{"db-0"}},
	} {
		sc := supported(t, c.objects...)
		sc.differing = c.differing
		require.Equal(t, c.want, sc.starts(), behaviour)
	}
}

func TestATierIsNotDoneUntilWhatNeedsItsPodsIsReady(t *testing.T) {
	sc := supported(t, aClaim)
	sc.playOut()
	require.Contains(t, sc.survey().Blocker.WaitsFor, "persistentvolumeclaim/data to be ready")
}

func TestAMigrationThatFailsOrVanishesHaltsAndCanBeSkipped(t *testing.T) {
	sc := supported(t, aJob(jobFailed))
	require.Equal(t, "job/migrate", sc.survey().Failure.Unit)
	clear(sc.liveObjects)
	require.ErrorContains(t, sc.survey().Failure, "deleted before it was seen to be ready")
}

func TestAMigrationThatWasSeenToSucceedMayBeDeleted(t *testing.T) {
	sc := supported(t, aJob(jobSucceeded))
	read := sc.decide().facts
	clear(sc.liveObjects)
	sc.workloads[0].with("n")
	read.members = sc.decide().members

	require.True(t, decide(read, sc).done())
}

func TestAJobOrAPodThatCanEndHasToSucceed(t *testing.T) {
	for text, want := range map[string]status.Status{
		aJob(jobRuns): status.InProgressStatus, aJob(jobSucceeded): status.CurrentStatus, aJob(jobFailed): status.FailedStatus,
		aPod("Running"): status.InProgressStatus, aPod("Succeeded"): status.CurrentStatus, aPod("Failed"): status.FailedStatus,
	} {
		require.Equal(t, want, readiness(parse(t, text)).state, text)
	}
}

func TestARollbackRestoresConfigurationFirstAndDeletesWhatItCreatedLast(t *testing.T) {
	sc := supported(t, aConfigMap, aJob(jobSucceeded)).rollingBack()
	for i := range sc.supports {
		history := &sc.supports[i].history
		history.Entries = []changes.Entry{{Operation: history.Next(changes.Change), Creates: i == 1, Receipt: &changes.Receipt{}}}
	}
	sc.workloads[0].with("n")
	require.Equal(t, []string{"Restore configmap/settings"}, sc.starts())

	settings := &sc.supports[0].history
	undo, _ := settings.NextUndo()
	settings.Entries = append(settings.Entries, changes.Entry{Operation: undo, Receipt: &changes.Receipt{}})
	sc.unrestored = rollout.Fail("configmap/settings", "still has the change")
	require.Equal(t, sc.unrestored, sc.survey().Failure)
	require.Empty(t, sc.starts())

	sc.unrestored = nil
	require.Equal(t, []string{"Restore statefulset/db"}, sc.starts())
	sc.workloads[0].did(changes.Undo).with("o")
	require.Equal(t, []string{"db-0"}, sc.starts())
	sc.workloads[0].with("n")
	require.Equal(t, []string{"Take back the creation of job/migrate"}, sc.starts())
}
