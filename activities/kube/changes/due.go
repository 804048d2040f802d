package changes

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// This file says what an object is due, from its history and what a survey has seen. Every tier kind goes by it.

// Seen is what a survey has found out about an object on the way to the plan's change.
type Seen struct {
	// EditDiffers says that the plan's edit would change the object. It is ignored once the edit has been made.
	EditDiffers bool
	// Pending says that the object has a template which some of its pods lack.
	Pending bool
}

// DueForward returns the operation that an object needs before its pods are replaced, or nil. That is the plan's change, or
// else the adoption of a change that somebody else has made.
func (h History) DueForward(seen Seen) *Operation {
	change := h.Made(Change)
	needsWrite := seen.EditDiffers || h.Unfinished(Change)
	if change == nil && needsWrite {
		return new(h.Next(Change))
	}
	rolledByChange := change != nil && change.Rolls
	if rolledByChange || h.Made(Adopt) != nil {
		return nil
	}
	if seen.Pending || h.Unfinished(Adopt) {
		return new(h.Next(Adopt))
	}
	return nil
}

// DueBack returns the next operation of an object's rollback, or nil. Stagger can't undo a change that it only adopted, so
// the rollback then awaits a revert: until the object differs from what was adopted, and is no longer as the plan expects.
func (h History) DueBack(live metav1.Object, stillExpected bool) (operation *Operation, awaitsRevert bool) {
	undo, left := h.NextUndo()
	if !left {
		return nil, false
	}
	adopted := h.Entries[undo.Undoes[0]].Receipt
	if undo.Undone != Adopt || adopted == nil {
		return &undo, false
	}
	if stillExpected || adopted.Superseded(h.Target, live) == nil {
		return nil, true
	}
	return &undo, false
}

// AwaitedRevert words the wait of DueBack.
func AwaitedRevert(target Target) string {
	return "the change to " + target.String() + " to be reverted, since Stagger did not make it"
}

// RevertHint tells people where to make that revert. It is a comment, since it stands among lines for a shell.
func RevertHint(target Target, live metav1.Object) string {
	if tool := kube.GitOps(live); tool != "" {
		return "# revert " + target.String() + " in Git, and let " + tool + " sync it; the rollback then goes on"
	}
	return "# revert " + target.String() + " with the tool that changed it; the rollback then goes on"
}

// Rewrites reports whether an operation writes to its object, and does not only record what somebody else has written.
func (o Operation) Rewrites() bool { return o.Purpose != Adopt && o.Undone != Adopt }

// PodVersion is what a workload's pod runs.
type PodVersion struct {
	// Current says that the pod has its workload's present template.
	Current bool
	// Revision is empty for a pod that is missing.
	Revision string
}

// MustReplace reports whether a pod has to be replaced to reach a goal. templateToCome says that the workload's present
// template is not the goal's yet, and kept is what Outdated returns in a rollback.
func MustReplace(pod PodVersion, goal rollout.Goal, templateToCome bool, kept []string) bool {
	switch {
	case pod.Revision != "" && slices.Contains(kept, pod.Revision):
		// The pod was behind its template before the rollout, and a rollback leaves it so.
		return false
	case templateToCome && goal.Undo:
		// A pod that never got the change is as it should be.
		return pod.Current
	case templateToCome:
		return true
	}
	return !pod.Current
}
