package drain

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

func TestWhenAWorkloadThatHadTwoAvailablePodsHasRecovered(t *testing.T) {
	up := podOf("db", "up")
	doomed := podOf("db", "doomed", unrunnable)
	patient := statefulSetOf("db", 2)
	patient.minReadySeconds = 3610
	const again = "StatefulSet ns/db to be available again"
	for name, c := range map[string]struct {
		owner owner
		pods  []*corev1.Pod
		since time.Duration
		want  Recovery
	}{
		"it has as many again":                 {owner: statefulSetOf("db", 3), pods: pods(up, up, doomed)},
		"it has been scaled down":              {owner: statefulSetOf("db", 1), pods: pods(up)},
		"a pod is starting":                    {owner: statefulSetOf("db", 2), pods: pods(up, podOf("db", "new", unready)), want: Recovery{WaitsFor: again + ": new is not ready"}},
		"a terminating pod doesn't count":      {owner: statefulSetOf("db", 2), pods: pods(up, podOf("db", "old", stopping)), since: time.Hour, want: Recovery{WaitsFor: again}},
		"minReadySeconds is kept":              {owner: patient, pods: pods(up, up), want: Recovery{WaitsFor: again + ": up has not been ready for minReadySeconds", Recheck: 10 * time.Second}},
		"a pod is hopeless":                    {owner: statefulSetOf("db", 2), pods: pods(up, doomed), want: Recovery{WaitsFor: again, Hopeless: doomed}},
		"but another may make up the number":   {owner: statefulSetOf("db", 3), pods: pods(up, doomed, podOf("db", "new", unready)), want: Recovery{WaitsFor: again + ": new is not ready"}},
		"or one that is yet to be created":     {owner: statefulSetOf("db", 3), pods: pods(doomed), want: Recovery{WaitsFor: again}},
		"an operator gets a minute for a pod":  {owner: operatorOf("db", 2), pods: pods(up), since: 20 * time.Second, want: Recovery{WaitsFor: "Cluster ns/db to be available again", Recheck: 40 * time.Second}},
		"after which it is taken to make none": {owner: operatorOf("db", 2), pods: pods(up), since: time.Minute},
	} {
		assert.Equal(t, c.want, Workload{Available: 2}.recovery(c.owner, c.pods, now.Add(-c.since), now), name)
	}
}

func TestEachOwnerThatReplacesItsPodsIsRememberedOnce(t *testing.T) {
	db := statefulSetOf("db", 3)
	web := deploymentOwner(deploymentOf("web", 1))
	operator := operatorOf("operated", 0)
	residents := []resident{
		{pod: podOf("db", "db-0"), owner: db}, {pod: podOf("web", "web-x"), owner: web}, {pod: podOf("db", "db-1"), owner: db},
		{pod: podOf("", "bare", bare)}, {pod: podOf("operated", "operated-1"), owner: operator},
		{pod: podOf("", "batch", func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }), owner: operatorOf("job", 0)},
	}
	var workloads []Workload
	for _, disturbed := range disturbedOwners(residents) {
		workloads = append(workloads, describeWorkload(disturbed, pods(podOf("", "up"), podOf("", "down", unready)), residents, now))
	}
	assert.JSONEq(t, `[
		{"kind": "StatefulSet", "ns": "ns", "name": "db", "n": 1, "pods": {"db-0": "db-0", "db-1": "db-1"}},
		{"kind": "Deployment", "ns": "ns", "name": "web", "n": 1},
		{"kind": "Cluster", "ns": "ns", "name": "operated", "n": 1, "uid": "operated"}
	]`, string(rollout.Pack(workloads)))
}

// laggards is a guard that waits for every successor but db-0.
type laggards struct{ guard.NoOpinion }

func (laggards) Rejoined(_ context.Context, successor guard.Stop) (guard.Ruling, error) {
	if successor.Pod.Name == "db-0" {
		return guard.Ruling{Recheck: time.Second}, nil
	}
	return guard.Ruling{WaitsFor: successor.Pod.Name + " to catch up", Recheck: time.Second}, nil
}

func TestTheGuardsAreAskedAboutTheAvailableSuccessorsOfTheNodesPods(t *testing.T) {
	successor := func(pod *corev1.Pod) { pod.UID = "another" }
	workload := Workload{Pods: map[string]types.UID{"db-0": "db-0", "db-1": "db-1"}}
	for name, c := range map[string]struct {
		pods []*corev1.Pod
		want Recovery
	}{
		"one has rejoined":       {pods: pods(podOf("db", "db-0", successor))},
		"another has not":        {pods(podOf("db", "db-0", successor), podOf("db", "db-1", successor)), Recovery{WaitsFor: "db-1 to catch up", Recheck: time.Second}},
		"it was never evicted":   {pods: pods(podOf("db", "db-1"))},
		"it is not available":    {pods: pods(podOf("db", "db-1", successor, unready))},
		"it ran on another node": {pods: pods(podOf("db", "db-2", successor))},
	} {
		drain := &Drain{guards: guard.Set{laggards{}}}
		recovery, err := drain.rejoined(t.Context(), workload.successors(statefulSetOf("db", 3), c.pods, now))
		require.NoError(t, err)
		assert.Equal(t, c.want, recovery, name)
	}
}

func TestTheBulkOfANodeIsNoLessThanItsWorkloadsTake(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var residents []resident
		var all []*corev1.Pod
		for n := range rapid.IntRange(0, 12).Draw(t, "pods") {
			name := strings.Repeat("x", rapid.IntRange(1, 4).Draw(t, "owner")*10)
			r := resident{pod: podOf("", fmt.Sprint(name, "-", n), controlledBy(apps.StatefulSet, name)), owner: statefulSetOf(name, 1)}
			if rapid.Bool().Draw(t, "an operator's") {
				r.owner = operatorOf("o"+name, 1)
				controlledBy(r.owner.kind, r.owner.name)(r.pod)
				r.pod.OwnerReferences[0].APIVersion = "example.com/v1"
			}
			residents = append(residents, r)
			all = append(all, r.pod)
		}
		var before Before
		for _, disturbed := range disturbedOwners(residents) {
			before.Workloads = append(before.Workloads, describeWorkload(disturbed, all, residents, now))
		}
		require.GreaterOrEqual(t, bulkOf(all), len(rollout.Pack(before)))
	})
}
