package referee

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/sandbox"
)

// OnlyNodes drops the nodes that don't match a selector, so that tests which roll nodes can share a cluster.
func (t Timeline) OnlyNodes(selector string) Timeline {
	selects := parse(selector)
	return slices.DeleteFunc(slices.Clone(t), func(e Event) bool { return e.Resource == "nodes" && !selects(e.Object.GetLabels()) })
}

// Cordons yields each node that is cordoned, with the state just after.
func (t Timeline) Cordons() iter.Seq2[*corev1.Node, *State] {
	return func(yield func(*corev1.Node, *State) bool) {
		for event, state := range t.Replay() {
			before, ok := event.Previous.(*corev1.Node)
			if ok && !before.Spec.Unschedulable && event.Object.(*corev1.Node).Spec.Unschedulable && !yield(event.Object.(*corev1.Node), state) {
				return
			}
		}
	}
}

// Serving counts the nodes that are Ready and not cordoned, by the value of a label.
func (s *State) Serving(label string) map[string]int {
	counts := map[string]int{}
	for _, object := range s.Objects("nodes") {
		if node := object.(*corev1.Node); nodeReady(node) && !node.Spec.Unschedulable {
			counts[node.Labels[label]]++
		}
	}
	return counts
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// NodesInTurn holds if, whenever a node was cordoned, all nodes with another value of the label were in service, and
// there were as many as at the start. With the zone label it says that no two zones were down at once.
func NodesInTurn(label string) Rule {
	return Rule{"nodes of one " + label + " down at a time", func(t Timeline) (string, error) {
		first := t.First()
		wanted := first.Serving(label)
		var turns []string
		for node, state := range t.Cordons() {
			own, serving := node.Labels[label], state.Serving(label)
			for other, count := range wanted {
				if other != own && serving[other] < count {
					return "", fmt.Errorf("%s of %s was cordoned while %s had %d of %d nodes", node.Name, own, other, serving[other], count)
				}
			}
			for _, other := range state.newlyCordoned(first) {
				if other.Labels[label] != own {
					return "", fmt.Errorf("%s of %s was cordoned while %s of %s was", node.Name, own, other.Name, other.Labels[label])
				}
			}
			turns = append(turns, own)
		}
		if len(turns) == 0 {
			return "", errors.New("no node was cordoned")
		}
		return strings.Join(slices.Compact(turns), ", then "), nil
	}}
}

// NodesWithinBudget holds if no cordon left the nodes with its value of the label more than limit short of their number
// at the start.
func NodesWithinBudget(label string, limit int) Rule {
	return Rule{fmt.Sprintf("at most %d nodes short in each %s", limit, label), func(t Timeline) (string, error) {
		wanted, cordons := t.First().Serving(label), 0
		for node, state := range t.Cordons() {
			own := node.Labels[label]
			if serving := state.Serving(label)[own]; wanted[own]-serving > limit {
				return "", fmt.Errorf("cordoning %s left %s with %d of %d nodes", node.Name, own, serving, wanted[own])
			}
			cordons++
		}
		if cordons == 0 {
			return "", errors.New("no node was cordoned")
		}
		return fmt.Sprintf("%d cordons", cordons), nil
	}}
}

// DrainedFirst holds if every node that was removed or rebooted was cordoned, and had no pod of the selector left.
func DrainedFirst(selector string) Rule {
	return podRule("nodes drained of "+selector+" before they went", func(t Timeline) (string, error) {
		gone := 0
		for event, state := range t.Replay() {
			node := event.nodeThatWent()
			if node == nil {
				continue
			}
			if !node.Spec.Unschedulable {
				return "", fmt.Errorf("%s went without a cordon", node.Name)
			}
			if pod := state.podOn(node.Name, selector); pod != nil {
				return "", fmt.Errorf("%s went with %s on it", node.Name, pod.Name)
			}
			gone++
		}
		return fmt.Sprintf("%d nodes", gone), nil
	}, selector)
}

// EmptiedFirst is DrainedFirst under a scheduler that may ignore a cordon. It allows the pods that were bound to a cordoned
// node after that had been empty.
func EmptiedFirst(selector string) Rule {
	return podRule("nodes emptied of "+selector+" before they went", func(t Timeline) (string, error) {
		gone := 0
		emptied := map[string]bool{}
		for event, state := range t.Replay() {
			if node := event.nodeThatWent(); node != nil {
				if !emptied[node.Name] {
					return "", fmt.Errorf("%s went, and had never been both cordoned and empty", node.Name)
				}
				gone++
			}
			for _, object := range state.Objects("nodes") {
				node := object.(*corev1.Node)
				isOrWasEmpty := emptied[node.Name] || state.podOn(node.Name, selector) == nil
				emptied[node.Name] = node.Spec.Unschedulable && isOrWasEmpty
			}
		}
		return fmt.Sprintf("%d nodes", gone), nil
	}, selector)
}

// nodeThatWent returns the node that an event removes or reboots, as it was before. For any other event it returns nil.
func (e Event) nodeThatWent() *corev1.Node {
	before, ok := e.Previous.(*corev1.Node)
	if !ok {
		return nil
	}
	if e.Deleted || before.Status.NodeInfo.BootID != e.Object.(*corev1.Node).Status.NodeInfo.BootID {
		return before
	}
	return nil
}

// podOn returns a pod of the selector that is bound to a node, or nil.
func (s *State) podOn(node, selector string) *corev1.Pod {
	for _, pod := range s.Pods(selector) {
		if pod.Spec.NodeName == node {
			return pod
		}
	}
	return nil
}

// NodesAndPodsApart holds if no node was cordoned while a pod of the selector was down, and no such pod was disrupted
// while a node was out of service, other than by the drain of its own node.
func NodesAndPodsApart(selector string) Rule {
	return podRule("nodes and pods of "+selector+" never down together", func(t Timeline) (string, error) {
		for node, state := range t.Cordons() {
			if down := state.Down(selector); len(down) > 0 {
				return "", fmt.Errorf("%s was cordoned while %v was down", node.Name, down)
			}
		}
		first := t.First()
		for event, state := range t.Replay() {
			pod := event.Disrupted()
			if pod == nil || !parse(selector)(pod.Labels) || !sandbox.IsReady(pod) {
				continue
			}
			cordoned := state.newlyCordoned(first)
			drained := slices.ContainsFunc(cordoned, func(n *corev1.Node) bool { return n.Name == pod.Spec.NodeName })
			nodeIsOut := len(cordoned) > 0 || state.Serving("")[""] < first.Serving("")[""]
			if !drained && nodeIsOut {
				return "", fmt.Errorf("%s was disrupted while a node was out of service", pod.Name)
			}
		}
		return "they took turns", nil
	}, selector)
}

func (s *State) newlyCordoned(first *State) []*corev1.Node {
	var nodes []*corev1.Node
	for _, object := range s.Objects("nodes") {
		if node := object.(*corev1.Node); node.Spec.Unschedulable && !cordonedIn(first, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func cordonedIn(state *State, node metav1.Object) bool {
	then := state.Node(node.GetName())
	return then != nil && then.Spec.Unschedulable
}
