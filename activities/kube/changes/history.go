package changes

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// Purpose is what an entry is for.
type Purpose string

// The purposes.
const (
	// Change is the plan's edit.
	Change Purpose = "Change"
	// Prepare is an edit that governs how pods are replaced, such as of a strategy. It is undone last, once they are.
	Prepare Purpose = "Prepare"
	// Adopt writes nothing. It notes a change that somebody else made and that Stagger is about to roll.
	Adopt Purpose = "Adopt"
	// Undo takes back earlier entries.
	Undo Purpose = "Undo"
)

// Operation is one entry to be made. A survey takes it from a History and puts it in a move, whose start passes it to Do.
type Operation struct {
	Target Target `json:"target"`
	// Index is the entry's position in the history. Only one entry can have it, which fences off late attempts.
	Index   int     `json:"index"`
	Purpose Purpose `json:"purpose"`
	// Undoes holds the positions of the entries that an undo takes back, newest first, and Undone their purpose.
	Undoes []int   `json:"undoes,omitempty"`
	Undone Purpose `json:"undone,omitempty"`
}

// Entry is an operation with what it takes to repeat it and to undo it.
type Entry struct {
	Operation
	// Tier and Began say whose entry it is. Began tells a plan from the one that replaces it.
	Tier  string    `json:"tier"`
	Began time.Time `json:"began"`
	// Edit is a digest of the edit.
	Edit    string `json:"edit,omitempty"`
	Forward *Patch `json:"forward,omitempty"`
	Back    *Patch `json:"back,omitempty"`
	Creates bool   `json:"creates,omitempty"`
	Deletes bool   `json:"deletes,omitempty"`
	// Rolls says that the entry changes the object's Fingerprint.
	Rolls    bool     `json:"rolls,omitempty"`
	Outdated []string `json:"outdated,omitempty"`
	// Receipt is nil until the write is known to have happened.
	Receipt *Receipt `json:"-"`
}

// Receipt is the object as an operation left it.
type Receipt struct {
	UID         types.UID `json:"uid,omitempty"`
	Generation  int64     `json:"generation,omitempty"`
	Fingerprint string    `json:"fingerprint,omitempty"`
	At          time.Time `json:"at"`
}

// Lags reports whether an object was read from a cache that doesn't show the operation yet.
func (r *Receipt) Lags(object metav1.Object) bool {
	return object.GetUID() == r.UID && object.GetGeneration() < r.Generation
}

// Superseded returns a failure if somebody has changed what the object is meant to run since the operation. Scaling a
// workload is no such change.
func (r *Receipt) Superseded(target Target, object metav1.Object) *rollout.Failure {
	const next = "put it back and resume, or run a plan for what it has now with --replace"
	failure := &rollout.Failure{Object: target.String(), Superseded: true}
	switch {
	case object.GetUID() != r.UID:
		failure.Cause = "is superseded: it was deleted and created again; run the plan again with --replace"
	case object.GetGeneration() <= r.Generation || Fingerprint(object) == r.Fingerprint:
		return nil
	default:
		failure.Cause = "is superseded: " + editedBy(target, object) + "; " + next
	}
	return failure
}

func editedBy(target Target, object metav1.Object) string {
	var path []string
	part := "fields"
	if target.Group == "apps" {
		path, part = []string{"spec", "template"}, "pod template"
	} else if kube.LastEditor(object, "spec") != "" {
		path, part = []string{"spec"}, "spec"
	}
	if editor := kube.LastEditor(object, path...); editor != "" {
		return "the field manager " + editor + " changed its " + part
	}
	return "somebody else changed its " + part
}

// History is what a rollout has done to one object, as one tier of its present plan sees it.
type History struct {
	Target  Target
	Entries []Entry

	tier  string
	began time.Time
}

// Next returns the operation that makes an entry, or that finishes one whose write has an unknown outcome.
func (h History) Next(purpose Purpose) Operation {
	operation := Operation{Target: h.Target, Index: len(h.Entries), Purpose: purpose}
	if h.Unfinished(purpose) {
		operation.Index--
	}
	return operation
}

// Unfinished reports whether the last entry is this tier's, has the purpose and lacks its receipt.
func (h History) Unfinished(purpose Purpose) bool {
	last := len(h.Entries) - 1
	return last >= 0 && h.Entries[last].Receipt == nil && h.Entries[last].Purpose == purpose && h.own(h.Entries[last])
}

// Made returns this tier's entry of a purpose, if it is finished and no undo has begun on it.
func (h History) Made(purpose Purpose) *Entry {
	for i, entry := range slices.Backward(h.Entries) {
		if entry.Purpose == purpose && h.own(entry) {
			if entry.Receipt == nil || slices.ContainsFunc(h.Entries[i:], func(e Entry) bool { return slices.Contains(e.Undoes, i) }) {
				return nil
			}
			return &h.Entries[i]
		}
	}
	return nil
}

// Pin returns the receipt that says what the object should be running for a goal, or nil if this tier has set nothing.
func (h History) Pin(goal rollout.Goal) *Receipt {
	for _, entry := range slices.Backward(h.Entries) {
		if entry.Purpose == Prepare || entry.Undone == Prepare {
			continue
		}
		if h.own(entry) && goal.Undo == (entry.Purpose == Undo) {
			return entry.Receipt
		}
		break
	}
	return nil
}

// Inherited returns the receipt of the change that a superseded plan made in a tier of this name, if nothing was done to the
// object since.
func (h History) Inherited() *Receipt {
	if len(h.Entries) == 0 {
		return nil
	}
	h.began = h.Entries[len(h.Entries)-1].Began
	return h.Pin(rollout.Goal{})
}

// NotUndone returns the entries that a rollback of this tier has yet to undo, newest first. They include those of plans
// that the present one replaced.
func (h History) NotUndone() []Entry {
	var notUndone []Entry
	var undone []int
	for i, entry := range slices.Backward(h.Entries) {
		switch {
		case entry.Purpose == Undo && entry.Receipt != nil:
			undone = append(undone, entry.Undoes...)
		case entry.Purpose != Undo && h.AnswersFor(entry) && !slices.Contains(undone, i):
			notUndone = append(notUndone, entry)
		}
	}
	return notUndone
}

// Spared reports whether the rollout created the object, and a rollback has left it because it may hold data.
func (h History) Spared() bool {
	if len(h.Entries) == 0 {
		return false
	}
	last := h.Entries[len(h.Entries)-1]
	return last.Receipt != nil && last.Receipt.UID != "" && !last.Deletes &&
		slices.ContainsFunc(last.Undoes, func(i int) bool { return h.Entries[i].Creates })
}

// Touched reports whether a rollback of this tier has, or had, anything to undo.
func (h History) Touched() bool { return slices.ContainsFunc(h.Entries, h.AnswersFor) }

// NextUndo returns the next operation of a rollback, if any is left. Operation.Undone says when to take it: for a Change at once,
// for an Adopt when the change has been reverted, and for a Prepare when the pods have been replaced.
func (h History) NextUndo() (Operation, bool) {
	if h.Unfinished(Undo) {
		// The entry may be shared, and the caller may narrow the operation.
		operation := h.Entries[len(h.Entries)-1].Operation
		operation.Undoes = slices.Clone(operation.Undoes)
		return operation, true
	}
	operation, notUndone := h.Next(Undo), h.NotUndone()
	if edits := slices.DeleteFunc(slices.Clone(notUndone), func(e Entry) bool { return e.Purpose == Prepare }); len(edits) > 0 {
		notUndone = edits
	}
	for _, entry := range notUndone {
		if entry.Purpose != notUndone[0].Purpose {
			break
		}
		operation.Undoes, operation.Undone = append(operation.Undoes, entry.Index), entry.Purpose
	}
	return operation, len(operation.Undoes) > 0
}

// Outdated returns the revisions of pods that were behind the template before the rollout first touched the object.
func (h History) Outdated() []string {
	for _, entry := range h.Entries {
		if entry.Purpose == Adopt {
			break
		}
		if entry.Purpose == Change && entry.Rolls {
			return entry.Outdated
		}
	}
	return nil
}

func (h History) own(entry Entry) bool { return entry.Tier == h.tier && entry.Began.Equal(h.began) }

// AnswersFor reports whether a rollback of this tier covers an entry. It leaves out only what another tier of the same
// plan did, which that tier undoes in its turn.
func (h History) AnswersFor(entry Entry) bool {
	return entry.Tier == h.tier || !entry.Began.Equal(h.began)
}
