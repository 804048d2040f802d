package nodes_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestMachinesOfV1beta1AreRolledFromAManagementClusterOnceItsControllerHasSeenTheChange(t *testing.T) {
	r := newRig(t)
	management := sandbox.New(t, sandbox.Options{Name: "mgmt", NoNodes: true})
	require.NoError(t, management.Create(t.Context(), "", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}}))
	kubeconfig := filepath.Join(r.Dir, "kubeconfig")
	require.NoError(t, sandbox.MergeKubeconfigs(kubeconfig, r.Cluster, management))
	r.Setenv("KUBECONFIG", kubeconfig)
	cloud := clouds.NewClusterAPI(t, r.site, management, "v1beta1")
	r.pool(cloud, "p", "a", "a")
	r.deploy()
	original := r.nodeNames()

	cloud.Stall(true)
	cloud.SetStrategy("RollingUpdate")
	assert.Contains(t, r.refused(), "set spec.strategy to {type: OnDelete}")
	cloud.SetStrategy("OnDelete")
	cloud.Publish()
	run := r.roll()
	r.waitsFor("Cluster API to see the change")
	assert.Empty(t, r.cordons())
	cloud.Stall(false)
	run.RequireExit(0)
	assert.Equal(t, original, cloud.Retired())
	assert.Len(t, r.nodes(clouds.VersionLabel+"=2"), 2)
}

func TestANodePoolThatKarpenterWouldRollItselfIsRefused(t *testing.T) {
	r := newRig(t)
	cloud := r.karpenter()
	r.pool(cloud, "p", "a")
	cloud.SetBudgets("p", `[{"nodes": "10%"}]`)
	assert.Contains(t, r.refused(), `add {nodes: "0", reasons: [Drifted]}`)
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
	assert.Zero(t, r.evictions())
	_, err := r.Cluster.Client.CoreV1().Pods(r.Namespace).
		Patch(t.Context(), "batch-0", types.MergePatchType, []byte(`{"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "1s"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	run.RequireExit(0)
	assert.Equal(t, []string{node}, cloud.Retired())
}
