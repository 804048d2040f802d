package drain

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
)

// A mover is who takes a pod off its node.
type mover int

const (
	// byEviction leaves it to nobody: the drain evicts the pod.
	byEviction mover = iota
	// byCloudNativePG and byZalando switch over when their primary's node is cordoned. The old primary then leaves its
	// budget of zero, and is evicted as a replica.
	byCloudNativePG
	byZalando
	// byStrimzi restarts a pod that has restartAnnotation, once Kafka can do without it.
	byStrimzi
	// byUnknownOperator is for waitForZeroBudgets. It may act on the cordon, or on an eviction that the budget refuses.
	byUnknownOperator
)

// restartAnnotation asks Strimzi to restart a pod.
const restartAnnotation = "strimzi.io/manual-rolling-update"

// moverOf says who moves a pod. allowance is what its disruption budgets say.
func (p policy) moverOf(pod *corev1.Pod, allowance kube.Allowance, now time.Time) mover {
	allowed := p.allows(pod)
	switch {
	case allowed.IgnoreDisruptionBudgets:
		return byEviction
	case isStrimziNode(pod) && kube.Judge(pod, 0, now).Serving:
		// Even a budget that allows the eviction knows nothing of in-sync replicas.
		return byStrimzi
	case !allowance.Zero():
		return byEviction
	case isStrimziNode(pod):
		return byStrimzi
	case postgresRole(pod) == primaryRole:
		return byCloudNativePG
	case isZalandoPrimary(pod):
		return byZalando
	case allowed.WaitForZeroBudgets:
		return byUnknownOperator
	}
	return byEviction
}

// actsOnCordon reports whether the mover needs no asking.
func (m mover) actsOnCordon() bool { return m == byCloudNativePG || m == byZalando }

// waitsFor words the wait for the mover, with what may keep it from acting.
func (m mover) waitsFor(pod *corev1.Pod, allowance kube.Allowance) string {
	switch m {
	case byCloudNativePG:
		return fmt.Sprintf("CloudNativePG to switch over from %s, which it does once all instances are ready and the others are on other nodes", key(pod))
	case byZalando:
		return fmt.Sprintf("Zalando's operator to switch over from %s, which it doesn't while the node has its node_readiness_label", key(pod))
	case byStrimzi:
		return fmt.Sprintf("Strimzi to restart %s, which it does once Kafka can spare it, unless its reconciliation is paused", key(pod))
	default:
		return allowance.WaitsFor
	}
}

// isStrimziNode reports whether a pod is a broker, a controller or a ZooKeeper server of Strimzi's.
func isStrimziNode(pod *corev1.Pod) bool {
	return controllerOfKind(pod, "core.strimzi.io", "StrimziPodSet") != nil && pod.Labels["strimzi.io/kind"] == "Kafka"
}

func restartAsked(pod *corev1.Pod) bool {
	return isStrimziNode(pod) && pod.Annotations[restartAnnotation] == "true"
}

// isZalandoPrimary goes by the operator's default labels.
func isZalandoPrimary(pod *corev1.Pod) bool {
	return pod.Labels["application"] == "spilo" && pod.Labels["spilo-role"] == "master"
}

// The roles of CloudNativePG's instances.
const (
	primaryRole = "primary"
	replicaRole = "replica"
)

// postgresRole returns the role of an instance of CloudNativePG, or "" for any other pod. Its older releases have only the label role.
func postgresRole(pod *corev1.Pod) string {
	if controllerOfKind(pod, "postgresql.cnpg.io", "Cluster") == nil {
		return ""
	}
	return cmp.Or(pod.Labels["cnpg.io/instanceRole"], pod.Labels["role"])
}
