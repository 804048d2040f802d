package pool_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
)

func TestTroubleQuotesTheFirstConditionAskedForThatIsUnmetAndSaysWhy(t *testing.T) {
	conditions := pool.Conditions{
		{Type: "Ready", Status: "False", Message: "not yet"},
		{Type: "Launched", Status: "True", Message: "long ago"},
		{Type: "Registered", Status: "False"},
		{Type: "Initialized", Status: "Unknown", Message: "a taint is left"},
	}
	assert.Equal(t, "Initialized: a taint is left", conditions.Trouble("Absent", "Launched", "Registered", "Initialized", "Ready"))
}

func TestAResourceInAnotherFormFailsWithItsName(t *testing.T) {
	object := &unstructured.Unstructured{Object: map[string]any{"kind": "Machine", "metadata": map[string]any{"name": "m"}, "spec": "text"}}
	_, err := pool.Decode[struct {
		Spec struct{} `json:"spec"`
	}](object)
	require.ErrorContains(t, err, "Machine m: is not in the form that Stagger knows")
	assert.NotNil(t, kube.Permanent(err))
}

func TestAMachineWithNoProviderIDFindsNoNode(t *testing.T) {
	nodes := pool.IndexNodes(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "metal"}})
	assert.NotNil(t, nodes.ByName["metal"])
	assert.Nil(t, nodes.ByProviderID[""])
}

func TestABaselineHasItsOutdatedAndItsCurrentMembers(t *testing.T) {
	baseline := pool.Baseline{Outdated: []string{"a", "c"}, Current: []string{"b"}}
	for member, want := range map[string][2]bool{"c": {true, true}, "b": {true, false}, "d": {false, false}} {
		assert.Equal(t, want, [2]bool{baseline.Has(member), baseline.WasOutdated(member)}, member)
	}
}
