package referee

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// A State is the cluster at one point of a timeline.
type State struct {
	objects   map[string]map[types.NamespacedName]metav1.Object
	workloads map[workloadKey]*workload
}

func newState() *State {
	return &State{objects: map[string]map[types.NamespacedName]metav1.Object{}, workloads: map[workloadKey]*workload{}}
}

// Objects returns the objects of a resource, such as "nodes", by name.
func (s *State) Objects(resource string) []metav1.Object {
	return slices.SortedFunc(maps.Values(s.objects[resource]), func(a, b metav1.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}

// Pods returns the pods of a label selector, by name.
func (s *State) Pods(selector string) []*corev1.Pod {
	var pods []*corev1.Pod
	selects := parse(selector)
	for _, object := range s.Objects("pods") {
		if selects(object.GetLabels()) {
			pods = append(pods, object.(*corev1.Pod))
		}
	}
	return pods
}

// Node returns a node, or nil.
func (s *State) Node(name string) *corev1.Node {
	node, _ := s.objects["nodes"][types.NamespacedName{Name: name}].(*corev1.Node)
	return node
}

// Zone returns the zone of a pod's node, or "".
func (s *State) Zone(pod *corev1.Pod) string {
	if node := s.Node(pod.Spec.NodeName); node != nil {
		return node.Labels[corev1.LabelTopologyZone]
	}
	return ""
}

// Down returns the places of the selected workloads that hold no Ready pod: the pod is missing, terminating or not
// Ready. A replaced pod counts in its old zone until its replacement is Ready.
func (s *State) Down(selector string) []Outage {
	var down []Outage
	for _, w := range s.selected(selector) {
		down = append(down, w.down()...)
	}
	return down
}

func (s *State) selected(selector string) []*workload {
	var selected []*workload
	selects := parse(selector)
	for _, w := range s.workloads {
		if selects(w.labels) {
			selected = append(selected, w)
		}
	}
	slices.SortFunc(selected, func(a, b *workload) int { return cmp.Compare(a.name, b.name) })
	return selected
}

func (s *State) apply(event Event) {
	if s.objects[event.Resource] == nil {
		s.objects[event.Resource] = map[types.NamespacedName]metav1.Object{}
	}
	s.objects[event.Resource][keyOf(event.Object)] = event.Object
	if event.Deleted {
		delete(s.objects[event.Resource], keyOf(event.Object))
	}
	if pod, ok := event.Object.(*corev1.Pod); ok {
		s.workload(ownerOf(pod)).observe(pod, s.Zone(pod), event.Deleted)
	} else if key, spec, ok := specOf(event.Object); ok {
		if event.Deleted {
			spec.replicas = 0
		}
		w := s.workload(key)
		w.spec, w.labels = &spec, spec.template.Labels
	}
}

func (s *State) workload(key workloadKey) *workload {
	if s.workloads[key] == nil {
		s.workloads[key] = &workload{workloadKey: key, ready: map[types.UID]readyPod{}}
	}
	return s.workloads[key]
}

// parse makes a malformed selector match nothing, which every rule reports.
func parse(selector string) func(map[string]string) bool {
	parsed, err := labels.Parse(selector)
	return func(set map[string]string) bool { return err == nil && parsed.Matches(labels.Set(set)) }
}
