// Package fitness says whether a new node works as well as the ones that it succeeds. A Ready kubelet proves little: the
// node may keep a taint that turns pods away, or its network agent may be dead.
//
// Begin with Measure, which takes a Standard from the old nodes. An Inspector then holds each new node to that. The
// package does no I/O.
package fitness

import (
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
)

// A Sample is a node with its pods.
type Sample struct {
	Node *corev1.Node
	Pods []*corev1.Pod
	// Earlier is known of a node that has had an action. Rebooted says that it has booted since.
	Earlier  Runs
	Rebooted bool
}

// Unused reports whether the node has no pod but those that belong to it.
func (s Sample) Unused() bool {
	return !slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool { return !belongsToNode(pod) })
}

// A Standard is what the old nodes of a group were like. It is stored in the rollback record.
type Standard struct {
	// Taints are the keys of those that a new node may have.
	Taints []string `json:"taints,omitempty"`
	// Agents are the DaemonSets that had a ready pod on an old node, as namespace/name.
	Agents []string `json:"agents,omitempty"`
	// Excused lists, by node, its other taints and the agents that were not ready on it. It serves nodes that keep their names.
	Excused map[string][]string `json:"excused,omitempty"`
}

// Measure returns the standard that some old nodes set, or nil if there are none.
func Measure(old []Sample, now time.Time) *Standard {
	if len(old) == 0 {
		return nil
	}
	standard := &Standard{Taints: harmlessTaints(old), Excused: map[string][]string{}}
	agents := map[string]bool{}
	for _, sample := range old {
		name := sample.Node.Name
		for _, key := range barringTaints(sample.Node) {
			if !slices.Contains(standard.Taints, key) {
				standard.Excused[name] = append(standard.Excused[name], key)
			}
		}
		for agent, pod := range agentPods(sample.Pods) {
			if kube.Judge(pod, 0, now).Serving {
				agents[agent] = true
			} else if failedOnItsOwn(pod, sample.Node) {
				standard.Excused[name] = append(standard.Excused[name], agent)
			}
		}
	}
	standard.Agents = slices.Sorted(maps.Keys(agents))
	return standard
}

// DropPatchyAgents stops asking for the agents that more than a tenth of the old nodes did without. It is for nodes whose
// successors have other names, and so can't be excused one by one.
func (s *Standard) DropPatchyAgents(old []Sample, daemonSets map[string]*appsv1.DaemonSet, now time.Time) {
	const tolerated = 10
	for _, agent := range NewInspector(s, daemonSets, now).agents {
		wanted, lacking := 0, 0
		for _, sample := range old {
			if !kube.NodeReady(sample.Node) || !agent.runsOn(sample.Node) {
				continue
			}
			wanted++
			if agentPods(sample.Pods)[agent.name] == nil || slices.Contains(s.Excused[sample.Node.Name], agent.name) {
				lacking++
			}
		}
		if lacking*tolerated > wanted {
			s.Agents = slices.DeleteFunc(s.Agents, func(name string) bool { return name == agent.name })
		}
	}
}

// failedOnItsOwn reports whether an agent's pod that is not serving says anything about the agent.
func failedOnItsOwn(pod *corev1.Pod, node *corev1.Node) bool {
	return pod.DeletionTimestamp == nil && kube.NodeReady(node)
}

// harmlessTaints lists the taints that are no sign of a fault: those that all the nodes have, those of a node whose pods
// name them in a toleration, and those that all the pods name, which is how a pool gets a new taint on purpose.
func harmlessTaints(old []Sample) []string {
	harmless := map[string]bool{}
	nodesWith, podsNaming := map[string]int{}, map[string]int{}
	pods := 0
	for _, sample := range old {
		taints := barringTaints(sample.Node)
		for _, key := range taints {
			nodesWith[key]++
		}
		for _, pod := range slices.DeleteFunc(slices.Clone(sample.Pods), belongsToNode) {
			pods++
			for _, key := range namedTaints(pod) {
				podsNaming[key]++
				if slices.Contains(taints, key) {
					harmless[key] = true
				}
			}
		}
	}
	addIfAll(harmless, nodesWith, len(old))
	addIfAll(harmless, podsNaming, pods)
	return slices.Sorted(maps.Keys(harmless))
}

func addIfAll(set map[string]bool, counts map[string]int, all int) {
	for key, count := range counts {
		if count == all {
			set[key] = true
		}
	}
}

// barringTaints lists the keys of the taints that keep pods off a node. It leaves out those that only repeat its cordon or
// its Ready condition.
func barringTaints(node *corev1.Node) (keys []string) {
	repeating := []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.Contains(repeating, taint.Key) {
			keys = append(keys, taint.Key)
		}
	}
	return distinct(keys)
}

// namedTaints lists the keys in a pod's tolerations, less those with which Kubernetes reports a node's troubles.
func namedTaints(pod *corev1.Pod) (keys []string) {
	for _, toleration := range pod.Spec.Tolerations {
		if toleration.Key != "" && !strings.HasPrefix(toleration.Key, "node.kubernetes.io/") {
			keys = append(keys, toleration.Key)
		}
	}
	return distinct(keys)
}

// belongsToNode reports whether a pod would not move to another node.
func belongsToNode(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || agentOf(pod) != "" || kube.Finished(pod)
}

// agentOf names a pod's DaemonSet as namespace/name, or returns "".
func agentOf(pod *corev1.Pod) string {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil || controller.Kind != apps.DaemonSet {
		return ""
	}
	return pod.Namespace + "/" + controller.Name
}

// agentPods returns the pod of each DaemonSet. Of two, as during its update, it prefers one that is not terminating, and
// then the older.
func agentPods(pods []*corev1.Pod) map[string]*corev1.Pod {
	byAgent := map[string]*corev1.Pod{}
	for _, pod := range pods {
		if agent := agentOf(pod); agent != "" && supplants(pod, byAgent[agent]) {
			byAgent[agent] = pod
		}
	}
	return byAgent
}

func supplants(pod, other *corev1.Pod) bool {
	if other == nil || other.DeletionTimestamp != nil {
		return true
	}
	return pod.DeletionTimestamp == nil && pod.CreationTimestamp.Before(&other.CreationTimestamp)
}

func distinct(keys []string) []string {
	slices.Sort(keys)
	return slices.Compact(keys)
}
