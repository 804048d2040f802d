package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/sandbox"
)

func TestANodeUnderWayIsProtectedAndStaysInItsLoadBalancersWhileItHasAServicesLastPod(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	node := r.oneNode(cloud, sandbox.Deployment("ingress", 1, r.here()))
	_, err := r.Cluster.Client.CoreV1().Services(r.Namespace).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "ingress"},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
			Selector: map[string]string{"app": "ingress"}, Ports: []corev1.ServicePort{{Port: 80}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	r.Cluster.Script(r.Namespace, "", sandbox.Script{HoldStart: true, HoldStop: true})
	state := func() corev1.Node { return r.nodes(corev1.LabelHostname + "=" + node)[0] }

	run := r.roll()
	r.waitsFor("to stop")
	assert.NotContains(t, state().Labels, corev1.LabelNodeExcludeBalancers)
	assert.Equal(t, "true", state().Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"])

	successor := r.seen().Last().Pods("app=ingress")
	for _, pod := range successor {
		if pod.DeletionTimestamp == nil {
			require.NoError(t, r.Cluster.Release(t.Context(), r.Namespace, pod.Name))
		}
	}
	r.until("the node to leave its load balancers", func() bool { return state().Labels[corev1.LabelNodeExcludeBalancers] != "" })
	r.Cluster.ReleaseAll(r.Namespace)
	run.RequireExit(0)
	r.requireClean()
}

func TestTwoRolloutsThatSelectOneNodeInDifferentWordsDoNotBothOwnIt(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.firstZoneRolled(cloud)

	rival := r.Start("run", r.File("rival.yaml", `
apiVersion: stagger/v1
name: $NAME-rival
tiers: [{name: nodes, nodePools: {pools: [{name: all, inPlace: {selector: "`+r.own()+`", action: reboot}}]}}]
`))
	rival.WaitLine("the lock on node/")
	assert.Len(t, cloud.Retired(), 1)

	r.Run("abort", r.Name)
	rival.RequireExit(0)
	assert.Len(t, cloud.Retired(), 3)
}
