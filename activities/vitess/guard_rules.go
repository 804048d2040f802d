package vitess

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file has the guard's decisions. It does no I/O.

// wholeBuffer is the limit of bufferClaim.
const wholeBuffer = 1000

// bufferClaim is what a reparent takes all of, and a gate or a vtctld that stops one part: the queries that a gate has
// buffered fail when it goes, and a reparent ends with its vtctld.
func bufferClaim(pod *corev1.Pod, parts int) rollout.Claim {
	return rollout.Claim{Of: "the gates' buffers in namespace " + pod.Namespace, Count: parts, Limit: wholeBuffer}
}

// asVitessTier words a stop as a request to a vitess tier. Only a drain has settings for that.
func asVitessTier(stop guard.Stop) (rollout.Request, plan.Vitess) {
	request := stop.Request
	request.Skip = nil
	var options plan.VitessDrain
	if pools := request.Tier.NodePools; pools != nil {
		options = pools.Drain.Vitess
		// A node rollout's own rollback is no reason to restart a tablet that is Ready, and the units that it skips are nodes.
		request.Goal = rollout.Goal{}
	} else {
		// A workloads tier takes the name of a pod with or without its kind.
		for _, unit := range rollout.SkipsIn(stop.Request.Skip, stop.Pod.Namespace) {
			request.Skip = append(request.Skip, strings.TrimPrefix(unit, "pod/"))
		}
	}
	return request, plan.Vitess{
		Namespace: stop.Pod.Namespace, VitessCluster: stop.Pod.Labels[clusterLabel], Vtctld: options.Vtctld,
		BufferCooldown: options.BufferCooldown, MaxReplicationLag: options.MaxReplicationLag, AllowBlockedWrites: options.AllowBlockedWrites,
		AllowCutConnections: options.AllowCutConnections, AllowUnbufferedReparents: options.AllowUnbufferedReparents,
		AllowFailedReplicaReads: options.AllowFailedReplicaReads,
	}
}

// rolledByKubernetes refuses a change after which a tablet's own controller would replace it.
func rolledByKubernetes(pod *corev1.Pod) *rollout.Failure {
	var object string
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == apps.StatefulSet {
		object = apps.Target(apps.StatefulSet, pod.Namespace, owner.Name).String()
	}
	return rollout.Fail(object, "Kubernetes would restart Vitess tablets with no reparent; "+
		"give their StatefulSet the updateStrategy OnDelete, and preferably roll it in a vitess tier")
}

// unregistered rules on a pod that vtctld knows nothing of. It may go only if it is down.
func unregistered(pod *corev1.Pod) guard.Ruling {
	ruling := guard.Ruling{Recheck: slowPollInterval}
	if !notServing(pod) {
		ruling.WaitsFor = pod.Name + " to register as a tablet"
	}
	return ruling
}

// tabletFacts is what decides whether a tablet's pod may be stopped.
type tabletFacts struct {
	pod *corev1.Pod
	// health has this pod as the shard's only outdated one.
	health assessment
	// interrupted is the reparent, made for this pod's sake, that has left the shard in disorder.
	interrupted *intent
	// attempts counts the reparents that have been tried for its sake. It is read only when another is next.
	attempts int
	inDrain  bool
}

// givesUp reports whether the shard would have to be reparented once too often.
func (f tabletFacts) givesUp() bool {
	return f.health.next().Action == shard.Reparent && f.attempts >= maxAttempts
}

func (f tabletFacts) ruling() (ruling guard.Ruling, err error) {
	name := f.health.Name
	ruling = guard.Ruling{Claims: []rollout.Claim{shardClaim(name)}, Interrupted: f.interrupted != nil, Recheck: pollInterval}
	if tablet, _ := f.health.OnPod(f.pod.Name); tablet.Type == shard.Primary || ruling.Interrupted {
		ruling.Claims = append(ruling.Claims, reparentClaim(name.Keyspace), bufferClaim(f.pod, wholeBuffer))
	}
	if ruling.Interrupted || f.health.next().Action == shard.Reparent {
		ruling.First = "Reparent shard " + name.String() + " away from " + f.pod.Name
	}
	if !ruling.Interrupted {
		ruling.WaitsFor, err = f.verdict()
		action := f.health.next().Action
		ruling.Patient = action == shard.Yield || action == shard.CoolDown
	}
	return ruling, err
}

// verdict says what the pod waits for, or fails if it will never be safe to stop.
func (f tabletFacts) verdict() (waitsFor string, err error) {
	if failure := f.health.primaryFailure(); failure != nil {
		return "", failure
	}
	if f.health.PrimaryFault() != "" {
		return f.health.Trouble(), nil
	}
	switch decision := f.health.next(); {
	case f.givesUp():
		return "", shardFailure(f.health.Name, "%d attempts to reparent it away from %s came to nothing; "+
			"run PlannedReparentShard by hand, then resume", f.attempts, f.pod.Name)
	case decision.Action != shard.Halt:
		return decision.Reason, nil
	case !decision.BlocksWrites:
		return "", shardFailure(f.health.Name, "%s", decision.Reason)
	case f.inDrain:
		// The reason ends with the field allowBlockedWrites, and this says where that goes.
		return "", shardFailure(f.health.Name, "%s, under drain.vitess", decision.Reason)
	default:
		return "", shardFailure(f.health.Name, "%s, in a vitess tier", decision.Reason)
	}
}
