package workflows

import (
	"cmp"
	"fmt"

	"stagger.dev/stagger/rollout"
)

const (
	// maxDetailedClusters is the size up to which the status keeps the waves of tiers that are not active.
	maxDetailedClusters = 10
	maxShownHolds       = 50
)

func (r *root) status() rollout.Status { return r.statusOf(r.Clusters) }

// statusOf lists only some of the clusters.
func (r *root) statusOf(clusters []*clusterRun) rollout.Status {
	status := rollout.Status{
		Name: r.Owner.Name, ID: r.Owner.ID, PlanDigest: r.Digest,
		StartedAt: r.StartedAt, EndedAt: r.endedAt, Changed: r.Changed,
		Problems: r.Problems, Warnings: r.Warnings, Failures: r.Failures,
		Steps: r.stepStatuses(), Controls: r.Controls, Events: r.Events, Skipped: r.Skipped, Left: r.Left,
	}
	status.State, status.Reason = r.standing()
	status.Next = r.nextCommands(status.State)
	if !status.State.Closed() {
		status.Holds = first(r.holdStatuses(), maxShownHolds)
	}
	r.eachTier(func(c *clusterRun, t *tierRun) {
		status.Finishing = status.Finishing || ((r.Paused || r.Halted) && !c.Skipped && t.Cursor.Flying())
	})
	detailed, notes := 0, noteQuota{shown: map[string]bool{}}
	for _, c := range clusters {
		cluster := r.clusterStatus(c, status.State)
		for i := range cluster.Tiers {
			tier := &cluster.Tiers[i]
			tier.Notes = notes.take(tier.Notes)
			if tier.Phase == rollout.Active {
				if detailed++; detailed > maxDetailedClusters {
					tier.MoreInFlight += len(tier.InFlight)
					tier.Waves, tier.InFlight = nil, nil
				}
			}
		}
		status.Clusters = append(status.Clusters, cluster)
	}
	if status.State == rollout.Aborted || status.State == rollout.RolledBack {
		r.eachTier(func(c *clusterRun, t *tierRun) {
			if t.Cursor.Touched && t.Phase != rollout.Undone {
				status.StillChanged = appendFindings(status.StillChanged, r.where(place{c, t}), t.Carrying)
			}
		})
	}
	return status
}

// noteQuota bounds the notes of a whole status. Clusters mostly say the same, so repeats are the first to go.
type noteQuota struct {
	count int
	shown map[string]bool
}

func (q *noteQuota) take(notes []string) (kept []string) {
	for _, note := range notes {
		if q.count < maxFindings || q.count < 2*maxFindings && !q.shown[note] {
			kept, q.shown[note] = append(kept, note), true
			q.count++
		}
	}
	if left := len(notes) - len(kept); left > 0 {
		kept = append(kept, fmt.Sprintf("%d more not shown", left))
	}
	return kept
}

func (r *root) clusterStatus(c *clusterRun, state rollout.State) rollout.ClusterStatus {
	status := rollout.ClusterStatus{Name: c.Cluster.Name, Skipped: c.Skipped, Tiers: []rollout.TierStatus{}}
	if c.Step != beforeAll {
		status.Step = r.Route[c.Step].Name
	}
	for _, t := range c.all() {
		view := t.View
		view.Name, view.Phase = r.spec(t).Name, t.Phase
		if t.Former {
			if !t.Goal.Undo {
				continue
			}
			view.Name += " (superseded)"
		}
		if state.Closed() || t.Phase != rollout.Active {
			view.InFlight, view.MoreInFlight, view.WaitsFor, view.Wave = nil, 0, "", ""
		}
		view.WaitsFor = cmp.Or(r.awaitedAt(place{c, t}), view.WaitsFor)
		status.Tiers = append(status.Tiers, view)
	}
	return status
}

func (r *root) stepStatuses() []rollout.StepStatus {
	var steps []rollout.StepStatus
	for i, stop := range r.Route {
		phase := rollout.Pending
		switch {
		case r.outcome == rollout.RolledBack && i <= r.Step:
			phase = rollout.Undone
		case i < r.Step || r.outcome == rollout.Completed:
			phase = rollout.Done
		case i == r.Step:
			phase = rollout.Active
		}
		if stop.Name != "" {
			steps = append(steps, rollout.StepStatus{Name: stop.Name, Phase: phase})
		}
	}
	return steps
}

func (r *root) holdStatuses() []rollout.HoldStatus {
	var holds []rollout.HoldStatus
	for _, run := range r.openHolds() {
		if len(run.Checks) == 0 {
			holds = append(holds, *run.Shown)
		}
		for _, check := range run.Checks {
			if !check.Passed {
				hold := *run.Shown
				hold.Cluster, hold.WaitsFor = check.Cluster, rollout.Clip(cmp.Or(check.State.WaitsFor, hold.WaitsFor), maxLine)
				holds = append(holds, hold)
			}
		}
	}
	return holds
}
