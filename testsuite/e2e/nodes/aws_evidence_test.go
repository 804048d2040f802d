package nodes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAnImageThatFailsTheTargetCheckCostsNoHealthyTargetAndRollsBack(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "p", "launchTemplateVersion: 2", func(g *clouds.Group) { g.TargetGroup, g.UnhealthyVersion = true, 2 }, "a", "a")
	r.deploy()
	cloud.Publish()
	r.roll()
	r.waitsFor("is unhealthy in the target group " + r.Name + "-p (Target.FailedHealthChecks: Health checks failed)")
	assert.Empty(t, cloud.Calls("DeregisterTargets"))

	r.Run("rollback", r.Name)
	r.WaitState(r.Name, rollout.RolledBack)
	assert.Equal(t, []string{cloud.Group("p").Instances[2].Node}, cloud.Retired())
	r.requireClean()
}

func TestTheLookBackSeesANewTargetTurnUnhealthyAfterTheLastOldOneIsGone(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "p", "launchTemplateVersion: 2", func(g *clouds.Group) { g.TargetGroup = true }, "a")
	r.deploy()
	cloud.Publish()
	run := r.roll("maxSurge: 0", "afterFirstWave: [{approval: go-on}]")
	r.WaitStatus(r.Name, func(s rollout.Status) bool { return len(s.Holds) > 0 })
	cloud.Edit("p", func(g *clouds.Group) { g.Instances[1].Unhealthy = true })
	run.WaitLine("is unhealthy in the target group")

	r.Run("approve", r.Name)
	r.WaitStatus(r.Name, func(s rollout.Status) bool {
		require.False(t, s.State.Closed())
		return strings.Contains(s.Reason, "is unhealthy in the target group")
	})
	cloud.Edit("p", func(g *clouds.Group) { g.Instances[1].Unhealthy = false })
	run.RequireExit(0)
}

func TestUnderALocalTrafficPolicyANewNodeMustBeHealthyOnceItHasAPod(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	service, err := r.Cluster.Client.CoreV1().Services(r.Namespace).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeNodePort, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
			Selector: map[string]string{"app": "web"}, Ports: []corev1.ServicePort{{Port: 80}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	r.group(cloud, "p", "launchTemplateVersion: 2", func(g *clouds.Group) {
		g.TargetGroup, g.TargetPort, g.UnhealthyVersion = true, int(service.Spec.Ports[0].NodePort), 2
	}, "a")
	r.deploy(sandbox.Deployment("web", 1, r.here()))
	cloud.Publish()
	run := r.roll()
	// The only old node was healthy and the surge's node is not, yet the pod moves there.
	run.WaitLine("though it has a ready pod of the Service " + r.Namespace + "/web")
	cloud.Edit("p", func(g *clouds.Group) { g.Instances[1].Unhealthy = false })
	run.RequireExit(0)
}

func TestLifecycleHooksAreNamedAndAnInstanceThatLingersHoldsNothingUpAndStaysCordoned(t *testing.T) {
	r := newRig(t)
	cloud := r.aws()
	r.group(cloud, "held", "launchTemplateVersion: 2", func(g *clouds.Group) { g.LaunchHook, g.TerminationHook = "warm", "logs" }, "a")
	r.group(cloud, "kept", "launchTemplateVersion: 2", func(g *clouds.Group) { g.TerminationHook, g.Retain = "logs", true }, "b")
	r.deploy(sandbox.Deployment("web", 2, r.here()))
	cloud.Publish()
	run := r.roll()
	r.waitsFor("Pending:Wait for the lifecycle hook warm")
	assert.Empty(t, r.cordons())
	cloud.Edit("held", func(g *clouds.Group) { g.LaunchHook = "" })
	run.RequireExit(0)

	old := r.nodes(clouds.VersionLabel + "=1")
	require.Len(t, old, 2)
	for _, node := range old {
		assert.True(t, node.Spec.Unschedulable, node.Name)
	}
	left := fmt.Sprint(r.Status(r.Name).Left)
	assert.Contains(t, left, "until the lifecycle hook logs is completed or times out: "+cloud.Group("held").Instances[0].ID)
	assert.Contains(t, left, r.Name+"-kept still has 1 instance in Terminating:Retained")

	r.Run("run", r.plan())
	assert.Len(t, cloud.Retired(), 2)
}
