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
	policy := request.Tier.NodePools.Drain
	needs := []kube.Need{{Verbs: "list watch", Resource: "volumeattachments.storage.k8s.io"}}
	for _, resource := range []string{"pods", "persistentvolumeclaims", "deployments.apps", "replicasets.apps", "statefulsets.apps", "daemonsets.apps"} {
		needs = append(needs, kube.Need{Verbs: "list watch", Resource: resource})
	}
	if !policy.IgnoreDisruptionBudgets {
		needs = append(needs, kube.Need{Verbs: "create", Resource: "pods/eviction"}, kube.Need{Verbs: "list watch", Resource: "poddisruptionbudgets.policy"})
	}
	if policy.IgnoreDisruptionBudgets || policy.ForceDeleteAfter > 0 {
		needs = append(needs, kube.Need{Verbs: "delete", Resource: "pods"})
	}
	if policy.StopFirst != "" {
		needs = append(needs, kube.Need{Verbs: "patch", Resource: "deployments.apps"}, kube.Need{Verbs: "patch", Resource: "pods"})
	}
	return needs
}

// Inspect adds to a preview each pod of the nodes that could never be evicted, and what else their drain should know.
func (d *Drain) Inspect(ctx context.Context, nodes []string, preview *rollout.Preview) error {
	if d.policy.StopFirst != "" {
		pods, err := d.cluster.Pods("").Select(ctx, d.stopper.selector)
		if err != nil {
			return err
		}
		if len(pods) == 0 {
			preview.Warn("drain.stopFirst: the selector %q matches no pod in the cluster", d.policy.StopFirst)
		}
	}
	var stops []guard.Stop
	for _, node := range nodes {
		pods, err := d.evictablePods(ctx, node)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil {
				continue
			}
			stops = append(stops, d.stop(pod))
			d.inspectEviction(pod, preview)
			if err := d.inspectSuccessor(ctx, pod, preview); err != nil {
				return err
			}
		}
	}
	return d.guards.Preflight(ctx, stops, preview)
}

func (d *Drain) inspectEviction(pod *corev1.Pod, preview *rollout.Preview) {
	if obstacle := d.obstacle(pod); obstacle != nil {
		preview.Problems = append(preview.Problems, obstacle.Error())
	}
	switch allowance := d.budgets.For(pod); {
	case allowance.Never == "":
	case len(allowance.Covering) > 1:
		preview.Problems = append(preview.Problems, allowance.Never+"; narrow or remove one of them")
	case d.policy.WaitForZeroBudgets:
		preview.Warn("%s; the drain will wait for that to change", allowance.Never)
	default:
		preview.Problems = append(preview.Problems,
			allowance.Never+"; loosen it, or set drain.waitForZeroBudgets if an operator moves the pod once its node is cordoned")
	}
}

func (d *Drain) inspectSuccessor(ctx context.Context, pod *corev1.Pod, preview *rollout.Preview) error {
	o, err := ownerOf(ctx, d.cluster, pod)
	if err != nil || o.uid == "" {
		return err
	}
	clings, err := d.clings(ctx, pod)
	if clings {
		preview.Warn("a cordon doesn't keep the pods of %s off a node; one that comes back after its eviction goes down with the node", o)
	}
	switch {
	case o.deployment == nil:
	case !d.stopper.selects(pod) && o.deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		preview.Warn("%s has the strategy Recreate, but an eviction starts its new pod while the old one is still running; "+
			"select its pods with drain.stopFirst", o)
	case d.stopper.selects(pod) && kube.GitOps(o.deployment) != "":
		preview.Warn("%s manages %s; if it puts spec.replicas back while the pod is stopping, drain.stopFirst can't prevent an overlap",
			kube.GitOps(o.deployment), o)
	}
	return err
}
