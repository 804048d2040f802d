package canary

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// roomWarning says so if the incumbent keeps its pods apart, and has taken every node or zone that they may have. It is
// no refusal, since a cluster may add nodes.
func (s *site) roomWarning(nodes []*corev1.Node) string {
	template := s.incumbent.Template
	affinity := nodeaffinity.NewRequiredNodeAffinity(template.Spec.NodeSelector, template.Spec.Affinity)
	for _, rule := range separations(template) {
		domains := map[string]bool{}
		for _, node := range nodes {
			if fits, _ := affinity.Match(node); fits && !node.Spec.Unschedulable && node.Labels[rule.key] != "" {
				domains[node.Labels[rule.key]] = true
			}
		}
		if len(domains) > 0 && len(domains) <= s.incumbent.Desired {
			return fmt.Sprintf("%s has one pod for each %s by its %s, and all %d are taken, so its contender can start no pod; "+
				"add a node, or leave strategy out", s.target, rule.key, rule.by, len(domains))
		}
	}
	return ""
}

// separation is a rule that allows one pod for each value of a node label.
type separation struct{ key, by string }

func separations(template *corev1.PodTemplateSpec) (rules []separation) {
	for _, container := range template.Spec.Containers {
		if slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 || template.Spec.HostNetwork }) {
			rules = append(rules, separation{corev1.LabelHostname, "host port"})
		}
	}
	affinity := template.Spec.Affinity
	if affinity == nil || affinity.PodAntiAffinity == nil {
		return rules
	}
	for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		// With matchLabelKeys a rule usually keeps apart only the pods of one template.
		if err == nil && len(term.MatchLabelKeys) == 0 && selector.Matches(labels.Set(template.Labels)) {
			rules = append(rules, separation{term.TopologyKey, "anti-affinity"})
		}
	}
	return rules
}
