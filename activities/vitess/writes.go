package vitess

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// write is an operation of the ledger, with the edit that it makes.
type write struct {
	operation changes.Operation
	edit      changes.Edit
	// begun says that the operation is a Change whose outcome is unknown.
	begun bool
}

// changesTemplate reports whether some writes alter what the pods should run.
func changesTemplate(writes []write) bool {
	return slices.ContainsFunc(writes, func(w write) bool { return w.operation.Rewrites() && w.operation.Undone != changes.Prepare })
}

// changeable is an object that the tier changes or adopts: a workload, or the VitessCluster.
type changeable struct {
	object  metav1.Object
	history changes.History
	// patch is the plan's change, or nil if the object has it.
	patch plan.Document
	// pending says that the object carries a change which has not been rolled.
	pending bool
}

// dueWrites returns what has yet to be written to an object. It blocks or fails the tier if that can't be told or done.
func (s *snapshot) dueWrites(t tier, c changeable) []write {
	pin := c.history.Pin(t.Goal)
	switch {
	case pin != nil && pin.Lags(c.object):
		s.block("the cache to show " + c.history.Target.String())
		return nil
	case t.Goal.Undo:
		return s.dueUndo(c)
	case pin != nil:
		// Another change has passed neither the preflight nor the first wave.
		if failure := pin.Superseded(c.history.Target, c.object); failure != nil {
			s.failure = failure
		}
		return nil
	}
	operation := c.history.DueForward(changes.Seen{EditDiffers: c.patch != nil, Pending: c.pending})
	switch {
	case operation == nil:
		return nil
	case operation.Purpose == changes.Change:
		edit := changes.Edit{Patch: c.patch, OverrideGitOps: t.spec.OverrideGitOps}
		return []write{{operation: *operation, edit: edit, begun: c.history.Unfinished(changes.Change)}}
	}
	return []write{{operation: *operation}}
}

// awaitRevert blocks a rollback until somebody has reverted a change that the rollout only adopted.
func (s *snapshot) awaitRevert(c changeable) {
	if target := c.history.Target; s.blocker == nil {
		s.blocker = &rollout.Blocker{WaitsFor: changes.AwaitedRevert(target), Patient: true, Next: changes.RevertHint(target, c.object)}
	}
}

func (s *snapshot) dueUndo(c changeable) []write {
	operation, awaitsRevert := c.history.DueBack(c.object, c.unchangedSinceLastEntry())
	if awaitsRevert {
		s.awaitRevert(c)
	}
	if operation == nil {
		return nil
	}
	return []write{{operation: *operation}}
}

// unchangedSinceLastEntry goes by what the object is meant to run, so deleting it and creating it again is no revert.
func (c changeable) unchangedSinceLastEntry() bool {
	entries := c.history.NotUndone()
	return len(entries) > 0 && entries[0].Receipt != nil && entries[0].Receipt.Fingerprint == changes.Fingerprint(c.object)
}

// editChecker compares the plan with objects by dry runs. Admission may rewrite an image, for example to pin its digest. So
// the plan is compared with what the API server would store of it, and not with its own words.
type editChecker struct {
	tier   tier
	ledger changes.Ledger
}

// effectivePatch returns the plan's patch for an object, or nil if sending it would change nothing.
func (e editChecker) effectivePatch(
	ctx context.Context, history changes.History, object metav1.Object, patch plan.Document,
) (plan.Document, error) {
	// A JSON Patch that has been sent may not apply a second time.
	sent := history.Pin(e.tier.Goal) != nil || history.Unfinished(changes.Change)
	if patch == nil || sent || e.tier.Goal.Undo {
		return patch, nil
	}
	effect, err := e.ledger.Foresee(ctx, history.Target, object, changes.Edit{Patch: patch})
	if !effect.Counts(e.tier.imagesOnly()) {
		return nil, err
	}
	return patch, err
}

// lacksImages reports whether a workload has yet to be given some images.
func (e editChecker) lacksImages(ctx context.Context, w *apps.Workload, images plan.Images) (bool, error) {
	lacked, err := w.Unsynced(ctx, e.ledger, images)
	return lacked != "", err
}

// lacksExpected reports whether the rollout has to wait for somebody to give a workload the expected images.
func (e editChecker) lacksExpected(ctx context.Context, w *apps.Workload) (bool, error) {
	images, expects := e.tier.expectedImages()
	if !expects {
		return false, nil
	}
	return e.lacksImages(ctx, w, images)
}

// clusterLacksExpected is lacksExpected for a VitessCluster.
func (e editChecker) clusterLacksExpected(ctx context.Context, cluster *unstructured.Unstructured) (bool, error) {
	images, expects := e.tier.expectedImages()
	if !expects {
		return false, nil
	}
	spec := specOf(cluster)
	doubtful := plan.Images{}
	for name, image := range images {
		if !changes.Pins(spec.Images.of(name), image) {
			doubtful[name] = image
		}
	}
	if len(doubtful) == 0 {
		return false, nil
	}
	met, err := e.ledger.Meets(ctx, e.tier.clusterTarget(), cluster, spec.imagesPatch(doubtful))
	return !met, err
}
