package changes

import (
	"context"

	"stagger.dev/stagger/rollout"
)

// Preflight dry-runs an edit for a tier's preview. It reports whether the edit changes anything that counts, and then
// adds the difference to the preview. It fails for an edit that a GitOps tool would undo, unless the edit overrides that.
//
// With imagesOnly, only a new template counts: what admission adds to the metadata of every write is no reason to write.
func (l Ledger) Preflight(ctx context.Context, target Target, edit Edit, imagesOnly bool, preview *rollout.Preview) (Trial, bool, error) {
	trial, err := l.Try(ctx, target, edit)
	if err != nil || !trial.Effect().Counts(imagesOnly) {
		return trial, false, err
	}
	preview.Changes = append(preview.Changes, trial.Change())
	preview.RecordBytes += l.Weigh(trial, edit)
	trial.Advise(edit, preview)
	return trial, true, trial.RefuseForGitOps(edit)
}

// Counts reports whether the effect is a reason to write. See Ledger.Preflight for imagesOnly.
func (e Effect) Counts(imagesOnly bool) bool {
	if imagesOnly {
		return e.Rolls
	}
	return e.Differs
}

// RefuseForGitOps returns a failure if a GitOps tool would undo the edit that was tried, and the edit doesn't override that.
func (t Trial) RefuseForGitOps(edit Edit) error {
	if refusal := t.gitOpsRefusal(); refusal != nil && !edit.OverrideGitOps {
		return refusal
	}
	return nil
}
