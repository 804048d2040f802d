package drain

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// postgresGuard lets the replicas of a CloudNativePG cluster go one at a time, and only while the cluster is whole. Their
// own budget can lapse during a switchover, and a cluster of two has none.
type postgresGuard struct {
	guard.NoOpinion
	cluster *kube.Cluster
	policy  policy
}

// Judge implements guard.Guard.
func (g postgresGuard) Judge(ctx context.Context, stop guard.Stop) (guard.Ruling, error) {
	pod := stop.Pod
	if postgresRole(pod) != replicaRole || g.policy.allows(pod).IgnoreDisruptionBudgets {
		return guard.Ruling{}, nil
	}
	database, err := ownerOf(ctx, g.cluster, pod)
	if err != nil {
		return guard.Ruling{}, err
	}
	instances, err := database.pods(ctx, g.cluster)
	if err != nil {
		return guard.Ruling{}, err
	}
	return judgeReplica(pod, database, instances, time.Now()), nil
}

// Clear implements guard.Guard.
func (g postgresGuard) Clear(ctx context.Context, stop guard.Stop) (waitsFor string, err error) {
	ruling, err := g.Judge(ctx, stop)
	return ruling.WaitsFor, err
}

// judgeReplica rules on a replica, given all instances of its cluster. One that is down already costs nothing.
func judgeReplica(pod *corev1.Pod, database owner, instances []*corev1.Pod, now time.Time) guard.Ruling {
	serving := func(instance *corev1.Pod) bool { return kube.Judge(instance, 0, now).Serving }
	if !serving(pod) {
		return guard.Ruling{}
	}
	ruling := guard.Ruling{Claims: []rollout.Claim{{Of: database.String(), Count: 1, Limit: 1}}}
	down := slices.IndexFunc(instances, func(instance *corev1.Pod) bool { return !serving(instance) })
	switch {
	case down >= 0:
		ruling.WaitsFor = fmt.Sprintf("the instance %s to be ready before its fellow %s goes", key(instances[down]), pod.Name)
	case !slices.ContainsFunc(instances, func(instance *corev1.Pod) bool { return postgresRole(instance) == primaryRole }):
		ruling.WaitsFor = fmt.Sprintf("%s to have a primary before its replica %s goes", database, pod.Name)
	}
	return ruling
}
