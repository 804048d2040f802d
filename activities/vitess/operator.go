package vitess

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// operatorSource reads a VitessCluster, and what vitess-operator has made of it.
type operatorSource struct {
	tier
	cluster   *kube.Cluster
	edits     editChecker
	baselines baselines
}

func (o operatorSource) cache(resource string) cache.Cache[*custom] {
	return o.cluster.Custom(operatorResource(resource), o.namespace)
}

func (o operatorSource) targets(context.Context) ([]string, error) {
	return []string{o.clusterTarget().Key()}, nil
}

func (o operatorSource) refresh(ctx context.Context) error {
	// Parents come first, so that no child is older than the status of its parent.
	for _, resource := range []string{clusters, keyspaces, shards, cells} {
		if err := o.cache(resource).Refresh(ctx); err != nil {
			return err
		}
	}
	return apps.Refresh(ctx, o.cluster, o.namespace, apps.Deployment)
}

func (o operatorSource) deployments(ctx context.Context) ([]*apps.Workload, error) {
	return apps.Select(ctx, o.cluster, o.namespace, o.clusterSelector(), apps.Deployment)
}

func (o operatorSource) pods(ctx context.Context) ([]*corev1.Pod, error) {
	return o.cluster.Pods(o.namespace).Select(ctx, o.clusterSelector())
}

func (o operatorSource) vitessCluster(ctx context.Context) (*custom, error) {
	cluster, err := o.cache(clusters).Get(ctx, o.spec.VitessCluster)
	if err == nil && cluster == nil {
		return nil, rollout.Fail(o.clusterTarget().String(), "not found in namespace %s; check the plan's vitessCluster and namespace",
			o.namespace)
	}
	return cluster, err
}

// isCurrent reports whether the live VitessCluster still has the spec with which a snapshot was read.
func (o operatorSource) isCurrent(ctx context.Context, snap *snapshot) (bool, error) {
	live, err := o.clusterTarget().Get(ctx, o.cluster)
	return err == nil && live != nil && live.GetGeneration() == snap.generation, err
}

// hierarchy returns slices that belong to the cache.
func (o operatorSource) hierarchy(ctx context.Context) (h hierarchy, err error) {
	if h.keyspaces, err = o.cache(keyspaces).Select(ctx, o.clusterSelector()); err != nil {
		return h, err
	}
	if h.shards, err = o.cache(shards).Select(ctx, o.clusterSelector()); err != nil {
		return h, err
	}
	h.cells, err = o.cache(cells).Select(ctx, o.clusterSelector())
	return h, err
}

func (o operatorSource) read(ctx context.Context) (*snapshot, error) {
	histories, err := o.edits.ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	history := histories.Of(o.clusterTarget())
	cluster, err := o.vitessCluster(ctx)
	if err != nil {
		return nil, err
	}
	snap := newSnapshot()
	snap.generation = cluster.GetGeneration()
	if snap.hierarchy, err = o.hierarchy(ctx); err != nil {
		return nil, err
	}
	snap.notes = snap.hierarchy.dropOrphans(cluster)
	if o.Goal.Undo {
		before, err := o.baselines.read(ctx, history)
		if err != nil {
			return nil, err
		}
		snap.limitToDeparted(before)
	}
	pods, err := o.pods(ctx)
	if err != nil {
		return nil, err
	}
	snap.addOperatorPods(o.tier, pods, time.Now())
	if err := o.readComponents(ctx, snap); err != nil {
		return nil, err
	}
	if o.Goal.Undo && !history.Touched() {
		// There is nothing to undo, so whatever is pending is somebody else's.
		return &snapshot{}, nil
	}
	if err := o.readChange(ctx, snap, cluster, history); err != nil {
		return nil, err
	}
	snap.sortGroups()
	return snap, nil
}

// readChange finds out what is to be written to the VitessCluster.
func (o operatorSource) readChange(ctx context.Context, snap *snapshot, cluster *custom, history changes.History) error {
	lacks, err := o.edits.clusterLacksExpected(ctx, cluster)
	if err != nil {
		return err
	}
	if lacks {
		snap.blockForPeople(o.clusterTarget().String() + " to have the expected images")
	}
	patch, err := o.edits.effectivePatch(ctx, history, cluster, o.clusterPatch(cluster))
	if err != nil {
		return err
	}
	snap.addClusterChange(o.tier, cluster, history, patch)
	return nil
}

func (o operatorSource) readComponents(ctx context.Context, snap *snapshot) error {
	deployments, err := o.deployments(ctx)
	if err != nil {
		return err
	}
	for _, w := range deployments {
		state, err := apps.Inspect(ctx, o.cluster, w, time.Now())
		if err != nil {
			return err
		}
		c := &component{State: state, ignored: o.skips(w.Target.String())}
		switch c.server() {
		case "vtgate":
			if err := o.readGates(ctx, snap, c); err != nil {
				return err
			}
		case "vtctld", "vtorc", "vtadmin":
			snap.addControl(c)
		}
	}
	return nil
}

// readGates adds the gates of a cell. The operator withholds their changes at the VitessCell, and not at the Deployment.
func (o operatorSource) readGates(ctx context.Context, snap *snapshot, gates *component) error {
	cellName := gates.Object.GetLabels()[cellLabel]
	gates.cell = "cell " + cellName
	snap.gates = append(snap.gates, gates)
	for _, cell := range snap.hierarchy.cells {
		if cell.GetLabels()[cellLabel] != cellName {
			continue
		}
		strategy, _, _ := unstructured.NestedMap(cell.Object, "spec", "gateway", "strategy")
		gates.operatorSetsStrategy = len(strategy) > 0
		snap.noteWithheld(gates, cell, settled(cell))
		if gates.settling != "" || gates.unopened() {
			continue
		}
		written, err := o.writtenFrom(ctx, cell, gates.Workload)
		if err != nil {
			return err
		}
		if !written {
			gates.settling = fmt.Sprintf("vitess-operator to write %s, which it doesn't while a Secret of the gates is missing", gates.Target)
		}
	}
	return nil
}

// writtenFrom reports whether the gates' Deployment has its cell's spec. The operator reports the cell as observed even if
// it gave up before it came to the Deployment, whose availability it then leaves unknown.
func (o operatorSource) writtenFrom(ctx context.Context, cell *custom, gates *apps.Workload) (bool, error) {
	available, _, _ := unstructured.NestedString(cell.Object, "status", "gateway", "available")
	if available == "Unknown" {
		return false, nil
	}
	image, _, _ := unstructured.NestedString(cell.Object, "spec", "images", "vtgate")
	if image == "" {
		return true, nil
	}
	lacks, err := o.edits.lacksImages(ctx, gates, plan.Images{"vtgate": image})
	return !lacks, err
}
