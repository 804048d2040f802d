package workflows

import (
	"bytes"
	"slices"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// This file turns the accounts in the clusters' records into the state of a rollout.

// unfinishedAccount returns the newest account of a rollout that another installation has left open, or nil. One that has the
// given ID was ours already in an earlier try.
func unfinishedAccount(found []recollection, installation, id string) *rollout.Account {
	return newestAccount(found, func(account *rollout.Account) bool {
		toBeContinued := account.Owner.Installation != installation || account.Owner.ID == id
		return account.Ended == "" && toBeContinued
	})
}

func newestAccount(found []recollection, wanted func(*rollout.Account) bool) (newest *rollout.Account) {
	for _, r := range found {
		if r.Account == nil || !wanted(r.Account) {
			continue
		}
		if newest == nil || r.Account.Began().After(newest.Began()) {
			newest = r.Account
		}
	}
	return newest
}

// isOf reports whether the cluster's record is that of a rollout.
func (r recollection) isOf(id string) bool { return r.Account != nil && r.Account.Owner.ID == id }

// inheritTiers makes the rollout answer for all that the records of its ID say was changed. A tier of its own plan stays pending,
// so that its holds come again. Any other becomes a former tier, as under --replace.
func inheritTiers(c *checkpoint, found []recollection) {
	for _, r := range where(found, func(r recollection) bool { return r.isOf(c.Owner.ID) }) {
		cluster := r.cluster
		cluster.Locked, c.Changed = true, true
		for _, recorded := range r.Account.Tiers {
			at := slices.IndexFunc(cluster.Tiers, func(tier *tierRun) bool { return c.spec(tier).Name == recorded.Tier.Name })
			if at >= 0 {
				cluster.Tiers[at].Begun = &begun{Waves: cluster.Tiers[at].FinishedWaves}
			}
			if at < 0 || !recorded.Began.Equal(c.Began) {
				cluster.Former = append(cluster.Former, changedTier(indexIn(&c.Former, recorded.Tier), true, r.Entries))
				continue
			}
			tier := cluster.Tiers[at]
			tier.Begun.Full, tier.Marked = recorded.Full, true
			// The disruption lock has come with the others, if the earlier run had it.
			tier.Cursor = rollout.Cursor{Touched: true, LockSought: true, Recorded: r.Entries}
		}
		for _, tier := range r.Account.OnlyWithheld() {
			cluster.Former = append(cluster.Former, withheldTier(indexIn(&c.Former, tier), true))
		}
	}
}

// withheldTier is a tier that has nothing to undo, and whose workloads may be withheld.
func withheldTier(index int, former bool) *tierRun {
	return &tierRun{Index: index, Former: former, Phase: rollout.Pending, Marked: true}
}

// changedTier is a tier of which nothing is known but that it has changed something.
func changedTier(index int, former bool, entries int) *tierRun {
	return &tierRun{Index: index, Former: former, Phase: rollout.Done, Marked: true, Cursor: rollout.Cursor{Touched: true, Recorded: entries}}
}

// indexIn returns the index of a tier in a list, to which it adds one that is new. Each is kept once, so that renewals don't
// grow the checkpoint.
func indexIn(tiers *[]plan.Tier, tier plan.Tier) int {
	packed := rollout.Pack(tier)
	if i := slices.IndexFunc(*tiers, func(other plan.Tier) bool { return bytes.Equal(rollout.Pack(other), packed) }); i >= 0 {
		return i
	}
	*tiers = append(slices.Clip(*tiers), tier)
	return len(*tiers) - 1
}

// begun is how far a run that was taken over had come with a tier.
type begun struct {
	// Waves are those that had nothing left to start.
	Waves []string `json:"waves,omitempty"`
	// Full says that it was past its canary steps.
	Full bool `json:"full,omitempty"`
}

// takeUp tells the cursor of a tier that has just been aimed what a run that was taken over had done. The next wave would
// otherwise pass for the first, and start without the holds that come before it.
func (t *tierRun) takeUp() {
	if t.Begun != nil {
		t.Cursor.Entered = t.Begun.Waves
		t.Cursor.Disturbed = true
		t.Begun = nil
	}
}

// isPast reports whether a run that was taken over had promoted the tier's canary, so that going back to a share would replace
// its pods twice more.
func (t *tierRun) isPast(goal rollout.Goal) bool {
	return goal.Partial() && t.Begun != nil && t.Begun.Full
}

// finishedWaves names the waves that have units, and none that needs a move.
func finishedWaves(survey rollout.Survey) []string {
	var names []string
	for _, wave := range survey.Waves {
		if wave.Units > 0 && wave.Outdated == 0 {
			names = append(names, wave.Name)
		}
	}
	return names
}

// outlineOf says where a cluster stands in the plan, for its record. It is nil for a rollout that keeps no account.
func outlineOf(ctx workflow.Context, state *rolloutState, at scope) *rollout.Outline {
	if !state.Owner.Runner.Known() {
		return nil
	}
	step := max(at.cluster.Step, 0)
	outline := &rollout.Outline{Digest: state.Digest, Step: step, MaxParallelClusters: state.Route[step].MaxParallelClusters}
	outline.Key = memo[string](ctx, rollout.MemoIdempotencyKey)
	// The record keeps the names, and a large fleet's would fill the history.
	if state.Back == nil && at.tier.Cursor.Replaced == 0 {
		for _, cluster := range state.Clusters {
			outline.Clusters = append(outline.Clusters, cluster.name())
		}
		outline.Withheld = where(state.specs(at.cluster), func(tier plan.Tier) bool { return tier.Traits().Withholds })
	}
	return outline
}
