package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
)

func TestOnlyAProvisionedLoadBalancerWithANodePortSendsConnectionsThroughNodes(t *testing.T) {
	service := func(kind corev1.ServiceType, nodePort int32, ingress ...corev1.LoadBalancerIngress) *corev1.Service {
		return &corev1.Service{
			Spec:   corev1.ServiceSpec{Type: kind, Ports: []corev1.ServicePort{{Port: 80, NodePort: nodePort}}},
			Status: corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: ingress}},
		}
	}
	address := corev1.LoadBalancerIngress{Hostname: "shop.example.com"}
	assert.True(t, balancesOverNodes(service(corev1.ServiceTypeLoadBalancer, 30080, address)))
	assert.False(t, balancesOverNodes(service(corev1.ServiceTypeLoadBalancer, 30080)), "it is pending")
	assert.False(t, balancesOverNodes(service(corev1.ServiceTypeLoadBalancer, 0, address)), "it reaches the pods directly")
	assert.False(t, balancesOverNodes(service(corev1.ServiceTypeNodePort, 30080)))
}

func TestANodeThatHasLeftAServicesLoadBalancerIsKeptForAWhileByDefault(t *testing.T) {
	balanced := func(f *flight) { f.wasBalanced = true }
	left := func(ago time.Duration, delay plan.Duration) scene {
		withdrawn := func(m *pool.Member) { exclude(m.Node, now.Add(-ago)) }
		return scene{members: one(stillBalanced, withdrawn).members, spec: plan.NodePools{Drain: plan.Drain{LoadBalancerDelay: delay}}}
	}
	followAll(t, map[string]flightCase{
		"for 30 seconds":               {replacing("1", balanced), left(29*time.Second, 0), facts{}, "waits for load balancers"},
		"and no longer":                {replacing("1", balanced), left(30*time.Second, 0), facts{}, "next: replace"},
		"the plan's delay goes before": {replacing("1", balanced), left(time.Second, plan.Duration(time.Second)), facts{}, "next: replace"},
		"not with no such Service":     {replacing("1"), left(0, 0), facts{}, "next: replace"},
	})
}
