package drain

import (
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

var needBudgets = kube.Need{Verbs: "list watch", Resource: "poddisruptionbudgets.policy"}

// Needs returns the permissions that the drain of a tier uses, whatever pods it meets. Inspect checks those that only
// some pods call for.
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
		needs = append(needs, needBudgets)
	}
	if deletesPods(rules.Overrides) {
		need("delete", "pods")
	}
	for _, e := range rules.Exceptions {
		if deletesPods(e.Overrides) {
			needs = append(needs, kube.Need{Verbs: "delete", Resource: "pods", Namespace: e.Namespace})
		}
	}
	if rules.StopFirst != "" {
		need("patch", "deployments.apps", "pods")
	}
	return needs
}

func deletesPods(set plan.Overrides) bool {
	return set.IgnoreDisruptionBudgets || set.ForceDeleteAfter > 0
}

// needsOf returns the permissions to scale the Deployments of some pods, and to annotate those that need it.
func (p policy) needsOf(subjects []subject) (needs []kube.Need) {
	patch := func(resource string, s subject) {
		if need := (kube.Need{Verbs: "patch", Resource: resource, Namespace: s.pod.Namespace}); !slices.Contains(needs, need) {
			needs = append(needs, need)
		}
	}
	for _, s := range subjects {
		scaled := s.owner.deployment != nil && p.stopsFirst(s.pod, s.owner)
		if scaled {
			patch("deployments.apps", s)
		}
		singledOut := scaled && s.owner.replicas > 1
		restarted := isStrimziNode(s.pod) && !p.allows(s.pod).IgnoreDisruptionBudgets
		if singledOut || restarted {
			patch("pods", s)
		}
	}
	return needs
}
