package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
)

// askIn says how long it is until operators are asked again to move their pods off the node. Each pause is as long as the
// drain had lasted by its latest stage, so the pauses double up to a minute.
//
// The engine's own backoff is not used for this, because that would delay every other move of the tier too.
func (t Target) askIn(now time.Time) time.Duration {
	const shortest, longest = time.Second, time.Minute
	if t.LastStage.IsZero() {
		return 0
	}
	pause := min(max(t.LastStage.Sub(t.Cordoned), shortest), longest)
	return max(0, t.LastStage.Add(pause).Sub(now))
}

// ask tells an operator that its pod should leave, once the guards have cleared it. Strimzi is told by its annotation,
// and any other by an eviction, which the budget is expected to refuse.
func (d *Drain) ask(ctx context.Context, wanted Pod) error {
	pod, _, err := d.cleared(ctx, wanted)
	switch {
	case pod == nil:
		return err
	case isStrimziNode(pod):
		return editPod(ctx, d.cluster, pod, func(edited *corev1.Pod) { askRestart(edited, d.stopper.markedBy) })
	}
	_, err = d.cluster.StopPod(ctx, pod, kube.KeepBudgets)
	return err
}

// askRestart gives a pod Strimzi's annotation, unless somebody else has.
func askRestart(pod *corev1.Pod, markedBy string) {
	if !restartAsked(pod) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, restartAnnotation, "true")
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, markedByAnnotation, markedBy)
	}
}
