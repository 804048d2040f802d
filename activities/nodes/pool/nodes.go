package pool

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/util/retry"

	"stagger.dev/stagger/activities/kube"
)

const (
	// ReplacingAnnotation is on a Node from its cordon until it is handed back.
	ReplacingAnnotation = "stagger.dev/replacing"
	// ActionAnnotation is where a provider may keep a mark of its own. It goes with ReplacingAnnotation.
	ActionAnnotation = "stagger.dev/action"
)

// Nodes is the cluster's nodes at one moment.
type Nodes struct {
	// All is sorted by name.
	All                  []*corev1.Node
	ByName, ByProviderID map[string]*corev1.Node
}

// ReadNodes reads the nodes from the cache.
func ReadNodes(ctx context.Context, cluster *kube.Cluster) (Nodes, error) {
	all, err := cluster.Nodes().List(ctx)
	nodes := Nodes{All: all, ByName: make(map[string]*corev1.Node, len(all)), ByProviderID: make(map[string]*corev1.Node, len(all))}
	for _, node := range all {
		nodes.ByName[node.Name] = node
		if node.Spec.ProviderID != "" {
			nodes.ByProviderID[node.Spec.ProviderID] = node
		}
	}
	return nodes, err
}

// EditNode changes the live node by compare-and-swap, and reports whether it wrote. After a conflict it calls edit
// again, on a newer copy. A node that is gone, or has been succeeded by another of its name, is left alone.
func EditNode(ctx context.Context, cluster *kube.Cluster, node *corev1.Node, edit func(*corev1.Node)) (wrote bool, err error) {
	nodes := cluster.Typed.CoreV1().Nodes()
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := nodes.Get(ctx, node.Name, metav1.GetOptions{})
		if err != nil || live.UID != node.UID {
			return err
		}
		edited := live.DeepCopy()
		if edit(edited); equality.Semantic.DeepEqual(live, edited) {
			return nil
		}
		patch, err := conditionalPatch(live, edited)
		if err == nil {
			_, err = nodes.Patch(ctx, node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		}
		wrote = err == nil
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("update node %s: %w", node.Name, err)
	}
	return wrote, nil
}

// conditionalPatch names the resourceVersion, which is a precondition, by making it part of the difference.
func conditionalPatch(live, edited *corev1.Node) ([]byte, error) {
	live.ResourceVersion = ""
	before, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(edited)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(before, after, corev1.Node{})
}
