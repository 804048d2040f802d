package vitess

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/vitess/shard"
)

// guardedTablet is a tablet whose pod another tier kind would stop. It does the guard's reads and writes.
type guardedTablet struct {
	connection
	pod    *corev1.Pod
	reason guard.Reason
	// group is the pod's shard, or nil if vtctld knows nothing of the pod.
	group    *group
	gatePods []*corev1.Pod
}

// readPods finds the gates and the pod's shard. It marks the pod as the only outdated one there, so that the shard's own rules
// decide on it.
func (t *guardedTablet) readPods(ctx context.Context) (err error) {
	if t.gatePods, err = podsRunning(ctx, t.cluster, t.namespace, t.spec.VitessCluster, "vtgate"); err != nil {
		return err
	}
	objects, err := podsRunning(ctx, t.cluster, t.namespace, t.spec.VitessCluster, "vttablet")
	if err != nil {
		return err
	}
	now := time.Now()
	pods := make([]ownedPod, len(objects))
	for i, object := range objects {
		pods[i].Pod = t.describeAlone(object.Name, object, now)
		if owner := metav1.GetControllerOf(object); owner != nil {
			pods[i].owner = owner.UID
		}
	}
	shardOf, err := t.locator().findShards(ctx, pods)
	name, located := shardOf[t.pod.Name]
	if err != nil || !located {
		return err
	}
	t.group = &group{name: name}
	for i, pod := range pods {
		if shardOf[pod.Name] != name {
			continue
		}
		node, err := t.cluster.Nodes().Get(ctx, objects[i].Spec.NodeName)
		if err != nil {
			return err
		}
		pod.Outdated = pod.Name == t.pod.Name
		// The rules pass over a skipped pod, which would let this one go unchecked.
		pod.Skipped = pod.Skipped && !pod.Outdated
		pod.Doomed = kube.AwaitsDrain(node) || t.awaitsReplacement(objects[i])
		t.group.pods = append(t.group.pods, pod.Pod)
	}
	return nil
}

// awaitsReplacement reports whether another pod has the very template that is being replaced.
func (t *guardedTablet) awaitsReplacement(other *corev1.Pod) bool {
	return t.reason == guard.Replace && apps.Revision(other) == apps.Revision(t.pod)
}

// examine gathers all that the guard decides by.
func (t *guardedTablet) examine(ctx context.Context, maxAge time.Duration) (tabletFacts, error) {
	reader := t.assessor(t.gatePods)
	a, err := reader.assess(ctx, t.group, maxAge)
	if err != nil {
		return tabletFacts{}, err
	}
	facts := tabletFacts{pod: t.pod, health: a, inDrain: t.Tier.NodePools != nil}
	// Reading the intents costs a request, and they matter only around a reparent.
	reparentIsNext := a.next().Action == shard.Reparent
	if reparentIsNext || a.HalfReparented() {
		stored, err := intentsOf(t.cluster, t.Request).list(ctx)
		if err != nil {
			return tabletFacts{}, err
		}
		facts.interrupted = findInterrupted(a.Shard, t.pod.UID, stored)
		facts.attempts = attemptsFor(t.pod.UID, stored)
		if last := lastAttempt(stored, t.namespace, a.Name); last != nil && reparentIsNext {
			noticed := t.topology.session.firstSeen(fmt.Sprint("intent ", last.UID, last.At.UnixNano()))
			facts.health.rules.Disturbed = endOfAttempt(last.At, a.rules.Disturbed, noticed)
		}
	}
	if facts.interrupted == nil {
		reader.timeFault(&facts.health)
	}
	return facts, nil
}

// reparent stores its intent first, so that whichever worker comes next knows of the attempt.
func (t *guardedTablet) reparent(ctx context.Context, decision shard.Decision) error {
	attempt := intent{
		Pod: t.pod.Namespace + "/" + t.pod.Name, UID: t.pod.UID, Shard: t.group.name,
		From: decision.Tablet.Alias, To: decision.Successor.Alias, At: time.Now(),
	}
	if err := intentsOf(t.cluster, t.Request).store(ctx, attempt); err != nil {
		return err
	}
	return t.reparenter(t.group, t.gatePods).reparent(ctx, attempt.From, attempt.To)
}

func (t *guardedTablet) mend(ctx context.Context, facts tabletFacts) error {
	return t.reparenter(t.group, t.gatePods).mend(ctx, facts.health.Shard, facts.interrupted.From, facts.interrupted.To)
}
