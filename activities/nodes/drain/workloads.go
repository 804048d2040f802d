package drain

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/apps"
)

// Before is what to remember of a node before it is cordoned.
type Before struct {
	// Clinging lists the pods whose successors may come back to the node. Each is evicted, and its successor is not.
	Clinging []types.UID `json:"clinging,omitempty"`
	// Workloads are those that the drain disturbs.
	Workloads []Workload `json:"workloads,omitempty"`
}

// A Workload is a controller that had a pod on a node, with how many pods it had available before the drain.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"ns"`
	Name      string `json:"name"`
	// UID is kept only for kinds that Kubernetes doesn't have built in.
	UID       types.UID `json:"uid,omitempty"`
	Available int       `json:"n"`
	// Pods is kept only for a StatefulSet. It has the UID of each of its pods on the node, by name, so that the guards can
	// be asked about their successors.
	Pods map[string]types.UID `json:"pods,omitempty"`
}

// Remember looks at a node that is about to be cordoned.
func (d *Drain) Remember(ctx context.Context, node string) (Before, error) {
	residents, err := d.evictableOn(ctx, node)
	if err != nil {
		return Before{}, err
	}
	var before Before
	for _, r := range residents {
		if r.clings() {
			before.Clinging = append(before.Clinging, r.pod.UID)
		}
	}
	for _, disturbed := range disturbedOwners(residents) {
		pods, err := disturbed.pods(ctx, d.cluster)
		if err != nil {
			return Before{}, err
		}
		before.Workloads = append(before.Workloads, describeWorkload(disturbed, pods, residents, time.Now()))
	}
	return before, nil
}

// disturbedOwners lists, once each, the owners that are expected to replace the pods. That leaves out the likes of a Job,
// whose pods end by themselves.
func disturbedOwners(residents []resident) (owners []owner) {
	seen := map[types.UID]bool{}
	for _, r := range residents {
		if r.owner.exists() && !seen[r.owner.uid] && r.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
			seen[r.owner.uid] = true
			owners = append(owners, r.owner)
		}
	}
	return owners
}

// describeWorkload notes an owner as it is before a drain. pods are all of its own, and residents those of the node.
func describeWorkload(o owner, pods []*corev1.Pod, residents []resident, now time.Time) Workload {
	workload := Workload{Kind: o.kind, Namespace: o.namespace, Name: o.name, Available: o.count(pods, now).available}
	switch {
	case !o.isBuiltIn():
		workload.UID = o.uid
	case o.kind == apps.StatefulSet:
		workload.Pods = map[string]types.UID{}
		for _, r := range residents {
			if r.owner.uid == o.uid {
				workload.Pods[r.pod.Name] = r.pod.UID
			}
		}
	}
	return workload
}

// Bulk estimates from above how many bytes the Workloads of a node take as JSON.
func (d *Drain) Bulk(ctx context.Context, node string) (int, error) {
	pods, err := d.cluster.Pods("").OnNode(ctx, node)
	return bulkOf(pods), err
}

func bulkOf(pods []*corev1.Pod) int {
	const perWorkload, perPod = 50, 16
	bytes := perWorkload
	seen := map[types.UID]bool{}
	for _, pod := range pods {
		controller := metav1.GetControllerOfNoCopy(pod)
		if controller == nil || controller.Kind == apps.DaemonSet {
			continue
		}
		if controller.Kind == apps.StatefulSet {
			bytes += perPod + len(pod.Name) + len(pod.UID)
		}
		if seen[controller.UID] {
			continue
		}
		seen[controller.UID] = true
		bytes += perWorkload + len(controller.Kind) + len(pod.Namespace) + len(controller.Name)
		if controller.APIVersion != builtIn {
			bytes += len(controller.UID)
		}
	}
	return bytes
}

// Recovered judges the workloads of a node whose drain ended at the given time. A workload has recovered once it has as
// many available pods as before and, if it is a StatefulSet, the guards say that its new pods have rejoined. A pod that
// wentWithNode doesn't count, whatever its status says.
func (d *Drain) Recovered(ctx context.Context, workloads []Workload, since time.Time, wentWithNode func(*corev1.Pod) bool) (Recovery, error) {
	var all Recovery
	for _, workload := range workloads {
		one, err := d.recovered(ctx, workload, since, wentWithNode)
		if err != nil || one.Hopeless != nil {
			return one, err
		}
		all = all.and(one)
	}
	return all, nil
}

func (d *Drain) recovered(ctx context.Context, workload Workload, since time.Time, wentWithNode func(*corev1.Pod) bool) (Recovery, error) {
	controller, err := d.ownerNow(ctx, workload)
	if err != nil || !controller.exists() {
		return Recovery{}, err
	}
	pods, err := controller.pods(ctx, d.cluster)
	if err != nil {
		return Recovery{}, err
	}
	pods = slices.DeleteFunc(pods, wentWithNode)
	now := time.Now()
	if recovery := workload.recovery(controller, pods, since, now); recovery.WaitsFor != "" {
		return recovery, nil
	}
	return d.rejoined(ctx, workload.successors(controller, pods, now))
}

// ownerNow reads a workload's owner again. One that is not built in can't be read, and is taken to be as it was.
func (d *Drain) ownerNow(ctx context.Context, workload Workload) (owner, error) {
	if workload.UID == "" {
		return findOwner(ctx, d.cluster, workload.Kind, workload.Namespace+"/"+workload.Name)
	}
	return owner{kind: workload.Kind, namespace: workload.Namespace, name: workload.Name, uid: workload.UID, replicas: workload.Available}, nil
}

// rejoined waits for the first of the pods that a guard says is not back.
func (d *Drain) rejoined(ctx context.Context, successors []*corev1.Pod) (Recovery, error) {
	for _, successor := range successors {
		ruling, err := d.guards.Rejoined(ctx, d.stop(successor))
		if err != nil || ruling.WaitsFor != "" {
			return Recovery{WaitsFor: ruling.WaitsFor, Recheck: ruling.Recheck}, err
		}
	}
	return Recovery{}, nil
}
