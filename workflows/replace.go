package workflows

import (
	"bytes"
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

// successor is a plan that is to supersede the current one.
type successor struct {
	program
	// renews says that it is the same plan, from an Autoroll.
	renews bool
}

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
	next := r.prepare(ctx, replacement.Plan, false)
	if len(next.Problems) > 0 {
		return rollout.Verdict{}, errors.New(strings.Join(next.Problems, "\n"))
	}
	until(ctx, func() bool { return r.replacement == nil || r.ending() })
	if r.stops != stops {
		return rollout.Verdict{}, errors.New("the rollout was paused or turned back while the new plan was checked; look at its status, then try again")
	}
	// A pause gives way to the new plan. One that comes from now on stands.
	r.Paused = false
	verdict, err := r.handOver(ctx, next, rollout.Control{By: replacement.By, Reason: replacement.Reason})
	if err != nil {
		return verdict, err
	}
	return verdict, workflow.UpsertMemo(ctx, map[string]any{rollout.MemoIdempotencyKey: replacement.IdempotencyKey})
}

func (r *root) ending() bool { return r.Aborting || r.outcome != "" }

// prepare reads a plan and gives it a preflight, in the clusters as this rollout has pinned them.
func (r *root) prepare(ctx workflow.Context, text string, renews bool) *successor {
	next := &successor{r.load(ctx, []byte(text)), renews}
	for _, c := range next.Clusters {
		if old := r.cluster(c.Cluster.Name); old != nil {
			c.Cluster.Identity = old.Cluster.Identity
			// Only a person takes back a person's skip.
			c.Skipped = renews && old.Skipped
			c.Checked = c.Skipped
		}
	}
	r.preflight(ctx, &next.program, 0)
	if len(next.Problems) == 0 && len(rollout.Pack(next.program))+len(rollout.Pack(r.checkpoint)) > maxCheckpoint {
		next.Problems = []string{"the two plans are too large to keep together; abort or roll back the open rollout, then run the new plan"}
	}
	return next
}

// handOver waits until a pass has superseded the current plan.
func (r *root) handOver(ctx workflow.Context, next *successor, by rollout.Control) (rollout.Verdict, error) {
	r.replacement = next
	r.interrupt()
	until(ctx, func() bool { return r.replacement != next || r.ending() })
	if r.replacement == next {
		return rollout.Verdict{}, errors.New("the rollout ended first; run the plan again")
	}
	record := rollout.ControlRecord{Verb: rollout.UpdateReplace, Control: by, Verdict: "the plan is superseded"}
	r.audit(ctx, record)
	return rollout.Verdict{Message: record.Verdict}, nil
}

// supersede cleans up after the current plan and takes up the replacement. The locks and the rollback record stay, and
// so do the tiers that were touched, so that a rollback returns to the state before the first plan.
func (r *root) supersede(ctx workflow.Context) {
	next := r.replacement
	r.Bars = r.bars()
	r.Halted, r.Back, r.Failures = false, nil, nil
	if next.renews {
		r.carryOver(next)
	}
	inParallel(ctx, r.Clusters, r.fanOut(), func(ctx workflow.Context, c *clusterRun) bool {
		r.tidy(ctx, c)
		for _, t := range c.all() {
			r.release(ctx, place{c, t})
		}
		return true
	})

	next.Size, next.Former = max(next.Size, r.Size), r.Former
	indexes := make([]int, len(r.Plan.Tiers))
	for i, tier := range r.Plan.Tiers {
		indexes[i] = next.remember(tier)
	}
	for _, old := range r.clustersWhere(func(c *clusterRun) bool { return c.Locked }) {
		c := next.cluster(old.Cluster.Name)
		if c == nil {
			c = &clusterRun{Cluster: old.Cluster, Step: beforeAll, Checked: true, Skipped: old.Skipped}
			next.Clusters = append(next.Clusters, c)
		}
		c.Locked, c.Former = true, old.Former
		for _, t := range old.Tiers {
			if t.Cursor.Touched && t.Phase != rollout.Undone {
				c.inherit(indexes[t.Index], t)
			}
		}
	}
	r.program, r.replacement = next.program, nil
}

// remember returns a tier's index among the former ones. Each is kept once, so that renewals don't grow the checkpoint.
func (p *program) remember(tier plan.Tier) int {
	packed := rollout.Pack(tier)
	if i := slices.IndexFunc(p.Former, func(other plan.Tier) bool { return bytes.Equal(rollout.Pack(other), packed) }); i >= 0 {
		return i
	}
	p.Former = append(slices.Clip(p.Former), tier)
	return len(p.Former) - 1
}

// inherit keeps a superseded tier for a rollback.
func (c *clusterRun) inherit(index int, t *tierRun) {
	former := &tierRun{
		Index: index, Former: true, Phase: rollout.Done, Marked: t.Marked, Carrying: t.Carrying, Unmade: t.Unmade,
		Cursor: rollout.Cursor{Touched: true, Memo: t.Cursor.Memo, Recorded: t.Cursor.Recorded},
	}
	if i := slices.IndexFunc(c.Former, func(other *tierRun) bool { return other.Index == index }); i >= 0 {
		former.Marked = former.Marked || c.Former[i].Marked
		c.Former[i] = former
	} else {
		c.Former = append(c.Former, former)
	}
}
