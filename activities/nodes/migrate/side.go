package migrate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A side is one of the two pools.
type side struct {
	selector labels.Selector
	nodes    []*corev1.Node
}

func newSide(selector string, nodes pool.Nodes) (side, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return side{}, rollout.Fail("", "%v", err)
	}
	return side{selector: parsed, nodes: nodes.Select(parsed)}, nil
}

func (s side) has(node *corev1.Node) bool { return s.selector.Matches(labels.Set(node.Labels)) }

func (s side) retired() []*corev1.Node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(node *corev1.Node) bool { return !pool.IsRetired(node) })
}

// zones lists those in which the pool has nodes. Nodes with no zone are in the zone "".
func (s side) zones() (zones []string) {
	for _, node := range s.nodes {
		zones = append(zones, node.Labels[corev1.LabelTopologyZone])
	}
	slices.Sort(zones)
	return slices.Compact(zones)
}

// allowsZone reports whether the pool's selector says anything about zones, and if so, whether it allows this one.
func (s side) allowsZone(zone string) (allowed, named bool) {
	requirements, _ := s.selector.Requirements()
	allowed = true
	for _, requirement := range requirements {
		if requirement.Key() == corev1.LabelTopologyZone {
			named = true
			allowed = allowed && requirement.Matches(labels.Set{corev1.LabelTopologyZone: zone})
		}
	}
	return allowed, named
}

func namesOf(nodes []*corev1.Node) (names []string) {
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}
