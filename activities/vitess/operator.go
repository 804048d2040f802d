package vitess

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func (t *tier) ownLabels() labels.Selector {
	return labels.SelectorFromValidatedSet(labels.Set{clusterLabel: t.spec.VitessCluster})
}

func (t *tier) vitessCluster(ctx context.Context) (*unstructured.Unstructured, error) {
	cluster, err := t.custom(clusters).Get(ctx, t.spec.VitessCluster)
	if err == nil && cluster == nil {
		err = rollout.Fail(t.clusterTarget().String(), "not found in namespace %s; check the plan's vitessCluster and namespace", t.namespace)
	}
	return cluster, err
}

func (t *tier) readOperator(ctx context.Context, in *installation, histories changes.Histories) error {
	cluster, err := t.vitessCluster(ctx)
	if err != nil {
		return err
	}
	in.generation = cluster.GetGeneration()
	if in.levels, err = t.readLevels(ctx); err != nil {
		return err
	}
	in.notes = in.levels.dropOrphans(cluster)
	history := histories.Of(t.clusterTarget())
	if t.Goal.Undo {
		before, err := t.readBaseline(ctx, history)
		if err != nil {
			return err
		}
		in.before = &before
		in.levels[keyspaces] = slices.DeleteFunc(in.levels[keyspaces], func(k metav1.Object) bool { return settled(k) && !before.departed(k) })
	}
	if err := t.readOperatorPods(ctx, in); err != nil {
		return err
	}
	if err := t.readOperatorServices(ctx, in); err != nil {
		return err
	}
	return t.plotCluster(ctx, in, cluster, history)
}

func (t *tier) plotCluster(ctx context.Context, in *installation, cluster *unstructured.Unstructured, history changes.History) error {
	spec, target := specOf(cluster), t.clusterTarget()
	if lacks, err := t.clusterLacksExpected(ctx, cluster); err != nil {
		return err
	} else if lacks {
		in.block(target.String()+" to have the expected images", true)
	}
	if t.Goal.Undo && !history.Touched() {
		*in = installation{}
		return nil
	}
	patch, err := t.effective(ctx, history, cluster, t.clusterPatch(cluster))
	if err != nil {
		return err
	}
	in.change = t.plot(in, history, cluster, patch, in.marked())
	if rewrites(in.change) && !t.Goal.Undo {
		in.foresee(spec, t.clusterPatch(cluster), cluster)
	}
	if t.Goal.Undo {
		in.irreversible = in.lossInUndoing(cluster, history)
	}
	if !settled(cluster) {
		in.block("vitess-operator to observe "+target.String(), false)
	}
	if t.Goal.Undo && len(in.change) == 0 {
		if stray := in.stray(); stray != "" {
			in.awaitRevert(target, stray)
		}
	}
	if spec.UpdateStrategy.Type == "Immediate" {
		in.failure = t.immediate()
	}
	return nil
}

// lossInUndoing says what a rollback would have the operator take away.
func (in *installation) lossInUndoing(cluster *unstructured.Unstructured, history changes.History) string {
	restored := cluster
	for _, entry := range history.NotUndone() {
		if entry.Back == nil {
			continue
		}
		if before, err := patched(restored, entry.Back.Data); err == nil {
			restored = before
		}
	}
	goal := specOf(restored)
	if dropped := specOf(cluster).dropped(goal); len(dropped) > 0 {
		return "undoing it would drop " + rollout.Enumerate(dropped, 3)
	}
	opened := slices.DeleteFunc(slices.Clone(in.levels[shards]), func(o metav1.Object) bool { return !in.before.departed(o) })
	if shrunk := goal.shrunk(opened); len(shrunk) > 0 {
		return "undoing it would shrink " + rollout.Enumerate(shrunk, 3)
	}
	return ""
}

// marked reports whether the operator holds a change for anything that Stagger rolls.
func (in *installation) marked() bool {
	return slices.ContainsFunc(in.levels[keyspaces], func(k metav1.Object) bool { return has(k, scheduled) }) ||
		slices.ContainsFunc(in.groups, func(g *group) bool { return g.sealed() || slices.ContainsFunc(g.pods, isOutdated) }) ||
		slices.ContainsFunc(slices.Concat(in.gates, in.control), func(s *service) bool { return s.sealed() || s.Paused() && s.stale() })
}

// foresee marks what a change that is not yet made will reach, so that `stagger plan` can show the waves. Only the
// operator knows for sure.
func (in *installation) foresee(spec clusterSpec, patch []byte, cluster *unstructured.Unstructured) {
	after, err := patched(cluster, patch)
	if err != nil {
		return
	}
	goal := specOf(after)
	differs := func(field string, components ...string) bool {
		before, _, _ := unstructured.NestedFieldNoCopy(cluster.Object, "spec", field)
		now, _, _ := unstructured.NestedFieldNoCopy(after.Object, "spec", field)
		return string(rollout.Pack(before)) != string(rollout.Pack(now)) ||
			slices.ContainsFunc(components, func(c string) bool { return spec.Images.of(c) != goal.Images.of(c) })
	}
	if differs("keyspaces", "vttablet", "mysqld", "mysqldExporter") {
		for _, g := range in.groups {
			g.outdateAll()
		}
	}
	for _, s := range slices.Concat(in.gates, in.control) {
		component := s.Object.GetLabels()[componentLabel]
		field := map[string]string{"vtgate": "cells", "vtctld": "vitessDashboard", "vtadmin": "vtadmin"}[component]
		if differs(field, component) {
			s.settling = "the change to be made"
		}
	}
}

func (g *group) outdateAll() {
	for i := range g.pods {
		g.pods[i].Outdated = g.pods[i].UID != ""
	}
}

func (t *tier) readOperatorPods(ctx context.Context, in *installation) error {
	pods, err := t.cluster.Pods(t.namespace).Select(ctx, t.ownLabels())
	if err != nil {
		return err
	}
	byShard := map[shard.Name][]*corev1.Pod{}
	for _, pod := range pods {
		switch component := pod.Labels[componentLabel]; {
		case component == "vttablet":
			in.tabletPods[pod.Name], byShard[labelledShard(pod)] = pod, append(byShard[labelledShard(pod)], pod)
		case component == "vtgate":
			in.gatePods = append(in.gatePods, pod)
		case has(pod, scheduled):
			in.notes = append(in.notes, fmt.Sprintf("pod/%s (%s) has a pending change that Stagger leaves alone; release it by hand with the annotation %s",
				pod.Name, component, released))
		}
	}
	held := map[string]bool{}
	for _, keyspace := range in.levels[keyspaces] {
		held[keyspace.GetLabels()[keyspaceLabel]] = has(keyspace, scheduled)
	}
	for _, object := range in.levels[shards] {
		g := t.readOperatorShard(in, object.(*unstructured.Unstructured), byShard[labelledShard(object)])
		mysql := shardImages(object.(*unstructured.Unstructured)).of("mysqld")
		for _, pod := range g.pods {
			in.nextMySQL[pod.Name] = mysql
		}
		if held[g.name.Keyspace] && !t.Goal.Undo {
			g.outdateAll()
		}
		if len(g.pods) > 0 {
			in.groups = append(in.groups, g)
		}
	}
	return nil
}

// labelledShard spells open ends as the labels do: "x-80".
func labelledShard(object metav1.Object) shard.Name {
	own := object.GetLabels()
	return shard.Name{Keyspace: own[keyspaceLabel], Shard: own[shardLabel]}
}

func shardNameOf(object metav1.Object) shard.Name {
	name, _, _ := unstructured.NestedString(object.(*unstructured.Unstructured).Object, "spec", "name")
	return shard.Name{Keyspace: object.GetLabels()[keyspaceLabel], Shard: name}
}

func (t *tier) readOperatorShard(in *installation, object *unstructured.Unstructured, pods []*corev1.Pod) *group {
	g := &group{name: shardNameOf(object)}
	listed, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "tablets")
	statuses, _ := listed.(map[string]any)
	missing, generation := maps.Clone(statuses), strconv.FormatInt(object.GetGeneration(), 10)
	for _, pod := range pods {
		// Only newer operators pad the label.
		uid, _ := strconv.ParseUint(pod.Labels[uidLabel], 10, 32)
		alias := vtctld.Alias(pod.Labels[cellLabel], uint32(uid))
		delete(missing, alias)
		described := t.describe(pod.Name, pod, judge(pod))
		described.Outdated = has(pod, scheduled) && (in.before == nil || !in.before.Outdated[pod.UID])
		g.pods = append(g.pods, described)
		if available, _, _ := unstructured.NestedString(statuses, alias, "available"); available != "True" && !described.Skipped {
			g.undrainable = fmt.Sprintf("vitess-operator to find %s available", pod.Name)
		}
		if pod.DeletionTimestamp == nil && pod.Annotations[comparedWith] != generation {
			g.settling = fmt.Sprintf("vitess-operator to compare %s with its shard", pod.Name)
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(missing)) {
		g.pods = append(g.pods, t.describe("the pod of tablet "+alias, nil, judge(nil)))
	}
	switch {
	case !settled(object):
		g.settling = "vitess-operator to update shard " + g.name.String()
	case has(object, cascade):
		g.settling = "vitess-operator to end its own cascade through shard " + g.name.String()
	case in.due(object):
		g.release = object
		for i, pod := range g.pods {
			// In a rollback, the pods that have the change are the ones with nothing scheduled.
			g.pods[i].Outdated = pod.UID != "" && (!t.Goal.Undo || !pod.Outdated)
		}
	}
	return g
}

func (t *tier) readOperatorServices(ctx context.Context, in *installation) error {
	deployments, err := apps.Select(ctx, t.cluster, t.namespace, t.ownLabels(), apps.Deployment)
	if err != nil {
		return err
	}
	for _, w := range deployments {
		state, err := apps.Inspect(ctx, t.cluster, w, time.Now())
		if err != nil {
			return err
		}
		s, own := &service{State: state, ignored: slices.Contains(t.Skip, w.Target.String())}, w.Object.GetLabels()
		switch component := own[componentLabel]; component {
		case "vtgate":
			s.cell, in.gates = "cell "+own[cellLabel], append(in.gates, s)
			for _, cell := range in.levels[cells] {
				if cell.GetLabels()[cellLabel] != own[cellLabel] {
					continue
				}
				if err := t.holdGates(ctx, in, s, cell.(*unstructured.Unstructured)); err != nil {
					return err
				}
			}
		case "vtctld", "vtorc", "vtadmin":
			s.perShard, in.control = component == "vtorc", append(in.control, s)
			in.hold(s, w.Object, !has(w.Object, released))
			// VTOrc gets what its shard has, and that has been compared.
			s.stray = s.stray && !s.perShard && s.program() != in.before.Programs[w.Object.GetUID()]
		}
	}
	return nil
}

// holdGates is hold for the gates of a cell.
func (t *tier) holdGates(ctx context.Context, in *installation, gates *service, cell *unstructured.Unstructured) error {
	if in.hold(gates, cell, settled(cell)); gates.settling != "" || gates.sealed() {
		return nil
	}
	written, err := t.writtenFrom(ctx, cell, gates.Workload)
	if !written {
		gates.settling = fmt.Sprintf("vitess-operator to write %s, which it doesn't while a Secret of the gates is missing", gates.Target)
	}
	return err
}

// writtenFrom reports whether the gates' Deployment has its cell's spec. The operator reports the cell as observed even if
// it gave up before it came to the Deployment, whose availability it then leaves unknown.
func (t *tier) writtenFrom(ctx context.Context, cell *unstructured.Unstructured, gates *apps.Workload) (bool, error) {
	image, _, _ := unstructured.NestedString(cell.Object, "spec", "images", "vtgate")
	available, _, _ := unstructured.NestedString(cell.Object, "status", "gateway", "available")
	if available == "Unknown" || image == "" {
		return available != "Unknown", nil
	}
	lacked, err := gates.Unsynced(ctx, t.ledger(), plan.Images{"vtgate": image})
	return lacked == "", err
}

// hold reads the object at which the operator holds a service's changes.
func (in *installation) hold(s *service, object metav1.Object, settled bool) {
	switch {
	case !settled:
		s.settling = "vitess-operator to update " + s.Target.String()
	case in.due(object):
		s.release = object
	case in.before != nil:
		s.stray = in.before.departed(object)
	}
}
