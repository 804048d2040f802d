package drain

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

func listed(names ...string) (all []Pod) {
	for _, name := range names {
		all = append(all, refer(podOf("", name)))
	}
	return all
}

func TestWhatARoundDoesAndWaitsFor(t *testing.T) {
	free := func(app, name string, traits ...trait) candidate { return candidate{pod: podOf(app, name, traits...)} }
	inShard := func(app, name string) candidate {
		return candidate{pod: podOf(app, name), ruling: guard.Ruling{Claims: []rollout.Claim{{Of: "the shard", Count: 1, Limit: 1}}}}
	}
	guarded := candidate{pod: podOf("db", "primary"), ruling: guard.Ruling{WaitsFor: "a reparent", Recheck: time.Second}}
	spent := budgetOf("spent", "spent", 0)
	spent.Status.DisruptedPods = map[string]metav1.Time{"1": {}}
	budgets := kube.NewBudgets(budgetOf("db", "db", 1), budgetOf("strict", "frozen", 0), spent)
	forced := func(pod *corev1.Pod) { pod.DeletionGracePeriodSeconds = new(int64(0)) }
	force := plan.Overrides{ForceDeleteAfter: plan.Duration(time.Minute)}
	const toStop = "pod ns/1 to stop"
	for name, c := range map[string]struct {
		candidates []candidate
		rules      plan.Overrides
		nodeDown   bool
		want       Status
	}{
		"with no pod left the node is drained": {},
		"free pods go together": {
			candidates: []candidate{free("web", "1"), free("web", "2")}, want: Status{Round: Round{Evict: listed("1", "2")}, WaitsFor: "the pods to leave node"},
		},
		"a budget lets only so many go": {
			candidates: []candidate{free("db", "1"), free("db", "2")},
			want:       Status{Round: Round{Evict: listed("1")}, WaitsFor: "room in poddisruptionbudget/ns/db to evict ns/2"},
		},
		"a budget of zero is not tried": {
			candidates: []candidate{free("frozen", "1")}, want: Status{WaitsFor: "the disruption budget strict to allow the eviction of ns/1"},
		},
		"a budget spent on an eviction that was cut off is explained": {
			candidates: []candidate{free("spent", "1")},
			want:       Status{WaitsFor: "the disruption budget spent to forget an eviction of ns/1 that was cut off, which takes Kubernetes two minutes"},
		},
		"a pod that a guard keeps spends no budget": {
			candidates: []candidate{guarded, free("db", "2")}, want: Status{Round: Round{Evict: listed("2")}, WaitsFor: "a reparent", Recheck: time.Second},
		},
		"a guard's claims are counted": {
			candidates: []candidate{inShard("web", "1"), inShard("web", "2")}, want: Status{Round: Round{Evict: listed("1")}, WaitsFor: "room in the shard to evict ns/2"},
		},
		"a pod that its budget keeps takes none of them": {
			candidates: []candidate{free("db", "1"), inShard("db", "2"), inShard("web", "3")},
			want:       Status{Round: Round{Evict: listed("1", "3")}, WaitsFor: "room in poddisruptionbudget/ns/db to evict ns/2"},
		},
		"what is blocked is told before what is stopping": {
			candidates: []candidate{free("web", "1", stopping), guarded}, want: Status{WaitsFor: "a reparent", Recheck: time.Second},
		},
		"a pod is not forced unasked":         {candidates: []candidate{free("web", "1", pastGrace(time.Hour))}, want: Status{WaitsFor: toStop}},
		"nor before its time":                 {candidates: []candidate{free("web", "1", pastGrace(time.Second))}, rules: force, want: Status{WaitsFor: toStop, Recheck: 59 * time.Second}},
		"nor if it must stop first":           {candidates: []candidate{free("cdc", "1", pastGrace(time.Hour))}, rules: force, want: Status{WaitsFor: toStop}},
		"as a Recreate Deployment's must":     {candidates: []candidate{{pod: podOf("web", "1", pastGrace(time.Hour)), owner: recreating("web", 1)}}, rules: force, want: Status{WaitsFor: toStop}},
		"otherwise it is":                     {candidates: []candidate{free("web", "1", pastGrace(time.Minute))}, rules: force, want: Status{Round: Round{Force: listed("1")}, WaitsFor: toStop}},
		"and its finalizers are not awaited":  {candidates: []candidate{free("web", "1", stopping, forced)}, rules: force},
		"as they are without forcing":         {candidates: []candidate{free("web", "1", stopping, forced)}, want: Status{WaitsFor: toStop}},
		"a pod on a dead node is not awaited": {candidates: []candidate{free("web", "1", pastGrace(time.Hour))}, rules: force, nodeDown: true},
	} {
		node := nodeThatIs(corev1.ConditionTrue)
		if c.nodeDown {
			node = nodeThatIs(corev1.ConditionUnknown)
		}
		assert.Equal(t, c.want, newAdmission(policyOf(c.rules), budgets).round(Target{Node: node}, c.candidates, now), name)
	}
}

var (
	budgetedApps = []string{"a", "b", "c"}
	shardLimits  = map[string]int{"one": 1, "two": 2}
)

func drawCandidate(t *rapid.T, name string) candidate {
	drawn := candidate{pod: podOf(rapid.SampledFrom([]string{"a", "b", "c", "free"}).Draw(t, "app"), name)}
	switch state := rapid.SampledFrom([]string{"free", "one", "two", "guarded", "stopping"}).Draw(t, "state"); state {
	case "one", "two":
		drawn.ruling.Claims = []rollout.Claim{{Of: state, Count: 1, Limit: shardLimits[state]}}
	case "guarded":
		drawn.ruling.WaitsFor = "a guard"
	case "stopping":
		stopping(drawn.pod)
	}
	return drawn
}

// spend takes an eviction off what is left of each limit, and fails if one is overdrawn.
func spend(t *rapid.T, left map[string]int, evicted candidate) {
	require.Empty(t, evicted.ruling.WaitsFor, "evicted against a guard")
	require.False(t, terminating(evicted.pod), "evicted twice")
	limits := []string{evicted.pod.Labels["app"]}
	for _, claim := range evicted.ruling.Claims {
		limits = append(limits, claim.Of)
	}
	for _, limit := range limits {
		left[limit]--
		require.GreaterOrEqual(t, left[limit], 0, "%s is overdrawn", limit)
	}
}

func TestNoPodOfASurveyIsEvictedAgainstAGuardOrABudgetAndNoneIsKeptWithoutCause(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		left := map[string]int{"free": 100, "one": 1, "two": 2}
		var budgets []*policyv1.PodDisruptionBudget
		for _, app := range budgetedApps {
			left[app] = rapid.IntRange(0, 3).Draw(t, "allowed")
			budgets = append(budgets, budgetOf(app, app, left[app]))
		}
		survey := newAdmission(policyOf(plan.Overrides{}), kube.NewBudgets(budgets...))
		// A pod that is terminating on another node has its claim reserved.
		if rapid.Bool().Draw(t, "reserved") {
			survey.claimed.Take([]rollout.Claim{{Of: "two", Count: 1}})
			left["two"]--
		}
		for node := range rapid.IntRange(1, 4).Draw(t, "nodes") {
			var candidates []candidate
			for n := range rapid.IntRange(0, 6).Draw(t, "pods") {
				candidates = append(candidates, drawCandidate(t, fmt.Sprint(node, "-", n)))
			}
			status := survey.round(liveTarget(), candidates, now)
			require.Equal(t, len(candidates) == 0, status.WaitsFor == "", "a node is drained only once it is empty")
			checkRound(t, left, candidates, status.Round)
		}
	})
}

func checkRound(t *rapid.T, left map[string]int, candidates []candidate, round Round) {
	for _, c := range candidates {
		if slices.Contains(round.Evict, refer(c.pod)) {
			spend(t, left, c)
			continue
		}
		shardFull := len(c.ruling.Claims) > 0 && left[c.ruling.Claims[0].Of] == 0
		hasCause := c.ruling.WaitsFor != "" || terminating(c.pod) || left[c.pod.Labels["app"]] == 0 || shardFull
		require.True(t, hasCause, "%s is kept for nothing", c.pod.Name)
	}
}
