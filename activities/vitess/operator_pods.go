package vitess

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
)

// This file fills a snapshot from the operator's pods and Deployments. It does no I/O.

// addOperatorPods sorts the pods of a VitessCluster into gates and shards.
func (s *snapshot) addOperatorPods(t tier, pods []*corev1.Pod, now time.Time) {
	byShard := map[shard.Name][]*corev1.Pod{}
	for _, pod := range pods {
		switch server := pod.Labels[componentLabel]; {
		case server == "vttablet":
			s.tabletPods[pod.Name] = pod
			byShard[labelledShard(pod)] = append(byShard[labelledShard(pod)], pod)
		case server == "vtgate":
			s.gatePods = append(s.gatePods, pod)
		case has(pod, scheduled):
			s.notes = append(s.notes, fmt.Sprintf("pod/%s (%s) has a pending change that Stagger leaves alone; "+
				"release it by hand with the annotation %s", pod.Name, server, released))
		}
	}
	withheldAtKeyspace := map[string]bool{}
	for _, keyspace := range s.hierarchy.keyspaces {
		withheldAtKeyspace[keyspaceOf(keyspace)] = isScheduled(keyspace)
	}
	for _, object := range s.hierarchy.shards {
		g := s.operatorGroup(t, object, byShard[labelledShard(object)], now)
		s.noteShardChange(t, g, object)
		if withheldAtKeyspace[g.name.Keyspace] && !t.Goal.Undo {
			g.outdateAll()
		}
		image := shardImages(object).of("mysqld")
		for _, pod := range g.pods {
			s.nextMySQL[pod.Name] = image
		}
		if len(g.pods) > 0 {
			s.groups = append(s.groups, g)
		}
	}
}

// operatorGroup returns the pods of a VitessShard, and a missing one for each further tablet that its status lists.
func (s *snapshot) operatorGroup(t tier, object *custom, pods []*corev1.Pod, now time.Time) *group {
	g := &group{name: shardNameOf(object)}
	listed, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "tablets")
	statuses, _ := listed.(map[string]any)
	missing := maps.Clone(statuses)
	generation := strconv.FormatInt(object.GetGeneration(), 10)
	for _, pod := range pods {
		alias := aliasOf(pod)
		delete(missing, alias)

		described := t.describeAlone(pod.Name, pod, now)
		// A rollback leaves a pod that was behind its shard before the rollout.
		wasBehind := s.before != nil && s.before.Outdated[pod.UID]
		described.Outdated = has(pod, scheduled) && !wasBehind
		g.pods = append(g.pods, described)

		available, _, _ := unstructured.NestedString(statuses, alias, "available")
		if available != "True" && !described.Skipped {
			g.undrainable = fmt.Sprintf("vitess-operator to find %s available", pod.Name)
		}
		if !terminating(pod) && pod.Annotations[comparedWith] != generation {
			g.settling = fmt.Sprintf("vitess-operator to compare %s with its shard", pod.Name)
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(missing)) {
		g.pods = append(g.pods, t.describeAlone("the pod of tablet "+alias, nil, now))
	}
	return g
}

// aliasOf returns the alias of a pod's tablet. Only newer operators pad the number in the label.
func aliasOf(pod *corev1.Pod) string {
	uid, _ := strconv.ParseUint(pod.Labels[uidLabel], 10, 32)
	return vtctld.Alias(pod.Labels[cellLabel], uint32(uid))
}

// noteShardChange notes whether the operator is at work on a VitessShard, or withholds a change from it.
func (s *snapshot) noteShardChange(t tier, g *group, object *custom) {
	switch {
	case !settled(object):
		g.settling = "vitess-operator to update shard " + g.name.String()
	case has(object, cascade):
		g.settling = "vitess-operator to end its own cascade through shard " + g.name.String()
	case s.needsRelease(object):
		g.release = object
		for i, pod := range g.pods {
			// In a rollback, a pod that is behind its shard never got the change.
			neverChanged := t.Goal.Undo && pod.Outdated
			g.pods[i].Outdated = !isMissing(pod) && !neverChanged
		}
	}
}

// needsRelease reports whether the operator withholds a change from an object, and Stagger is to release it.
func (s *snapshot) needsRelease(object metav1.Object) bool {
	if !has(object, scheduled) {
		return false
	}
	return s.before == nil || s.before.departed(object)
}

// server names what one of the operator's Deployments runs, such as "vtctld".
func (c *component) server() string { return c.Object.GetLabels()[componentLabel] }

// addControl adds a control component. The operator withholds its changes at the Deployment itself.
func (s *snapshot) addControl(c *component) {
	c.perShard = c.server() == "vtorc"
	s.control = append(s.control, c)
	s.noteWithheld(c, c.Object, !has(c.Object, released))
	if c.diverged {
		// VTOrc gets what its shard has, and that has been compared.
		c.diverged = !c.perShard && c.programDigest() != s.before.Programs[c.Object.GetUID()]
	}
}

// noteWithheld judges a component by the object at which the operator withholds its changes.
func (s *snapshot) noteWithheld(c *component, at metav1.Object, isSettled bool) {
	switch {
	case !isSettled:
		c.settling = "vitess-operator to update " + c.Target.String()
	case s.needsRelease(at):
		c.release = at
	case s.before != nil:
		c.diverged = s.before.departed(at)
	}
}
