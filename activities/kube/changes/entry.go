package changes

import (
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

// Operation is one write to an object, or the adoption of somebody else's. A survey takes it from a History and puts it in a
// move, whose start passes it to Do.
type Operation struct {
	Target Target `json:"target"`
	// Index is the entry's position in the history. Only one entry can have it, which shuts out late attempts.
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
	Edit string `json:"edit,omitempty"`
	// Forward is the patch that the operation writes, and Back the one that undoes it.
	Forward *Patch `json:"forward,omitempty"`
	Back    *Patch `json:"back,omitempty"`
	// Creates and Deletes stand in for the patches if the object comes or goes.
	Creates bool `json:"creates,omitempty"`
	Deletes bool `json:"deletes,omitempty"`
	// Replaces is the object of the same name that a creation deletes first. No undo brings it back.
	Replaces types.UID `json:"replaces,omitempty"`
	// Rolls says that the entry changes the object's Fingerprint.
	Rolls bool `json:"rolls,omitempty"`
	// Outdated is that of the Edit.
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
// workload is no such change. It sees only a spec or a pod template, so the content of a ConfigMap is the caller's to compare.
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

// editedBy says who has changed which part of an object, as far as its managedFields tell.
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
