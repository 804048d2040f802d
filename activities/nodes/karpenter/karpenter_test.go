package karpenter

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/guard"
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
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Annotations: map[string]string{doNotDisruptAnnotation: value}}}
		node.Spec.ProviderID = "id"
		assert.Equal(t, blockedBy, claim.member(nodePool{}, pool.IndexNodes(node)).BlockedBy)
	}
}

func annotated(value string, started time.Time) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{doNotDisruptAnnotation: value}}}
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
