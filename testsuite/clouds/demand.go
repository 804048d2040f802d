package clouds

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"stagger.dev/stagger/testsuite/sandbox"
)

// ElasticCPUs is the size of a node in a pool that grows on demand. It is small, so that pods which ask for a CPU can run
// out of room.
const ElasticCPUs = 2

// unschedulable lists the pods that the scheduler has found no node for.
func (s *simulation) unschedulable(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := s.Cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
	}), nil
}

// wouldTake reports whether a pod's selectors fit a node that doesn't exist yet. A pod that would fit any node of the zone is
// taken for another test's.
func wouldTake(node sandbox.Node, pod corev1.Pod) bool {
	fits := func(more map[string]string) bool {
		matches, _ := nodeaffinity.GetRequiredNodeAffinity(&pod).Match(labelled(node.Zone, more))
		return matches
	}
	return fits(node.Labels) && !fits(nil)
}

// A place is a pool and one of its zones.
type place struct{ pool, zone string }

// launcher decides where an autoscaler adds machines.
type launcher struct {
	places []place
	// template returns the node that a place would get.
	template func(place) sandbox.Node
	// seen counts the rounds for which each pod has been pending. The launcher lets a few pass, in which the scheduler may
	// place the pod on a node that has only just come up.
	seen map[string]int
}

func (l *launcher) add(pool Pool) {
	for _, zone := range pool.Zones {
		if at := (place{pool.Name, zone}); !slices.Contains(l.places, at) {
			l.places = append(l.places, at)
		}
	}
}

// due returns a place that should get a machine, and the pod that needs it. starting says whether a place has one on its way.
func (l *launcher) due(pods []corev1.Pod, starting func(place) bool) (at place, needy *corev1.Pod) {
	const roundsToWait = 15
	seen := map[string]int{}
	for i, pod := range pods {
		fitting := slices.DeleteFunc(slices.Clone(l.places), func(at place) bool { return !wouldTake(l.template(at), pod) })
		if len(fitting) == 0 || slices.ContainsFunc(fitting, starting) {
			continue
		}
		seen[string(pod.UID)] = l.seen[string(pod.UID)] + 1
		if seen[string(pod.UID)] > roundsToWait {
			at, needy = preferred(fitting, pod), &pods[i]
		}
	}
	l.seen = seen
	return at, needy
}

// preferred returns the first of the places whose zone a pod prefers, or else the first of all.
func preferred(places []place, pod corev1.Pod) place {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return places[0]
	}
	terms, _ := nodeaffinity.NewPreferredSchedulingTerms(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	return slices.MaxFunc(places, func(a, b place) int {
		return int(terms.Score(labelled(a.zone, nil)) - terms.Score(labelled(b.zone, nil)))
	})
}

// labelled returns a node of a zone, with more labels.
func labelled(zone string, more map[string]string) *corev1.Node {
	labels := map[string]string{zoneLabel: zone}
	maps.Copy(labels, more)
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
}
