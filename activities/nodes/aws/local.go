package aws

import (
	"context"
	"slices"
	"strconv"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
)

// localTraffic is a Service whose externalTrafficPolicy is Local. Only its nodes can be healthy in its target groups,
// even if every old node happened to be one of them.
type localTraffic struct {
	service string
	// nodes names those with a ready pod of it.
	nodes map[string]bool
}

// readLocalTraffic finds the group's target groups that stand for such a Service. It finds none if Services may not be read.
func (g *asg) readLocalTraffic(ctx context.Context, cluster *kube.Cluster) (map[string]localTraffic, error) {
	if len(g.targetGroups) == 0 {
		return nil, nil
	}
	services, err := kube.Builtin[*corev1.Service](cluster, corev1.SchemeGroupVersion.WithResource("services"), "").List(ctx)
	if kube.Permanent(err) != nil {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	local := map[string]localTraffic{}
	for arn, listed := range g.targetGroups {
		if service := listed.localService(services); service != nil {
			local[arn], err = localTrafficOf(ctx, cluster, service)
			if err != nil {
				return nil, err
			}
		}
	}
	return local, nil
}

// localService returns the Service with a local traffic policy whose node port the target group checks, or nil.
func (t targetGroup) localService(services []*corev1.Service) *corev1.Service {
	checked := t.checkedPorts()
	for _, service := range services {
		spec := service.Spec
		leadsHere := checked[spec.HealthCheckNodePort] || slices.ContainsFunc(spec.Ports, func(p corev1.ServicePort) bool { return checked[p.NodePort] })
		if spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal && leadsHere {
			return service
		}
	}
	return nil
}

// checkedPorts returns the ports that get the health checks. Those are the targets' own unless AWS gives a number.
func (t targetGroup) checkedPorts() map[int32]bool {
	ports := map[int32]bool{}
	for _, descriptions := range t {
		for _, description := range descriptions {
			port := sdk.ToInt32(description.Target.Port)
			if own, err := strconv.ParseInt(sdk.ToString(description.HealthCheckPort), 10, 32); err == nil {
				port = int32(own)
			}
			ports[port] = port != 0
		}
	}
	return ports
}

func localTrafficOf(ctx context.Context, cluster *kube.Cluster, service *corev1.Service) (localTraffic, error) {
	local := localTraffic{service: service.Namespace + "/" + service.Name, nodes: map[string]bool{}}
	if len(service.Spec.Selector) == 0 {
		return local, nil
	}
	pods, err := cluster.Pods("").Select(ctx, labels.SelectorFromSet(service.Spec.Selector))
	for _, pod := range pods {
		if pod.Namespace == service.Namespace && kube.Judge(pod, 0, time.Now()).Serving {
			local.nodes[pod.Spec.NodeName] = true
		}
	}
	return local, err
}
