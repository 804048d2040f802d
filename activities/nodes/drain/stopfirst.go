package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// The marks on a Deployment that is one replica short. They are labels because the Deployment controller copies
// annotations to a ReplicaSet, and never removes them from there.
const (
	stoppedByLabel   = "stagger.dev/stopped-by"
	stoppedOnLabel   = "stagger.dev/stopped-on"
	stoppedFromLabel = "stagger.dev/stopped-from"
	// earlierCostAnnotation is on a pod whose deletion cost has been lowered.
	earlierCostAnnotation = "stagger.dev/earlier-deletion-cost"
)

// stopper is the guard for drain.stopFirst. A ReplicaSet replaces an evicted pod while that is still running, so the
// stopper scales the Deployment down by one instead, and Restart scales it back once the pod is gone.
type stopper struct {
	guard.NoOpinion
	cluster       *kube.Cluster
	owner         string
	selector      labels.Selector
	ignoreBudgets bool
}

func (s stopper) selects(pod *corev1.Pod) bool { return s.selector.Matches(labels.Set(pod.Labels)) }

// deploymentOf returns the zero value for a pod that needs no scaling.
func (s stopper) deploymentOf(ctx context.Context, pod *corev1.Pod) (owner, error) {
	if !s.selects(pod) {
		return owner{}, nil
	}
	switch o, err := ownerOf(ctx, s.cluster, pod); {
	case err != nil, o.deployment != nil:
		return o, err
	case o.uid == "", o.kind == kindStatefulSet:
		// A StatefulSet creates no successor while the pod exists.
		return owner{}, nil
	default:
		return owner{}, rollout.Fail("pod "+key(pod),
			"matches drain.stopFirst, but belongs to %s, and only Deployments and StatefulSets can be stopped first; narrow the selector", o)
	}
}

// Judge implements guard.Guard.
func (s stopper) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	pod := stop.Pod
	o, err := s.deploymentOf(ctx, pod)
	if err != nil || o.deployment == nil {
		return guard.Ruling{}, err
	}
	ruling := guard.Ruling{Claims: []rollout.Claim{{Of: o.String(), Count: 1, Limit: 1}}}
	if o.deployment.Labels[stoppedByLabel] != "" || o.replicas == 0 {
		ruling.WaitsFor = fmt.Sprintf("a pod of %s to stop before its replacement starts", o)
		return ruling, nil
	}
	pods, err := o.pods(ctx, s.cluster)
	// A scale-down takes pods that are not ready before it looks at their cost, and spreads over ReplicaSets.
	if o.replicas > 1 && (len(pods) != o.replicas || slices.ContainsFunc(pods, func(other *corev1.Pod) bool {
		return other.UID != pod.UID && !kube.Judge(other, 0, time.Now()).Available || !sameController(pod, other)
	})) {
		ruling.WaitsFor = fmt.Sprintf("the other pods of %s to be ready, so that a scale-down takes %s", o, pod.Name)
	}
	return ruling, err
}

func sameController(a, b *corev1.Pod) bool {
	return metav1.GetControllerOf(a).UID == metav1.GetControllerOf(b).UID
}

// Clear implements guard.Guard. It never lets a Deployment's pod be evicted. The marks and the new size are one write, on the
// resourceVersion that was judged, so a repeated call can't scale down twice.
func (s stopper) Clear(ctx context.Context, stop guard.Stop) (string, error) {
	pod := stop.Pod
	o, err := s.deploymentOf(ctx, pod)
	if err != nil || o.deployment == nil {
		return "", err
	}
	stopping := fmt.Sprintf("pod %s to stop before its replacement starts", key(pod))
	if ruling, err := s.Judge(ctx, stop); err != nil || ruling.WaitsFor != "" {
		return ruling.WaitsFor, err
	}
	if waitsFor, err := s.askBudget(ctx, pod); err != nil || waitsFor != "" {
		return waitsFor, err
	}
	if _, lowered := pod.Annotations[earlierCostAnnotation]; o.replicas > 1 && !lowered {
		err := s.annotate(ctx, pod, new(strconv.Itoa(math.MinInt32)), new(pod.Annotations[corev1.PodDeletionCost]))
		return stopping, err
	}
	return stopping, s.scale(ctx, o, o.replicas-1, map[string]*string{
		stoppedByLabel: &s.owner, stoppedOnLabel: new(nodeLabel(pod.Spec.NodeName)), stoppedFromLabel: new(strconv.Itoa(o.replicas)),
	})
}

// askBudget tries the eviction as a dry run, since a scale-down asks no disruption budget.
func (s stopper) askBudget(ctx context.Context, pod *corev1.Pod) (string, error) {
	if s.ignoreBudgets {
		return "", nil
	}
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.DryRun = []string{metav1.DryRunAll}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}
	err := s.cluster.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
	if apierrors.IsTooManyRequests(err) || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return "leave to stop pod " + key(pod), nil
	}
	return "", err
}

// mergePatch is a conditional change to metadata, and to a number of replicas. A nil value removes its key.
type mergePatch struct {
	Metadata struct {
		UID             types.UID          `json:"uid"`
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Replicas *int `json:"replicas"`
	} `json:"spec,omitzero"`
}

func (s stopper) scale(ctx context.Context, o owner, replicas int, marks map[string]*string) error {
	var patch mergePatch
	patch.Metadata.UID, patch.Metadata.ResourceVersion, patch.Metadata.Labels = o.uid, o.deployment.ResourceVersion, marks
	patch.Spec.Replicas = &replicas
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = s.cluster.Typed.AppsV1().Deployments(o.namespace).Patch(ctx, o.name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("scale %s to %d: %w", o, replicas, err)
	}
	return nil
}

func (s stopper) annotate(ctx context.Context, pod *corev1.Pod, cost, earlier *string) error {
	var patch mergePatch
	patch.Metadata.UID, patch.Metadata.ResourceVersion = pod.UID, pod.ResourceVersion
	patch.Metadata.Annotations = map[string]*string{corev1.PodDeletionCost: cost, earlierCostAnnotation: earlier}
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = s.cluster.Typed.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("set the deletion cost of pod %s: %w", key(pod), err)
	}
	return nil
}

// nodeLabel fits a node's name, which may be longer, into a label value.
func nodeLabel(node string) string { return kube.ObjectName("node", node) }
