package nodes_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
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

func TestAMachineWaitsForItsControlPlaneCountsOnceAvailableAndIsKeptIfKubeadmCouldNotReplaceIt(t *testing.T) {
	const nextMinor = "v1.35.0"
	r := newRig(t)
	cloud := r.clusterAPI()
	r.pool(cloud, "Only", "a")
	r.deploy()
	cloud.SetControlPlane(nextMinor, clouds.FirstKubernetes)
	cloud.PublishKubernetes(nextMinor)
	cloud.CloseGate("the burn-in is running")
	r.roll("afterFirstWave: [{approval: go-on}]")
	r.waitsFor("to reach version " + nextMinor)
	assert.Empty(t, r.cordons())

	cloud.SetControlPlane(nextMinor, nextMinor)
	r.waitsFor("the burn-in is running")
	cloud.CloseGate("")
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Holds) > 0 })

	cloud.SetVersion(1)
	r.Run("rollback", r.Name)
	status := r.WaitStatus(r.Name, func(s rollout.Status) bool { return s.State.Closed() })
	assert.Contains(t, fmt.Sprint(status.Left), "KubeadmVersionSkew")
	assert.Len(t, cloud.Retired(), 1)
}
