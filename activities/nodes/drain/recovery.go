package drain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// recreateWithin is how long a controller of an unknown kind gets to create a successor. Some never do.
const recreateWithin = time.Minute

// A Workload is a controller that had a pod on a node, with how many pods it had available before the drain.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"ns"`
	Name      string `json:"name"`
	// UID is kept only for kinds that Kubernetes doesn't have built in.
	UID       types.UID `json:"uid,omitempty"`
	Available int       `json:"n"`
}

// A Recovery is how far the workloads of a drained node are from where they were. With no WaitsFor they are there.
type Recovery struct {
	WaitsFor string
	// Hopeless is a pod that keeps its workload from recovering, and that waiting won't help.
	Hopeless *corev1.Pod
	Recheck  time.Duration
}

func (d *Drain) workloadsOf(ctx context.Context, pods []*corev1.Pod) ([]Workload, error) {
	var workloads []Workload
	seen := map[types.UID]bool{"": true}
	for _, pod := range pods {
		owner, err := ownerOf(ctx, d.cluster, pod)
		if err != nil {
			return nil, err
		}
		if seen[owner.uid] || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
			continue
		}
		seen[owner.uid] = true
		census, err := d.count(ctx, owner)
		if err != nil {
			return nil, err
		}
		workload := Workload{Kind: owner.kind, Namespace: owner.namespace, Name: owner.name, Available: census.available}
		if owner.template == nil {
			workload.UID = owner.uid
		}
		workloads = append(workloads, workload)
	}
	return workloads, nil
}

// Bulk estimates from above how many bytes the Workloads of a node take as JSON.
func (d *Drain) Bulk(ctx context.Context, node string) (int, error) {
	const fieldNames = 50
	pods, err := d.cluster.Pods("").OnNode(ctx, node)
	bytes, seen := fieldNames, map[types.UID]bool{}
	for _, pod := range pods {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != "DaemonSet" && !seen[owner.UID] {
			seen[owner.UID] = true
			bytes += fieldNames + len(owner.Kind) + len(pod.Namespace) + len(owner.Name)
			if owner.APIVersion != "apps/v1" {
				bytes += len(owner.UID)
			}
		}
	}
	return bytes, err
}

// Recovered judges the workloads of a node whose drain ended at the given time.
func (d *Drain) Recovered(ctx context.Context, workloads []Workload, since time.Time) (Recovery, error) {
	var all Recovery
	for _, workload := range workloads {
		one, err := d.recovered(ctx, workload, since)
		if err != nil || one.Hopeless != nil {
			return one, err
		}
		all = Recovery{WaitsFor: cmp.Or(all.WaitsFor, one.WaitsFor), Recheck: rollout.Sooner(all.Recheck, one.Recheck)}
	}
	return all, nil
}

func (d *Drain) recovered(ctx context.Context, workload Workload, since time.Time) (Recovery, error) {
	o := owner{kind: workload.Kind, namespace: workload.Namespace, name: workload.Name, uid: workload.UID, replicas: workload.Available}
	if workload.UID == "" {
		var err error
		if o, err = findOwner(ctx, d.cluster, workload.Kind, workload.Namespace, workload.Name); err != nil || o.uid == "" {
			return Recovery{}, err
		}
	}
	census, err := d.count(ctx, o)
	wanted := min(workload.Available, o.replicas)
	if err != nil || census.available >= wanted {
		return Recovery{}, err
	}
	recovery := Recovery{WaitsFor: fmt.Sprintf("%s to be available again", o), Recheck: census.recheck}
	switch {
	case census.starting != "":
		recovery.WaitsFor += ": " + census.starting
	case census.hopeless != nil && census.pods >= wanted:
		recovery.Hopeless = census.hopeless
	case o.template == nil:
		if recovery.Recheck = time.Until(since.Add(recreateWithin)); recovery.Recheck <= 0 {
			return Recovery{}, nil
		}
	}
	return recovery, nil
}

// A census counts the pods of an owner that are not terminating.
type census struct {
	pods, available int
	// starting describes a pod that may yet become available, and hopeless is one that won't.
	starting string
	hopeless *corev1.Pod
	recheck  time.Duration
}

func (d *Drain) count(ctx context.Context, o owner) (census, error) {
	var c census
	pods, err := o.pods(ctx, d.cluster)
	now := time.Now()
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		c.pods++
		switch health := kube.Judge(pod, o.minReadySeconds, now); {
		case health.Available:
			c.available++
		case health.Hopeless != "":
			c.hopeless = pod
		default:
			c.starting, c.recheck = cmp.Or(c.starting, pod.Name+" "+health.Why), rollout.Sooner(c.recheck, health.In)
		}
	}
	return c, err
}
