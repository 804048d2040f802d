package vitess

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file has the preflight's rules for the change itself. It does no I/O.

// checkClusterSpec compares a VitessCluster's spec with the one that the plan gives it.
func checkClusterSpec(preview *rollout.Preview, t tier, spec, goal clusterSpec) {
	target := t.clusterTarget()
	if dropped := spec.dropped(goal); len(dropped) > 0 {
		preview.Refuse("%s: the patch drops %s; a merge patch replaces a list whole, so repeat every entry, or use a JSON Patch",
			target, rollout.Enumerate(dropped, 5))
	}
	if goal.updatesImmediately() && !spec.updatesImmediately() {
		preview.Refuse("%s: the patch sets updateStrategy Immediate, under which the operator restarts tablets and gates together", target)
	}
	for _, keyspace := range goal.Keyspaces {
		if slices.ContainsFunc(keyspace.Partitionings, partitioning.external) {
			preview.Refuse("%s: keyspace %s has tablets over %s; Stagger rolls only a VitessCluster that has none",
				target, keyspace.Name, externalCause)
		}
		for _, name := range slices.Sorted(maps.Keys(t.spec.Images)) {
			if own := keyspace.Images.of(name); own != "" && own != t.spec.Images[name] {
				preview.Warn("keyspace %s sets its own %s image, %s, and keeps it; change that with patch", keyspace.Name, name, own)
			}
		}
	}
}

// checkSelection compares the plan's images with the workloads of a Vitess cluster that has no operator.
func checkSelection(preview *rollout.Preview, t tier, selected selection) {
	refuseUnknown := func(field string, images plan.Images, among []workload) {
		var workloads []*apps.Workload
		for _, w := range among {
			workloads = append(workloads, w.Workload)
		}
		apps.RefuseUnknownContainers(preview, field, images, workloads)
	}
	for field, among := range map[string][]workload{"tablets": selected.tablets, "control": selected.control, "gates": selected.gates} {
		if len(among) > 0 {
			refuseUnknown(field+".images", among[0].images, among)
		}
	}
	if t.spec.Expect != nil {
		refuseUnknown("expect.images", t.spec.Expect.Images, selected.all())
		warnOfUnpaused(preview, slices.Concat(selected.control, selected.gates), t.spec.Expect.Images)
	}
}

// warnOfUnpaused names the Deployments that Kubernetes will roll as soon as the expected images arrive.
func warnOfUnpaused(preview *rollout.Preview, deployments []workload, expected plan.Images) {
	var unpaused []string
	for _, w := range deployments {
		if !w.Object.(*appsv1.Deployment).Spec.Paused && w.ImagesPatch(expected) != nil {
			unpaused = append(unpaused, w.Target.String())
		}
	}
	if len(unpaused) > 0 {
		preview.Warn("Stagger can't hold the order of %s, which Kubernetes rolls as soon as the change arrives; set paused: true in Git",
			rollout.Enumerate(unpaused, 10))
	}
}

// checkSnapshot checks what runs now, also against the spec that a VitessCluster will have.
func checkSnapshot(preview *rollout.Preview, t tier, snap *snapshot, goal foreseen) {
	if snap.failure != nil {
		preview.Refuse("%v", snap.failure)
	}
	preview.Warnings = append(preview.Warnings, snap.notes...)
	for _, name := range slices.Sorted(maps.Keys(snap.tabletPods)) {
		if failure := overExternalMySQL(snap.tabletPods[name]); failure != nil {
			preview.Refuse("%v", failure)
		}
	}
	if shrunk := goal.spec.shrunk(snap.hierarchy.shards); len(shrunk) > 0 {
		preview.Refuse("%s: the change shrinks %s, and the operator would drain the surplus under none of the interlocks; make that change "+
			"apart: reparent away from the tablets that go, see that a semi-sync acker stays, then annotate the keyspace and each shard with %s",
			t.clusterTarget(), rollout.Enumerate(shrunk, 2), released)
	}
	// Even a change that is not meant for the gates is refused, since a Secret or a MySQL version may reach them.
	for i, cell := range goal.spec.Cells {
		if cell.gateway().losesCapacity() && !goal.noGateStrategy {
			preview.Refuse("the gates of cell %s would stop before their successors are ready; first run, or add to the plan's patch: %s",
				cell.Name, t.patchCommand(set(fmt.Sprintf("/spec/cells/%d/gateway/strategy", i), surgeOnly())))
		}
	}
	if len(snap.gatePods) == 0 {
		preview.Warn("namespace %s has no gates, so a tablet counts as back before any gate is known to have found it", t.namespace)
	}
}
