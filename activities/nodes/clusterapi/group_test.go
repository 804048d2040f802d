package clusterapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
)

func TestAGroupLacksWhatIsLeavingAndLearnsItsZoneFromItsNodes(t *testing.T) {
	s := state{key: "fleet/workers", machines: make([]machine, 2)}
	s.deployment.Spec.Replicas = 2
	s.machines[0].Spec.ProviderID = "id"
	s.machines[1].Metadata.DeletionTimestamp = &metav1.Time{}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{plan.DefaultZoneLabel: "westeurope-1"}}}
	node.Spec.ProviderID = "id"
	nodes := pool.IndexNodes(node)

	assert.Equal(t, 1, s.group(nodes).Missing)
	assert.Empty(t, s.group(nodes).Zone, "with no failure domain, the next machine may be anywhere")
	s.deployment.Spec.Template.Spec.FailureDomain = "1"
	assert.Equal(t, "westeurope-1", s.group(nodes).Zone)
}

func TestMachinesAreNotJudgedUntilTheControllerHasSeenTheChange(t *testing.T) {
	s := state{key: "fleet/workers"}
	s.deployment.Metadata.Generation = 2
	for observed, waitsFor := range map[int64]string{1: "Cluster API to see the change to machinedeployment/fleet/workers", 2: ""} {
		s.deployment.Status.ObservedGeneration = observed
		assert.Equal(t, waitsFor, s.group(pool.Nodes{}).WaitsFor)
	}
}

func TestAnotherStrategyIsRefusedWithTheFieldOfItsVersion(t *testing.T) {
	assert.Contains(t, machineDeployment{}.refusal("v1beta1"), "set spec.strategy to")
	assert.Contains(t, machineDeployment{}.refusal("v1beta2"), "set spec.rollout.strategy to")
}
