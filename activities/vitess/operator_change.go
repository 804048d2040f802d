package vitess

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file judges the VitessCluster itself, once a snapshot has all that lies below it. It does no I/O.

// addClusterChange notes what is to be written to the VitessCluster, and what keeps the tier from going on. patch is the
// plan's change, or nil if the cluster has it.
func (s *snapshot) addClusterChange(t tier, cluster *custom, history changes.History, patch plan.Document) {
	target := t.clusterTarget()
	s.change = s.dueWrites(t, changeable{object: cluster, history: history, patch: patch, pending: s.hasPendingChange()})
	if t.Goal.Undo {
		s.irreversible = s.lossInUndoing(cluster, history)
		s.noteOlderMySQL(history, specOf(cluster).Images.of("mysqld"))
	} else if changesTemplate(s.change) {
		s.foresee(cluster, t.clusterPatch(cluster))
	}
	if !settled(cluster) {
		s.block("vitess-operator to observe " + target.String())
	}
	if t.Goal.Undo && len(s.change) == 0 {
		if diverged := s.findDiverged(); diverged != "" {
			s.awaitFullRevert(target, diverged)
		}
	}
	if specOf(cluster).updatesImmediately() {
		s.failure = rollout.Fail(target.String(), "under updateStrategy Immediate the operator restarts tablets and gates together; "+
			`first run: kubectl -n %s patch %s --type merge -p '{"spec":{"updateStrategy":{"type":"External"}}}'`, t.namespace, target)
	}
}

// lossInUndoing says what a rollback would have the operator take away, or is empty.
func (s *snapshot) lossInUndoing(cluster *custom, history changes.History) string {
	restored := cluster
	for _, entry := range history.NotUndone() {
		if entry.Back == nil {
			continue
		}
		if earlier, err := patched(restored, entry.Back.Data); err == nil {
			restored = earlier
		}
	}
	goal := specOf(restored)
	if dropped := specOf(cluster).dropped(goal); len(dropped) > 0 {
		return "undoing it would drop " + rollout.Enumerate(dropped, 3)
	}
	opened := slices.DeleteFunc(slices.Clone(s.hierarchy.shards), func(object *custom) bool { return !s.before.departed(object) })
	if shrunk := goal.shrunk(opened); len(shrunk) > 0 {
		return "undoing it would shrink " + rollout.Enumerate(shrunk, 3)
	}
	return ""
}

// foresee marks what a change that is not yet made will reach, so that `stagger plan` can show the waves. Only the
// operator knows for sure.
func (s *snapshot) foresee(cluster *custom, patch plan.Document) {
	after, err := patched(cluster, patch)
	if err != nil {
		return
	}
	imagesNow, imagesAfter := specOf(cluster).Images, specOf(after).Images
	reaches := func(field string, images ...string) bool {
		fieldNow, _, _ := unstructured.NestedFieldNoCopy(cluster.Object, "spec", field)
		fieldAfter, _, _ := unstructured.NestedFieldNoCopy(after.Object, "spec", field)
		newImage := slices.ContainsFunc(images, func(name string) bool { return imagesNow.of(name) != imagesAfter.of(name) })
		return newImage || string(rollout.Pack(fieldNow)) != string(rollout.Pack(fieldAfter))
	}
	if reaches("keyspaces", "vttablet", "mysqld", "mysqldExporter") {
		for _, g := range s.groups {
			g.outdateAll()
		}
	}
	fieldOf := map[string]string{"vtgate": "cells", "vtctld": "vitessDashboard", "vtadmin": "vtadmin"}
	for _, c := range s.components() {
		if reaches(fieldOf[c.server()], c.server()) {
			c.settling = "the change to be made"
		}
	}
}

// limitToDeparted keeps a rollback away from the keyspaces that the rollout never changed.
func (s *snapshot) limitToDeparted(before baseline) {
	s.before = &before
	s.hierarchy.keyspaces = slices.DeleteFunc(slices.Clone(s.hierarchy.keyspaces), func(keyspace *custom) bool {
		return settled(keyspace) && !before.departed(keyspace)
	})
}

// findDiverged names something that a rollback has handed all there is, and that is still not as it was. A keyspace shows
// that before any of its shards is released.
func (s *snapshot) findDiverged() string {
	hasAllThereIs := func(object *custom) bool { return settled(object) && !isScheduled(object) }
	departed := func(object *custom) bool { return s.before.departed(object) }
	for _, keyspace := range s.hierarchy.keyspaces {
		if !hasAllThereIs(keyspace) {
			return ""
		}
	}
	// A settled keyspace that is back at its baseline has been left out of the hierarchy, so all of these have departed.
	for _, keyspace := range s.hierarchy.keyspaces {
		hasBaseline := s.before.Specs[keyspace.GetUID()] != ""
		if hasBaseline && slices.ContainsFunc(s.hierarchy.shardsOf(keyspace), departed) {
			return "keyspace " + keyspaceOf(keyspace)
		}
	}
	for _, object := range s.hierarchy.shards {
		if hasAllThereIs(object) && departed(object) {
			return "shard " + shardNameOf(object).String()
		}
	}
	for _, c := range s.components() {
		if c.diverged && !c.ignored {
			return c.Target.String()
		}
	}
	return ""
}
