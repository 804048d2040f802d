package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// UndoFromRecords returns the second argument of a Rollout that rolls a name back with only the clusters' records to go by.
func UndoFromRecords(request rollout.UndoRequest) rollout.Opaque {
	return rollout.Pack(checkpoint{Arrival: &arrival{Undo: &request}})
}

// undoFromRecords makes one try to find the latest rollout of the name in the clusters, and to turn it back.
func (t *takeover) undoFromRecords(ctx workflow.Context) {
	state, request := t.state, *t.state.Arrival.Undo
	locate := call{activity: rollout.ActivityLocate, summary: "List the clusters", attempts: attemptsFor(time.Minute), timeout: time.Minute}
	located, err := execute[rollout.Located](ctx, locate, request)
	if err != nil {
		located.Problems = []string{err.Error()}
	}
	var found []recollection
	if len(located.Problems) == 0 {
		state.introduce(ctx, located.Loaded)
		state.Searchable = located.Searchable
		found = t.followRecords(ctx, located)
	}
	if ctx.Err() != nil {
		return
	}
	if problem := cmp.Or(cmp.Or(located.Problems...), objectionToUndo(state.Owner.Name, found, request)); problem != "" {
		t.refuse(problem)
		return
	}
	account := newestAccount(found, anyAccount)
	state.Owner.ID = account.Owner.ID
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if !t.take(ctx, t.toTakeForUndo(account, found)) {
		return
	}
	state.planRun = planToUndo(state.Owner.Name, account, found)
	for _, name := range unsearched(account, found) {
		state.Left = appendFindings(state.Left, "cluster "+name, []string{"not looked at; `stagger rollback` with --cluster reaches it"})
	}
	paused := state.Paused
	state.turnBack(rollbackGoal{ToStep: beforeAll, Command: request.Control.Command}, attribution(request.Control))
	state.Paused, state.Changed, state.Arrival = paused, true, nil
	t.journal.audit(ctx, rollout.ControlRecord{Verb: rollout.Rollback, Control: request.Control, Verdict: "rolling back from the records"})
}

// toTakeForUndo picks the clusters that a rollback takes over: those that have something to undo or locks to get, and those to which a
// rival would go on if it woke.
func (t *takeover) toTakeForUndo(account *rollout.Account, found []recollection) []recollection {
	hasRival := len(rivalsOf(found)) > 0 || len(t.state.Arrival.Ousting) > 0
	return where(found, func(r recollection) bool {
		hasLocks := len(r.Rivals) > 0 || r.cluster.Locked
		stillToCome := !r.isOf(account.Owner.ID) && slices.Contains(account.Outline.Clusters, r.cluster.name())
		rivalMayCome := hasRival && stillToCome
		return r.needsUndo(account) || hasLocks || rivalMayCome
	})
}

// followRecords recalls the first clusters, and then those that the newest account names, until it names no more.
func (t *takeover) followRecords(ctx workflow.Context, located rollout.Located) (found []recollection) {
	state := t.state
	// An earlier try may have taken locks, which must be released at the end.
	earlier := planRun{Clusters: state.clustersWhere((*clusterRun).mayHaveLocks)}
	state.Clusters = nil
	for next := located.First; len(next) > 0 && ctx.Err() == nil; {
		from := len(state.Clusters)
		for _, cluster := range next {
			wasLocked := earlier.cluster(cluster.Name) != nil
			state.Clusters = append(state.Clusters, &clusterRun{Cluster: cluster, Step: beforeAll, Checked: true, Locked: wasLocked})
		}
		found = append(found, t.recall(ctx, state.Clusters[from:])...)
		missing := unsearched(newestAccount(found, anyAccount), found)
		next = where(located.Others, func(cluster rollout.Cluster) bool { return slices.Contains(missing, cluster.Name) })
	}
	// A rival that was waited for in one cluster may have gone on to another meanwhile.
	var again []*recollection
	for i, r := range found {
		if len(found) > 1 && len(r.Rivals) == 0 {
			again = append(again, &found[i])
		}
	}
	inParallel(ctx, again, len(again), func(ctx workflow.Context, r *recollection) bool {
		r.Recalled = t.recallPatiently(ctx, r.cluster)
		return true
	})
	for _, r := range found {
		r.cluster.Cluster.Identity = r.Identity
	}
	return found
}

func anyAccount(*rollout.Account) bool { return true }

// unsearched names the clusters of an account that have not been recalled, under that name or another.
func unsearched(account *rollout.Account, found []recollection) []string {
	if account == nil {
		return nil
	}
	return where(account.Outline.Clusters, func(name string) bool {
		return !slices.ContainsFunc(found, func(r recollection) bool {
			if r.isOf(account.Owner.ID) {
				return r.Account.Cluster == name
			}
			return r.cluster.name() == name
		})
	})
}

// needsUndo reports whether the cluster carries a change of an account's rollout.
func (r recollection) needsUndo(account *rollout.Account) bool {
	return r.isOf(account.Owner.ID) && r.Account.Ended != rollout.RolledBack
}

// objectionToUndo says why the records allow no rollback, or returns "".
func objectionToUndo(name string, found []recollection, request rollout.UndoRequest) string {
	const keepTo = "to roll back without it, name the others with --cluster"
	var searched []string
	for _, r := range found {
		if r.Unread != "" {
			return fmt.Sprintf("the record of %s in cluster %s can't be read: %s; %s", name, r.cluster.name(), r.Unread, keepTo)
		}
		searched = append(searched, r.cluster.name())
	}
	account := newestAccount(found, anyAccount)
	missing := unsearched(account, found)
	switch {
	case account == nil:
		return rollout.NoRecord(name, searched)
	case request.Control.ToStep != "":
		return "the records of " + name + " don't have its steps; roll back without --to-step"
	case len(missing) > 0 && len(request.Clusters) == 0 && request.Destination == nil:
		return fmt.Sprintf("%s also ran in cluster %s, which the settings lack; add it, or %s", name, missing[0], keepTo)
	case !slices.ContainsFunc(found, func(r recollection) bool { return r.needsUndo(account) }):
		return name + " has been rolled back already"
	}
	for _, r := range where(found, func(r recollection) bool { return r.isOf(account.Owner.ID) }) {
		if objection := r.objectionToUndo(name, request.Control); objection != "" {
			return objection
		}
	}
	return ""
}

// objectionToUndo says why one cluster's record must not be undone, or returns "".
func (r recollection) objectionToUndo(name string, control rollout.Control) string {
	isLaterRun := func(rival rollout.Rival) bool { return rival.Holds && rival.Owner.ID != r.Account.Owner.ID }
	if slices.ContainsFunc(r.Rivals, isLaterRun) {
		return "the last run of " + name + " stopped before it recorded a change, so the record is an earlier rollout's; " +
			"run the plan with the version that you want"
	}
	for _, recorded := range r.Account.Tiers {
		if err := objectionToCommand(recorded.Tier, control); err != nil {
			return err.Error()
		}
	}
	return ""
}

// planToUndo makes up a plan that has come to its end, from the records of an account's rollout.
func planToUndo(name string, account *rollout.Account, found []recollection) planRun {
	run := planRun{Plan: plan.Plan{Name: name}, Digest: account.Outline.Digest, Began: account.Began()}
	var steps []int
	for _, r := range where(found, func(r recollection) bool { return r.needsUndo(account) }) {
		steps = append(steps, r.Account.Outline.Step)
	}
	slices.Sort(steps)
	steps = slices.Compact(steps)
	run.Route = make(rollout.Route, len(steps))
	for _, r := range found {
		cluster := r.cluster
		// Two names for one cluster must not undo it twice at once.
		twin := slices.ContainsFunc(run.Clusters, func(other *clusterRun) bool { return other.Cluster.Identity == r.Identity })
		undoes := r.needsUndo(account) && !twin
		if undoes || cluster.Locked {
			run.Clusters = append(run.Clusters, cluster)
		}
		if !undoes {
			continue
		}
		cluster.Step, cluster.Locked = slices.Index(steps, r.Account.Outline.Step), true
		run.Route[cluster.Step].MaxParallelClusters = r.Account.Outline.MaxParallelClusters
		run.Route[cluster.Step].Adds = append(run.Route[cluster.Step].Adds, cluster.name())
		for _, recorded := range r.Account.Tiers {
			if recorded.Began.Equal(run.Began) {
				cluster.Tiers = append(cluster.Tiers, changedTier(indexIn(&run.Plan.Tiers, recorded.Tier), false, r.Entries))
			} else {
				cluster.Former = append(cluster.Former, changedTier(indexIn(&run.Former, recorded.Tier), true, r.Entries))
			}
		}
		for _, tier := range r.Account.OnlyWithheld() {
			cluster.Tiers = append(cluster.Tiers, withheldTier(indexIn(&run.Plan.Tiers, tier), false))
		}
	}
	run.Size = len(rollout.Pack(run.Plan))
	return run
}
