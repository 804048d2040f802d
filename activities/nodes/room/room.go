// Package room makes sure of a place for the pods of a node before they are evicted, in a pool that grows on demand.
//
// Begin with Room.Judge. Each pod gets a placeholder, which asks the scheduler for the same and may run only on an
// up-to-date node of the pool. If none has room, the placeholder is pending, and that is what makes an autoscaler add one.
// It is deleted right before its pod is evicted, so that the pod's successor finds the room free.
package room

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// writesAtOnce bounds the placeholders that are created or deleted side by side.
const writesAtOnce = 10

// fargateScheduler is given to the pods that an EKS Fargate profile selects.
const fargateScheduler = "fargate-scheduler"

// A Room is the placeholders of one tier, as one survey or one start sees them.
type Room struct {
	cluster  *kube.Cluster
	settings config.Placeholders
	// owner is the value of ownerLabel, and rollout the rollout's name.
	owner, rollout string
	// Placeholders are those that exist.
	Placeholders []Placeholder
}

// A Demand is the room that the drain of one node needs.
type Demand struct {
	Node *corev1.Node
	// Tenants are the pods that have yet to leave it.
	Tenants []*corev1.Pod
	// Witness asks for one more placeholder, as evidence that a new node works in the node's own zone.
	Witness     bool
	Destination pool.Destination
	// Taints are the keys of those that a new node may have.
	Taints []string
}

// aim says where the demand's placeholders may go. One that was made for another aim is made anew.
func (d Demand) aim() string {
	return fmt.Sprint(d.Destination.Selector, " ", d.Destination.Serves(d.Node.Labels[corev1.LabelTopologyZone]))
}

// Needs lists the rights that placeholders take.
func Needs(settings config.Placeholders) []kube.Need {
	return []kube.Need{
		{Verbs: "create delete", Resource: "pods", Namespace: settings.Namespace},
		{Verbs: "list watch", Resource: "persistentvolumes"},
	}
}

// Read finds a tier's placeholders in the cache.
func Read(ctx context.Context, cluster *kube.Cluster, settings config.Placeholders, owner, rollout string) (*Room, error) {
	r := &Room{cluster: cluster, settings: settings, owner: owner, rollout: rollout}
	pods, err := cluster.Pods(settings.Namespace).Only(ownerLabel).List(ctx)
	for _, pod := range pods {
		if pod.Labels[ownerLabel] == owner && pod.DeletionTimestamp == nil {
			r.Placeholders = append(r.Placeholders, Placeholder{pod})
		}
	}
	return r, err
}

// Reserve carries out what Judge has found due. Running it twice is safe, since a placeholder's name follows from its tenant.
func (r *Room) Reserve(ctx context.Context, demand Demand, status Status) error {
	if err := r.Release(ctx, status.useless...); err != nil {
		return err
	}
	tenants, err := r.wholeTenants(ctx, demand.Node.Name, status.lacking)
	if err != nil {
		return err
	}
	var writes contain.Group
	writes.SetLimit(writesAtOnce)
	for _, tenant := range tenants {
		writes.Go(func() error { return r.create(ctx, demand, tenant, metav1.CreateOptions{}) })
	}
	if err := writes.Wait(); err != nil || !slices.Contains(status.lacking, witness) {
		return err
	}
	// The witness goes last, so that it shows that the others have been made.
	return r.create(ctx, demand, anyPodOf(demand), metav1.CreateOptions{})
}

// wholeTenants reads some pods of a node from the API server, since cached ones have no requests or affinity.
func (r *Room) wholeTenants(ctx context.Context, node string, wanted []types.UID) (tenants []*corev1.Pod, err error) {
	live, err := r.cluster.Typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, fmt.Errorf("list the pods of node %s: %w", node, err)
	}
	for i, pod := range live.Items {
		if pod.DeletionTimestamp == nil && slices.Contains(wanted, pod.UID) {
			tenants = append(tenants, &live.Items[i])
		}
	}
	return tenants, nil
}

func (r *Room) create(ctx context.Context, demand Demand, tenant *corev1.Pod, options metav1.CreateOptions) error {
	volumes, err := drain.AnchoredVolumes(ctx, r.cluster, tenant)
	if err != nil {
		return err
	}
	placeholder := r.placeholderFor(tenant, demand, len(volumes) > 0)
	const advice = "the setting placeholders.namespace names another"
	made, err := r.cluster.Typed.CoreV1().Pods(r.settings.Namespace).Create(ctx, placeholder, options)
	switch {
	case apierrors.IsAlreadyExists(err):
	case err != nil:
		return fmt.Errorf("create a placeholder pod in namespace %s (%s): %w", r.settings.Namespace, advice, err)
	case made.Spec.SchedulerName == fargateScheduler:
		return rollout.Fail("namespace "+r.settings.Namespace, "runs its pods on Fargate, where a placeholder holds no room; %s", advice)
	}
	return nil
}

// Of returns the placeholder of a pod, if it has one.
func (r *Room) Of(tenant *corev1.Pod) (Placeholder, bool) {
	i := slices.IndexFunc(r.Placeholders, func(p Placeholder) bool { return p.tenant() == tenant.UID })
	if i < 0 {
		return Placeholder{}, false
	}
	return r.Placeholders[i], true
}

// Release deletes placeholders with no grace period, so that their room is free at once.
func (r *Room) Release(ctx context.Context, placeholders ...Placeholder) error {
	var writes contain.Group
	writes.SetLimit(writesAtOnce)
	for _, p := range placeholders {
		writes.Go(func() error {
			options := metav1.NewPreconditionDeleteOptions(string(p.UID))
			options.GracePeriodSeconds = new(int64(0))
			err := r.cluster.Typed.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, *options)
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return fmt.Errorf("delete the placeholder pod %s/%s: %w", p.Namespace, p.Name, err)
			}
			return nil
		})
	}
	return writes.Wait()
}
