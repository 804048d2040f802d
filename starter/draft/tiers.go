package draft

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/apps"
)

// tierWriter writes the tiers of a namespace, and leaves out those with no workload. The first gets an approval.
type tierWriter struct {
	Namespace
	text
}

// byZone writes a tier of StatefulSets or DaemonSets.
func (t *tierWriter) byZone(name, about string, workloads []*apps.Workload) {
	if len(workloads) == 0 {
		return
	}
	first := t.begin(name, about)
	t.line(3, "names:")
	var all []string
	for _, w := range workloads {
		pods, zones := t.podsOf(w)
		all = append(all, zones...)
		t.line(4, "- %s  # %s", w.Target, placed(pods, "pod", zones))
	}
	t.line(3, "strategy: OnDelete  # each gets its own strategy back afterwards")
	approval := t.order(distinct(all), "workload")
	t.changes(workloads)
	if first {
		t.approval(approval)
	}
}

func (t *tierWriter) stateless(deployments []*apps.Workload) {
	if len(deployments) == 0 {
		return
	}
	first := t.begin("stateless", "Deployments go last. Kubernetes rolls each of them, once Stagger gives it its turn.")
	t.names(deployments)
	t.changes(deployments)
	if first {
		t.approval("first-wave")
	}
}

func (t *tierWriter) watched(workloads []*apps.Workload) {
	if len(workloads) == 0 {
		return
	}
	t.begin("watched", "Kubernetes rolls these as soon as they change, and Stagger only checks the result.")
	t.names(workloads)
	t.line(3, "strategy: Watch")
	t.changes(workloads)
}

// begin opens a workloads tier, and reports whether it is the plan's first.
func (t *tierWriter) begin(name, about string) (first bool) {
	first = t.Len() == 0
	t.comment(1, "%s", about)
	t.line(1, "- name: %s", name)
	t.line(2, "workloads:")
	t.line(3, "namespace: %s", scalar(t.Name))
	return first
}

func (t *tierWriter) names(workloads []*apps.Workload) {
	t.line(3, "names:")
	for _, w := range workloads {
		t.line(4, "- %s", w.Target)
	}
}

// changes offers the tier's changes as comments, unless Helm is to make the change.
func (t *tierWriter) changes(workloads []*apps.Workload) {
	if t.Release != "" {
		return
	}
	container := workloads[0].Template.Spec.Containers[0]
	t.line(3, "# images: {%s: %q}  # by container, in every workload of the tier", scalar(container.Name), container.Image)
	t.line(3, "# restart: true")
}

// podsOf counts the pods of a StatefulSet or a DaemonSet, and lists their zones.
func (n Namespace) podsOf(w *apps.Workload) (count int, zones []string) {
	nodes := map[string]bool{}
	for i := range n.Pods {
		owner := metav1.GetControllerOfNoCopy(&n.Pods[i])
		if owner != nil && owner.Kind == w.Target.Kind && owner.Name == w.Target.Name {
			count++
			nodes[n.Pods[i].Spec.NodeName] = true
		}
	}
	hosts := slices.DeleteFunc(slices.Clone(n.Nodes), func(node corev1.Node) bool { return !nodes[node.Name] })
	return count, zonesOf(hosts)
}

func zonesOf(nodes []corev1.Node) (zones []string) {
	for _, node := range nodes {
		zones = append(zones, node.Labels[corev1.LabelTopologyZone])
	}
	return distinct(zones)
}
