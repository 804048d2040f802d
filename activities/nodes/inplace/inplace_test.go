package inplace

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/action"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
)

var upgraded = &config.NodeProof{KubeletVersion: "v2"}

func nodeAt(boot, kubelet string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n", Labels: map[string]string{"pool": "metal"}},
		Spec:       corev1.NodeSpec{Unschedulable: true},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{BootID: boot, KubeletVersion: kubelet}},
	}
}

func scopeFor(action string, nodes ...*corev1.Node) pool.Scope {
	scope := pool.Scope{Pool: plan.Pool{Name: "p", InPlace: &plan.InPlacePool{Selector: "pool=metal", Action: action}}, Nodes: pool.IndexNodes(nodes...)}
	scope.Request.Tier.NodePools = &plan.NodePools{}
	return scope
}

func TestANodeIsOutdatedUntilItShowsItsProofOrANewBoot(t *testing.T) {
	baseline := &pool.Baseline{Outdated: []string{"n@first"}}
	for name, c := range map[string]struct {
		node     *corev1.Node
		proof    *config.NodeProof
		baseline *pool.Baseline
		id       string
		outdated bool
	}{
		"before the rollout":         {nodeAt("any", "v1"), nil, nil, "n@any", true},
		"in the same boot":           {nodeAt("first", "v1"), nil, baseline, "n@first", true},
		"in another boot":            {nodeAt("second", "v1"), nil, baseline, "n@second", false},
		"rebooted without the proof": {nodeAt("second", "v1"), upgraded, baseline, "n", true},
		"with the proof":             {nodeAt("first", "v2"), upgraded, nil, "n@done", false},
		"with a part of it":          {nodeAt("first", "v2"), &config.NodeProof{KubeletVersion: "v2", Selector: "patched"}, nil, "n", true},
	} {
		assert.Equal(t, pool.Member{ID: c.id, Node: c.node, Outdated: c.outdated}, memberOf(c.node, c.proof, c.baseline), name)
	}
}

func TestAPoolHasTheNodesOfItsSelectorAndAnActionOfTheSettings(t *testing.T) {
	provider := New(action.Set{Actions: []config.NodeAction{{Name: "reboot"}}})
	ours := nodeAt("first", "v1")
	_, nodes, err := provider.resolve(scopeFor("reboot", ours, &corev1.Node{}))
	require.NoError(t, err)
	assert.Equal(t, []*corev1.Node{ours}, nodes)

	_, _, err = provider.resolve(scopeFor("rebot"))
	require.ErrorContains(t, err, `did you mean "reboot"?`)
	_, _, err = New(action.Set{}).resolve(scopeFor("reboot"))
	require.ErrorContains(t, err, "add it under nodeActions")
}
