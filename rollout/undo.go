package rollout

import "stagger.dev/stagger/config/plan"

// UndoPreview is what a rollback would do if it began now. Its text may come from a plan or a cluster.
type UndoPreview struct {
	Name string `json:"name"`
	// Undone lists the tiers that would be undone, in their order. Clusters of one step that have a tier alike share its entry.
	Undone []TierUndo `json:"undone,omitempty"`
	// Left lists the tiers that carry the change and would keep it.
	Left []TierUndo `json:"left,omitempty"`
	// Notes are about the rollback as a whole.
	Notes []string `json:"notes,omitempty"`
}

// TierUndo is one tier in one cluster, or in several that have it alike.
type TierUndo struct {
	Clusters []string `json:"clusters"`
	Tier     string   `json:"tier"`
	// Changes is what the targets would go from and to. For a tier that is left, it is what they keep.
	Changes []TargetChange `json:"changes,omitempty"`
	// Remarks say what the tier would wait for or could be stopped by. For a tier that is left, they say why.
	Remarks []string `json:"remarks,omitempty"`
}

// Where words the tier and its clusters: "db in eu-1, eu-2".
func (u TierUndo) Where() string {
	const maxNamed = 3
	return u.Tier + " in " + Enumerate(u.Clusters, maxNamed)
}

// WayBack is what a preflight has found out about undoing a tier.
type WayBack struct {
	// Known is false where no preflight has told: for a rollout of release 4a7444d, or one that only the records know.
	Known bool `json:"known,omitempty"`
	// None says why the tier can't be undone once one of its units has been replaced.
	None string `json:"none,omitempty"`
	// Doubts say what would make it irreversible. Only the tier's turn in a rollback tells whether that has happened.
	Doubts []string `json:"doubts,omitempty"`
}

// StoredPlan answers the plan query.
type StoredPlan struct {
	// Plan has what the worker has filled in. Digest is that of the plan as it was given.
	Plan   plan.Plan `json:"plan"`
	Digest string    `json:"digest"`
	// Cluster is where a plan without steps has run.
	Cluster string `json:"cluster,omitempty"`
}
