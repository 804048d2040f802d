package karpenter

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
)

func TestANodePoolIsRefusedUnlessABudgetAlwaysStopsDrift(t *testing.T) {
	for budgets, refused := range map[string]bool{
		`[]`:                                     true,
		`[{"nodes": "10%"}]`:                     true,
		`[{"nodes": "0", "reasons": ["Empty"]}]`: true,
		`[{"nodes": "0", "schedule": "@daily"}]`: true,
		`[{"nodes": "0%"}]`:                      false,
		`[{"nodes": "10%"}, {"nodes": "0", "reasons": ["Empty", "Drifted"]}]`: false,
	} {
		var owner nodePool
		require.NoError(t, json.Unmarshal([]byte(budgets), &owner.Spec.Disruption.Budgets))
		assert.Equal(t, refused, owner.group(nil, pool.Nodes{}).Refusal != "", budgets)
	}
}

func TestAClaimIsOutdatedByItsConditionOrByAHashOfTheSameVersion(t *testing.T) {
	var owner nodePool
	owner.Metadata.Annotations = map[string]string{hashAnnotation: "new", hashVersionAnnotation: "v3"}
	for name, c := range map[string]struct {
		hash, version, drifted string
		outdated               bool
	}{
		"the same template":                  {"new", "v3", "False", false},
		"a drift that is not the template's": {"new", "v3", "True", true},
		"a template not yet noticed":         {"old", "v3", "", true},
		"a hash of another version":          {"old", "v2", "", false},
		"no hash yet":                        {"", "v3", "", false},
	} {
		var claim nodeClaim
		claim.Metadata = metav1.ObjectMeta{
			Name: "claim", CreationTimestamp: metav1.Unix(1, 0), Annotations: map[string]string{hashAnnotation: c.hash, hashVersionAnnotation: c.version},
		}
		claim.Status.Conditions = pool.Conditions{{Type: "Drifted", Status: c.drifted}}
		group := owner.group([]nodeClaim{claim}, pool.Nodes{})
		require.NoError(t, pool.Validate(New(nil), group))
		assert.Equal(t, c.outdated, group.Members[0].Outdated, name)
		assert.Equal(t, c.outdated, len(group.Warnings) == 0, "%s: a pool with no drift is warned of", name)
	}
}

func TestANodeThatIsNotToBeDisruptedIsBlocked(t *testing.T) {
	var claim nodeClaim
	claim.Status.ProviderID = "id"
	for value, blockedBy := range map[string]string{"true": "node n to lose the annotation karpenter.sh/do-not-disrupt", "false": ""} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Annotations: map[string]string{pool.DoNotDisruptAnnotation: value}}}
		node.Spec.ProviderID = "id"
		assert.Equal(t, blockedBy, claim.member(nodePool{}, pool.IndexNodes(node)).BlockedBy)
	}
}

func TestTheTiersOwnProtectionBlocksNothing(t *testing.T) {
	annotations := map[string]string{pool.DoNotDisruptAnnotation: "true", pool.KeptAnnotation: "us"}
	assert.False(t, protectedByOthers(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}}))
}

func decode[T any](t *testing.T, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return value
}

func driftedClaim(t *testing.T) []nodeClaim {
	return decode[[]nodeClaim](t, `[{"metadata": {"name": "c", "labels": {"topology.kubernetes.io/zone": "a"}},
		"status": {"capacity": {"cpu": "4"}, "conditions": [{"type": "Drifted", "status": "True"}]}}]`)
}

func TestConsolidationIsUncappedOnlyIfItMovesPodsAndNoBudgetAlwaysCoversIt(t *testing.T) {
	const noDrift = `{"nodes": "0", "reasons": ["Drifted"]}`
	for rules, uncapped := range map[string]bool{
		`"budgets": [` + noDrift + `]`:                                       true,
		`"budgets": [` + noDrift + `, {"nodes": "1", "reasons": ["Empty"]}]`: true,
		`"budgets": [` + noDrift + `, {"nodes": "1", "schedule": "@daily"}]`: true,
		`"budgets": [` + noDrift + `, {"nodes": "100%"}]`:                    false,
		`"budgets": [` + noDrift + `], "consolidationPolicy": "WhenEmpty"`:   false,
		`"budgets": [` + noDrift + `], "consolidateAfter": "Never"`:          false,
		`"budgets": []`: false,
	} {
		assert.Equal(t, uncapped, decode[nodePool](t, `{"spec": {"disruption": {`+rules+`}}}`).consolidatesUncapped(), rules)
	}
}

func TestWhyANodePoolLaunchesNothing(t *testing.T) {
	for text, want := range map[string]string{
		`{"status": {"conditions": [{"type": "Ready", "status": "False"}, {"type": "NodeClassReady", "status": "False", "message": "no AMI"}]}}`: "NodeClassReady: no AMI",
		`{"status": {"conditions": [{"type": "NodeRegistrationHealthy", "status": "False", "message": "no role"}]}}`:                             "NodeRegistrationHealthy: no role",
		`{"status": {"conditions": [{"type": "NodeRegistrationHealthy", "status": "Unknown", "message": "awaiting reconciliation"}]}}`:           "",
		`{"spec": {"limits": {"cpu": "10"}}, "status": {"resources": {"cpu": "8"}}}`:                                                             "the NodePool uses 8 of its limit of 10 cpu; raise spec.limits",
		`{"spec": {"limits": {"nodes": 2}}, "status": {"resources": {"nodes": "2"}}}`:                                                            "the NodePool uses 2 of its limit of 2 nodes; raise spec.limits",
		`{"spec": {"limits": {"cpu": "12"}}, "status": {"resources": {"cpu": "8"}}}`:                                                             "",
	} {
		object := &unstructured.Unstructured{}
		require.NoError(t, utiljson.Unmarshal([]byte(text), &object.Object))
		owner, err := pool.Decode[nodePool](object)
		require.NoError(t, err)
		assert.Equal(t, want, owner.group(driftedClaim(t), pool.Nodes{}).Trouble)
	}
}

func TestANewClaimIsStartingUntilItIsInitialized(t *testing.T) {
	for conditions, starting := range map[string]bool{
		`[]`: true,
		`[{"type": "Initialized", "status": "Unknown"}]`: true,
		`[{"type": "Initialized", "status": "True"}]`:    false,
		`[{"type": "Drifted", "status": "True"}]`:        false,
	} {
		claim := decode[nodeClaim](t, `{"status": {"conditions": `+conditions+`}}`)
		assert.Equal(t, starting, claim.member(nodePool{}, pool.Nodes{}).Starting, conditions)
	}
}

func TestAStaticPoolOwesAMachineForEachThatGoes(t *testing.T) {
	group := decode[nodePool](t, `{"spec": {"replicas": 3}}`).group(driftedClaim(t), pool.Nodes{})
	assert.Equal(t, pool.OneForOne, group.Mode)
	assert.Equal(t, 2, group.Missing)
}

func TestAStaticPoolInSeveralZonesIsRefusedWhileItHasANodeToReplace(t *testing.T) {
	owner := decode[nodePool](t, `{"spec": {"replicas": 2, "disruption": {"budgets": [{"nodes": "0"}]}}}`)
	inZone := func(zone string) []nodeClaim {
		return decode[[]nodeClaim](t, `[{"metadata": {"name": "d", "labels": {"topology.kubernetes.io/zone": "`+zone+`"}}}]`)
	}
	assert.Contains(t, owner.group(append(driftedClaim(t), inZone("b")...), pool.Nodes{}).Refusal, "one NodePool for each zone")
	assert.Empty(t, owner.group(append(driftedClaim(t), inZone("a")...), pool.Nodes{}).Refusal)
	assert.Empty(t, owner.group(append(driftedClaim(t), inZone("")...), pool.Nodes{}).Refusal)
	assert.Empty(t, owner.group(append(inZone("a"), inZone("b")...), pool.Nodes{}).Refusal)
}

func TestAChangeThatKarpenterHasNotSeenIsWaitedFor(t *testing.T) {
	owner := decode[nodePool](t, `{"metadata": {"generation": 2}, "status": {"conditions": [{"type": "NodeClassReady", "observedGeneration": 1}]}}`)
	assert.Contains(t, owner.group(nil, pool.Nodes{}).WaitsFor, "Karpenter to see the change")
	owner.Status.Conditions[0].ObservedGeneration = 2
	assert.Empty(t, owner.group(nil, pool.Nodes{}).WaitsFor)
}

func TestAZoneThatTheRequirementsDropIsNotServed(t *testing.T) {
	for requirement, served := range map[string]bool{`"In", "values": ["a"]`: true, `"In", "values": ["b"]`: false, `"NotIn", "values": ["a"]`: false} {
		owner := decode[nodePool](t, `{"spec": {"template": {"spec": {"requirements": [{"key": "topology.kubernetes.io/zone", "operator": `+requirement+`}]}}}}`)
		assert.Equal(t, served, owner.group(driftedClaim(t), pool.Nodes{}).Destination.Serves("a"), requirement)
	}
}

func TestAProtectedPodBlocksItsNodeUnlessItIsAPlaceholderOrHasEnded(t *testing.T) {
	placeholder, ended := annotated("true", time.Time{}), annotated("true", time.Time{})
	placeholder.Labels = map[string]string{drain.ActionLabel: drain.PlaceholderComponent}
	ended.Status.Phase = corev1.PodSucceeded
	pods := []*corev1.Pod{placeholder, ended}
	assert.Empty(t, ruleAll(pods, time.Time{}).WaitsFor)
	assert.NotEmpty(t, ruleAll(append(pods, annotated("true", time.Time{})), time.Time{}).WaitsFor)
}

func annotated(value string, started time.Time) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{pool.DoNotDisruptAnnotation: value}}}
	pod.Status.StartTime = &metav1.Time{Time: started}
	return pod
}

func TestAPodIsProtectedForEverOrForSoLongAfterItsStart(t *testing.T) {
	now := time.Unix(1e9, 0)
	for value, want := range map[string]bool{"true": true, "2h": true, "1h": false, "false": false, "": false} {
		protected, _ := protection(annotated(value, now.Add(-time.Hour)), now)
		assert.Equal(t, want, protected, value)
	}
	_, endsIn := protection(annotated("90m", now.Add(-time.Hour)), now)
	assert.Equal(t, 30*time.Minute, endsIn)
}

func TestTheAnnotationDoesNotProtectAPodFromItsOwnUpdate(t *testing.T) {
	waitsFor, err := Guard{}.Clear(t.Context(), guard.Stop{Pod: annotated("true", time.Time{}), Reason: guard.Replace})
	require.NoError(t, err)
	assert.Empty(t, waitsFor)
}
