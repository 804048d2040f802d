package workflows

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// maxCheckpoint leaves room under Temporal's limit of 2 MiB for one payload.
const maxCheckpoint = 1700 << 10

// validateReplacement keeps what could never be a plan out of the history, and a long key out of the memo.
func validateReplacement(replacement rollout.Replacement) error {
	const maxBeside = 4 << 10
	switch {
	case replacement.Plan == "":
		return errors.New(`the payload must be an object with the plan's text under "plan"`)
	case len(replacement.Plan) > plan.MaxSize:
		return errors.New(planTooLarge)
	case len(replacement.By)+len(replacement.Reason)+len(replacement.IdempotencyKey) > maxBeside:
		return fmt.Errorf("by, reason and idempotencyKey may have %d bytes together", maxBeside)
	}
	return nil
}

// replace checks a new plan while the old one goes on, and supersedes it only if the new one passes.
func (r *root) replace(ctx workflow.Context, replacement rollout.Replacement) (rollout.Verdict, error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	until(ctx, func() bool { return r.loaded })
	stops := r.stops
	next := r.load(ctx, []byte(replacement.Plan))
	for _, c := range next.Clusters {
		if old := r.cluster(c.Cluster.Name); old != nil {
			c.Cluster.Identity = old.Cluster.Identity
		}
	}
	r.preflight(ctx, &next, 0)
	if len(next.Problems) > 0 {
		return rollout.Verdict{}, errors.New(strings.Join(next.Problems, "\n"))
	}
	if len(rollout.Pack(next))+len(rollout.Pack(r.checkpoint)) > maxCheckpoint {
		return rollout.Verdict{}, errors.New("the two plans are too large to keep together; abort or roll back the open rollout, then run the new plan")
	}

	ending := func() bool { return r.Aborting || r.outcome != "" }
	until(ctx, func() bool { return r.replacement == nil || ending() })
	if r.stops != stops {
		return rollout.Verdict{}, errors.New("the rollout was paused or turned back while the new plan was checked; look at its status, then try again")
	}
	// These give way to the new plan. A pause that comes from now on stands.
	r.Paused, r.replacement = false, &next
	r.interrupt()
	until(ctx, func() bool { return r.replacement != &next || ending() })
	if r.replacement == &next {
		return rollout.Verdict{}, errors.New("the rollout ended first; run the plan again")
	}
	record := rollout.ControlRecord{Verb: rollout.UpdateReplace, Verdict: "the plan is superseded"}
	record.By, record.Reason = replacement.By, replacement.Reason
	r.audit(ctx, record)
	return rollout.Verdict{Message: record.Verdict}, workflow.UpsertMemo(ctx, map[string]any{rollout.MemoIdempotencyKey: replacement.IdempotencyKey})
}

// supersede cleans up after the current plan and takes up the replacement. The locks and the rollback record stay, and
// so do the tiers that were touched, so that a rollback returns to the state before the first plan.
func (r *root) supersede(ctx workflow.Context) {
	r.Halted, r.Back, r.Failures = false, nil, nil
	inParallel(ctx, r.Clusters, r.fanOut(), func(ctx workflow.Context, c *clusterRun) bool {
		r.tidy(ctx, c)
		for _, t := range c.all() {
			r.release(ctx, place{c, t})
		}
		return true
	})

	next := r.replacement
	next.Size = max(next.Size, r.Size)
	next.Former = slices.Concat(r.Former, r.Plan.Tiers)
	for _, old := range r.clustersWhere(func(c *clusterRun) bool { return c.Locked }) {
		c := next.cluster(old.Cluster.Name)
		if c == nil {
			c = &clusterRun{Cluster: old.Cluster, Step: beforeAll, Checked: true, Skipped: old.Skipped}
			next.Clusters = append(next.Clusters, c)
		}
		c.Locked, c.Former = true, old.Former
		for _, t := range old.Tiers {
			if t.Cursor.Touched && t.Phase != rollout.Undone {
				c.Former = append(c.Former, &tierRun{
					Index: len(r.Former) + t.Index, Former: true, Phase: rollout.Done, Marked: t.Marked, Carrying: t.Carrying,
					Cursor: rollout.Cursor{Touched: true, Memo: t.Cursor.Memo},
				})
			}
		}
	}
	r.program, r.replacement = *next, nil
}
