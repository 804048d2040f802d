package workloads

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
)

const aWebhook = `{"apiVersion":"admissionregistration.k8s.io/v1","kind":"MutatingWebhookConfiguration","metadata":{"name":"inject"}}`

func (sc *scene) endOfJob(changes.Target, types.UID) *verdict { return endIn(sc.jobEvents) }

func (sc *scene) bindsOnFirstUse(class string) bool { return class == "on-first-use" }

// created gives a supporting object the history of one that the rollout has created.
func (o *support) created() {
	o.history.Entries = []changes.Entry{{Operation: o.history.Next(changes.Change), Creates: true, Receipt: &changes.Receipt{}}}
}

func TestAWebhookIsRegisteredAfterThePodsAndRemovedBeforeThem(t *testing.T) {
	sc := supported(t, aWebhook)
	sc.differing = []string{"inject"}
	require.Equal(t, []string{"db-0"}, sc.starts())
	sc.workloads[0].with("n")
	require.Equal(t, []string{"Apply the change to mutatingwebhookconfiguration/inject"}, sc.starts())

	sc = supported(t, aWebhook).rollingBack()
	sc.supports[0].created()
	sc.workloads[0].with("n")
	require.Equal(t, []string{"Take back the creation of mutatingwebhookconfiguration/inject"}, sc.starts())
}

func TestOnlyAClaimThatAwaitsItsFirstUseNeedNotBeBound(t *testing.T) {
	for fields, want := range map[string]bool{
		`},"spec":{"storageClassName":"on-first-use"}`:                                                          true,
		`},"spec":{"storageClassName":"at-once"}`:                                                               false,
		`,"annotations":{"volume.kubernetes.io/selected-node":"a"}},"spec":{"storageClassName":"on-first-use"}`: false,
	} {
		sc := supported(t, strings.Replace(aClaim, "}", fields, 1))
		sc.workloads[0].with("n")
		assert.Equal(t, want, sc.survey().Done, fields)
	}
}

func TestAJobIsJudgedByHowItEndedWhenItIsGoingOrGone(t *testing.T) {
	sc := supported(t, strings.Replace(aJob(jobSucceeded), `"migrate"`, `"migrate","deletionTimestamp":"2026-01-01T00:00:02Z"`, 1))
	require.Equal(t, []string{"db-0"}, sc.starts())

	gone := func(reason string) *scene {
		sc := supported(t, aJob(jobRuns))
		sc.supports[0].created()
		clear(sc.liveObjects)
		sc.jobEvents = []corev1.Event{{Reason: "SuccessfulCreate"}, {Reason: reason}}
		return sc
	}
	require.Equal(t, []string{"db-0"}, gone("Completed").starts())
	require.ErrorContains(t, gone("BackoffLimitExceeded").survey().Failure, "has failed: BackoffLimitExceeded")
	require.ErrorContains(t, gone("SuccessfulDelete").survey().Failure, "deleted before it was seen")
}

func TestAJobThatSomebodyHasSuspendedHasNotSucceeded(t *testing.T) {
	suspended := strings.Replace(aJob(""), `"status"`, `"spec":{"suspend":true},"status"`, 1)
	for manifest, starts := range map[string][]string{aJob(""): nil, suspended: {"db-0"}} {
		sc := supported(t, suspended)
		sc.supports[0].Manifest = plan.Document(manifest)
		require.Equal(t, starts, sc.starts())
	}
}

func TestAJobThatAsksForItIsReplacedWithEachReleaseOnceItHasEnded(t *testing.T) {
	replaced := []string{"Apply the change to job/migrate"}
	for behaviour, c := range map[string]struct {
		state   string
		release bool
		want    []string
	}{
		"before a workload's change":       {jobSucceeded, true, replaced},
		"not while it runs":                {jobRuns, true, nil},
		"not by a run that has no changes": {jobSucceeded, false, nil},
		"unless it has failed":             {jobFailed, false, replaced},
	} {
		sc := supported(t, aJob(c.state))
		sc.supports[0].Manifest = plan.Document(`{"kind":"Job","metadata":{"annotations":{"` + changes.ReplaceAnnotation + `":"replace-force"}}}`)
		sc.workloads[0].with("n").fresh(changes.Effect{Differs: c.release, Rolls: c.release})
		assert.Equal(t, c.want, sc.starts(), behaviour)
	}
}

func TestAnAutoscalerAmongTheManifestsScalesOnlyItsTarget(t *testing.T) {
	found := scalingsIn([]object{{
		Target:   changes.Target{Kind: "ScaledObject", Namespace: "shop", Name: "queue"},
		Manifest: plan.Document(`{"spec":{"scaleTargetRef":{"name":"web"}}}`),
	}})
	require.Len(t, found, 1)
	assert.True(t, found[0].scales(changes.Target{Kind: "Deployment", Namespace: "shop", Name: "web"}))
	assert.False(t, found[0].scales(changes.Target{Kind: "StatefulSet", Namespace: "shop", Name: "web"}))
	assert.False(t, found[0].scales(changes.Target{Kind: "Deployment", Namespace: "other", Name: "web"}))
}
