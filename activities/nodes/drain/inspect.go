package drain

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// Needs returns the permissions that the drain of a tier uses.
func Needs(request rollout.Request) []kube.Need {
	rules := request.Tier.NodePools.Drain
	var needs []kube.Need
	need := func(verbs string, resources ...string) {
		for _, resource := range resources {
			needs = append(needs, kube.Need{Verbs: verbs, Resource: resource})
		}
	}
	need("list watch", "volumeattachments.storage.k8s.io", "pods", "persistentvolumeclaims")
	need("list watch", "deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps")
	if !rules.IgnoreDisruptionBudgets {
		need("create", "pods/eviction")
		need("list watch", "poddisruptionbudgets.policy")
	}
	if rules.IgnoreDisruptionBudgets || rules.ForceDeleteAfter > 0 {
		need("delete", "pods")
	}
	if rules.StopFirst != "" {
		need("patch", "deployments.apps", "pods")
	}
	return needs
}

// Inspect adds to a preview each pod of the nodes that could never be evicted, and what else their drain should know.
func (d *Drain) Inspect(ctx context.Context, nodes []string, preview *rollout.Preview) error {
	if d.policy.StopFirst != "" {
		pods, err := d.cluster.Pods("").Select(ctx, d.policy.stopFirst)
		if err != nil {
			return err
		}
		if len(pods) == 0 {
			preview.Warn("drain.stopFirst: the selector %q matches no pod in the cluster", d.policy.StopFirst)
		}
	}
	var stops []guard.Stop
	for _, node := range nodes {
		residents, err := d.evictableOn(ctx, node)
		if err != nil {
			return err
		}
		for _, r := range residents {
			if terminating(r.pod) {
				continue
			}
			stops = append(stops, d.stop(r.pod))
			d.policy.inspectEviction(r.pod, d.admission.budgets.For(r.pod), preview)
			d.policy.inspectSuccessor(r, preview)
		}
	}
	return d.guards.Preflight(ctx, stops, preview)
}

// inspectEviction refuses a pod that the plan or its disruption budgets would never let go.
func (p policy) inspectEviction(pod *corev1.Pod, allowance kube.Allowance, preview *rollout.Preview) {
	if obstacle := p.obstacle(pod); obstacle != nil {
		preview.Refuse("%s", obstacle.Error())
	}
	switch {
	case allowance.Never == "":
	case len(allowance.Covering) > 1:
		preview.Refuse("%s; narrow or remove one of them", allowance.Never)
	case p.WaitForZeroBudgets:
		preview.Warn("%s; the drain will wait for that to change", allowance.Never)
	default:
		preview.Refuse("%s; loosen it, or set drain.waitForZeroBudgets if an operator moves the pod once its node is cordoned",
			allowance.Never)
	}
}

// inspectSuccessor warns if a pod's successor may come back to the node, or run beside the pod where it should not.
func (p policy) inspectSuccessor(r resident, preview *rollout.Preview) {
	if !r.owner.exists() {
		return
	}
	if r.clings() {
		preview.Warn("a cordon doesn't keep the pods of %s off a node; one that comes back after its eviction goes down with the node", r.owner)
	}
	switch deployment := r.owner.deployment; {
	case deployment == nil:
	case !p.stopsFirst(r.pod) && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		preview.Warn("%s has the strategy Recreate, but an eviction starts its new pod while the old one is still running; "+
			"select its pods with drain.stopFirst", r.owner)
	case p.stopsFirst(r.pod) && kube.GitOps(deployment) != "":
		preview.Warn("%s manages %s; if it puts spec.replicas back while the pod is stopping, drain.stopFirst can't prevent an overlap",
			kube.GitOps(deployment), r.owner)
	}
}
