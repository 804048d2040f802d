package referee

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The rules here are for pools that grow on demand, whose sizes say nothing.

// DrainsInTurn holds if no node was cordoned while one with another value of the label still had a pod of the selector to lose.
func DrainsInTurn(label, selector string) Rule {
	return podRule("nodes of one "+label+" drained at a time", func(t Timeline) (string, error) {
		var turns []string
		for node, state := range t.Cordons() {
			for _, pod := range state.Pods(selector) {
				other := state.Node(pod.Spec.NodeName)
				if other != nil && other.Spec.Unschedulable && other.Labels[label] != node.Labels[label] {
					return "", fmt.Errorf("%s was cordoned while %s still had %s", node.Name, other.Name, pod.Name)
				}
			}
			turns = append(turns, node.Labels[label])
		}
		if len(turns) == 0 {
			return "", errors.New("no node was cordoned")
		}
		return strings.Join(slices.Compact(turns), ", then "), nil
	}, selector)
}

// SuccessorFirst holds if, whenever a node was cordoned, its zone had a node of the selector that took pods.
func SuccessorFirst(successors string) Rule {
	return Rule{"a working node of " + successors + " before each cordon", func(t Timeline) (string, error) {
		cordons := 0
		for node, state := range t.Cordons() {
			if !state.hasWorkingNode(successors, node.Labels[corev1.LabelTopologyZone]) {
				return "", fmt.Errorf("%s was cordoned while its zone had none", node.Name)
			}
			cordons++
		}
		return fmt.Sprintf("%d cordons", cordons), nil
	}}
}

func (s *State) hasWorkingNode(selector, zone string) bool {
	barsPods := func(taint corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	for _, object := range s.Objects("nodes") {
		node := object.(*corev1.Node)
		takesPods := nodeReady(node) && !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, barsPods)
		if takesPods && node.Labels[corev1.LabelTopologyZone] == zone && parse(selector)(node.Labels) {
			return true
		}
	}
	return false
}
