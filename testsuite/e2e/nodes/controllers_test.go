package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

func TestANodePoolThatKarpenterWouldRollItselfOrCanNotGrowIsRefused(t *testing.T) {
	r := newRig(t)
	cloud := r.karpenter()
	r.pool(cloud, "p", "a")
	cloud.SetBudgets("p", `[{"nodes": "10%"}]`)
	assert.Contains(t, r.refused(), `[{nodes: "10%"}, {nodes: "0", reasons: [Drifted]}]`)
	cloud.Publish()
	cloud.SetUnready("p", "no such image")
	assert.Contains(t, r.refused(), "is not Ready: NodeClassReady: no such image")
	cloud.SetBudgets("p", `[{"nodes": "0", "reasons": ["Drifted"]}]`)
	assert.Contains(t, r.refused(), "consolidation may drain any number of them at once")
}

func TestAChangedNodePoolIsRolledBeforeKarpenterMarksTheDriftAndDoNotDisruptIsHonoured(t *testing.T) {
	r := newRig(t)
	cloud := r.karpenter()
	cloud.Stall(true)
	protected := sandbox.Template(func(t *corev1.PodTemplateSpec) {
		t.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	})
	node := r.oneNode(cloud, sandbox.StatefulSet("batch", 1, r.here(), protected))
	r.patchNode(node, `{"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}`)
	run := r.roll()
	r.waitsFor("node " + node + " to lose the annotation")
	assert.Empty(t, r.cordons())
	r.patchNode(node, `{"metadata": {"annotations": null}}`)
	r.waitsFor("batch-0 to finish, or to lose the protection")
	assert.Empty(t, r.cordons())
	_, err := r.Cluster.Client.CoreV1().Pods(r.Namespace).
		Patch(t.Context(), "batch-0", types.MergePatchType, []byte(`{"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "1s"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	run.RequireExit(0)
	assert.Equal(t, []string{node}, cloud.Retired())
}
