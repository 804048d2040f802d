package vitess

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/rollout"
)

// gateway is what Stagger reads of a cell's gates in a VitessCluster.
type gateway struct {
	Replicas   *int32
	Autoscaler struct{ MaxReplicas int32 }
	Strategy   appsv1.DeploymentStrategy
}

// losesCapacity fills in the defaults of the operator and of Kubernetes.
func (g gateway) losesCapacity() bool {
	spec := appsv1.DeploymentSpec{Replicas: new(cmp.Or(g.Autoscaler.MaxReplicas, *cmp.Or(g.Replicas, new(int32(2)))))}
	if g.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
		given, quarter := cmp.Or(g.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{}), new(intstr.FromString("25%"))
		spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxUnavailable: cmp.Or(given.MaxUnavailable, quarter), MaxSurge: cmp.Or(given.MaxSurge, quarter),
		}
	}
	return losesCapacity(&appsv1.Deployment{Spec: spec})
}

// checkStrategies refuses even a change that is not meant for the gates, since a Secret or a MySQL version may reach them.
func (p *previewer) checkStrategies(goal clusterSpec) {
	for i, cell := range goal.Cells {
		if cell.Gateway.losesCapacity() {
			p.Refuse("the gates of cell %s would stop before their successors are ready; first run, or add to the plan's patch: "+
				`kubectl -n %s patch %s --type json -p '[{"op":"add","path":"/spec/cells/%d/gateway/strategy",`+
				`"value":{"type":"RollingUpdate","rollingUpdate":{"maxUnavailable":0,"maxSurge":"25%%"}}}]'`,
				cell.Name, p.namespace, p.clusterTarget(), i)
		}
	}
}

// checkOrder names the Deployments that Kubernetes will roll as soon as the expected change arrives.
func (p *previewer) checkOrder(deployments []workload) {
	var unheld []string
	for _, w := range deployments {
		if !w.Object.(*appsv1.Deployment).Spec.Paused && w.ImagesPatch(p.spec.Expect.Images) != nil {
			unheld = append(unheld, w.Target.String())
		}
	}
	if len(unheld) > 0 {
		p.Warn("Stagger can't hold the order of %s, which Kubernetes rolls as soon as the change arrives; set paused: true in Git",
			rollout.Enumerate(unheld, 10))
	}
}

// checkStops warns of gates that will cut connections when they are rolled.
func (p *previewer) checkStops(configs map[string]gate.Config) {
	if p.spec.Expect == nil && !slices.ContainsFunc(p.in.gates, (*service).hasWork) {
		return
	}
	undrained, hurried := map[string]bool{}, map[string]bool{}
	for _, pod := range p.in.gatePods {
		if config, answered := configs[pod.Name]; answered {
			grace := pod.Spec.TerminationGracePeriodSeconds
			undrained[pod.Name], hurried[pod.Name] = !config.Drains, grace != nil && float64(*grace) <= config.DrainTimeout.Seconds()
		}
	}
	p.warnOfGates(undrained, "connections will be cut as these gates stop (see --mysql-server-drain-onterm)")
	p.warnOfGates(hurried, "these gates may be killed before they have drained; raise terminationGracePeriodSeconds above --onterm-timeout")
}
