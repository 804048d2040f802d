package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A rollout goes on only while what it has changed is healthy. A cluster is confirmed before each leg and at the end of
// each hold in it, and all are at the end of a step and of its holds. In between, a cluster at rest is watched. One in
// which moves are in flight is left to its leg, since those moves take the earlier tiers' pods down on purpose.

// hindsight is what a rollout knows of the health of what it has changed in one cluster.
type hindsight struct {
	// Doubted says that the cluster has yet to be seen healthy. Once it is at rest, the whole rollout waits for that.
	Doubted bool `json:"doubted,omitempty"`
	// Ailing says what was last found down, worded to follow "waits for", and AilingTier names its tier. Both are empty once
	// all has been seen healthy.
	Ailing     string `json:"ailing,omitempty"`
	AilingTier string `json:"ailingTier,omitempty"`

	// confirming says that the cluster's own roll is looking back, so that it needs no watch.
	confirming bool
	// rested says that a hold has ended since the last confirmation.
	rested bool
	// unserved is how long a confirmation has waited for the cluster's worker.
	unserved time.Duration
}

func (t *tierRun) hasChanged() bool {
	return (t.Cursor.Touched || t.Inherits) && !t.Goal.Undo && t.Phase != rollout.Pending
}

func (t *tierRun) atWork() bool {
	return t.leg != nil || slices.ContainsFunc(t.Cursor.Flights, func(f rollout.Flight) bool { return f.Wave != "" || f.Failed })
}

func (c *clusterRun) hasChanged() bool {
	return !c.Skipped && slices.ContainsFunc(c.Tiers, (*tierRun).hasChanged)
}

// canLookBack reports whether the cluster has been changed and is at rest.
func (c *clusterRun) canLookBack() bool {
	return c.hasChanged() && !slices.ContainsFunc(c.Tiers, (*tierRun).atWork)
}

// looksBack is false in a rollback, which judges no release.
func (r *root) looksBack() bool { return r.evidence && r.Back == nil }

// doubtAll voids what has been seen so far.
func (p *program) doubtAll() {
	for _, c := range p.Clusters {
		c.Doubted = c.hasChanged()
	}
}

// awaitDoubted waits until the watches have seen every doubted cluster healthy.
func (r *root) awaitDoubted(ctx workflow.Context) bool {
	r.adoptEvidence(ctx)
	return !r.looksBack() || until(ctx, func() bool { return r.othersAreHealthy(nil) }) && ctx.Err() == nil
}

// othersAreHealthy reports whether no cluster but the given one is doubted, and only a few are ailing.
func (r *root) othersAreHealthy(own *clusterRun) bool {
	watched, ailing := 0, 0
	for _, c := range r.Clusters {
		if c == own || !c.canLookBack() {
			continue
		}
		if c.Doubted {
			return false
		}
		if watched++; c.Ailing != "" {
			ailing++
		}
	}
	return rollout.Few(ailing, watched)
}

// confirm waits until the rollout may go on in a cluster. It reports false if interrupted, as it is by a failure.
func (r *root) confirm(ctx workflow.Context, c *clusterRun) bool {
	r.adoptEvidence(ctx)
	if !r.looksBack() || slices.ContainsFunc(c.Tiers, (*tierRun).atWork) {
		return true
	}
	for seen := false; !seen || !r.othersAreHealthy(c); seen = true {
		if !until(ctx, func() bool { return r.othersAreHealthy(c) }) || !r.confirmOwn(ctx, c) {
			return false
		}
	}
	return ctx.Err() == nil
}

func (r *root) confirmOwn(ctx workflow.Context, c *clusterRun) bool {
	c.confirming = true
	defer func() { c.confirming = false }()
	for again := c.canLookBack(); again; again = c.Ailing != "" {
		if !r.lookBack(ctx, c, true) {
			return false
		}
	}
	return true
}

// watchChanged watches the clusters until ctx is cancelled.
func (r *root) watchChanged(ctx workflow.Context) {
	for _, c := range r.Clusters {
		workflow.Go(ctx, func(ctx workflow.Context) { r.watchCluster(ctx, c) })
	}
}

func isAiling(c *clusterRun) bool { return c.Ailing != "" }

func (r *root) watchCluster(ctx workflow.Context, c *clusterRun) {
	watchable := func() bool { return r.looksBack() && !c.confirming && c.canLookBack() }
	unconfirmed := func() bool { return c.Doubted || c.Ailing != "" }
	// A watch that would be cancelled in the same instant only fills the history.
	timePasses := func() bool { return len(r.legs) > 0 || r.holding > 0 || slices.ContainsFunc(r.Clusters, isAiling) }
	for until(ctx, func() bool { return (unconfirmed() || timePasses()) && watchable() }) && ctx.Err() == nil {
		confirming := unconfirmed()
		look, stop := workflow.WithCancel(ctx)
		workflow.Go(look, func(ctx workflow.Context) {
			until(ctx, func() bool { return !watchable() || c.Doubted && !confirming })
			stop()
		})
		r.lookBack(look, c, confirming)
		stop()
	}
}

// lookBack runs the activity once and takes in its answer. It reports false if interrupted, as it is by a failure.
func (r *root) lookBack(ctx workflow.Context, c *clusterRun, confirming bool) bool {
	tiers := slices.DeleteFunc(slices.Clone(c.Tiers), func(t *tierRun) bool { return !t.hasChanged() })
	request := rollout.LookBackRequest{Confirming: confirming, Afresh: confirming && (c.Doubted || c.rested), Known: c.Ailing}
	for _, t := range tiers {
		request.Tiers = append(request.Tiers, forCheckup(r.request(place{c, t}), t.Cursor))
	}
	if !r.outflow.admit(ctx, len(rollout.Pack(request))) {
		return false
	}
	found, err := execute[rollout.LookedBack](ctx, lookBackCall(c.Cluster, confirming), request)
	if ctx.Err() != nil {
		return false
	}
	if found = c.settle(found, err, confirming, request.Tiers[0].Tier.Timeout()); found.Failure != nil {
		c.Ailing, c.AilingTier = "", ""
		r.fail(ctx, place{c, tiers[found.Tier]}, *found.Failure)
		return false
	}
	r.takeHealth(ctx, place{c, tiers[found.Tier]}, found.WaitsFor)
	if confirming && found.Healthy() {
		c.Doubted, c.rested = false, false
	}
	return true
}

// settle turns the error of a look back into its answer.
func (h *hindsight) settle(found rollout.LookedBack, err error, confirming bool, timeout time.Duration) rollout.LookedBack {
	if !errors.Is(err, errUnserved) || !confirming {
		h.unserved = 0
	}
	switch {
	case err == nil:
		return found
	case !errors.Is(err, errUnserved):
		return rollout.LookedBack{Failure: &rollout.Failure{Cause: err.Error()}}
	case !confirming:
		return rollout.LookedBack{}
	}
	waitsFor := "a worker: " + err.Error()
	if h.unserved += queueTimeout; h.unserved < timeout {
		return rollout.LookedBack{WaitsFor: waitsFor}
	}
	h.unserved = 0
	cause := fmt.Sprintf("timed out after %s, waiting for %s", plan.Duration(timeout), waitsFor)
	return rollout.LookedBack{Failure: &rollout.Failure{Cause: cause, TimedOut: true}}
}

func (r *root) takeHealth(ctx workflow.Context, at place, waitsFor string) {
	c, waitsFor := at.cluster, rollout.Clip(waitsFor, maxLine)
	switch waitsFor {
	case c.Ailing:
	case "":
		c.Ailing, c.AilingTier = "", ""
		r.note(ctx, place{cluster: c}, "What has been changed is healthy again")
	default:
		c.Ailing, c.AilingTier = waitsFor, r.spec(at.tier).Name
		r.note(ctx, at, "Looking back, and waiting for "+waitsFor)
	}
}

// awaitedAt says what the look back waits for in a tier, if it is at work there.
func (r *root) awaitedAt(at place) string {
	c, lookingBack := at.cluster, r.looksBack() && !r.Paused && !r.Halted && !r.ending()
	if c.Ailing == "" || !lookingBack || at.tier.Former || r.spec(at.tier).Name != c.AilingTier || !c.canLookBack() {
		return ""
	}
	return c.Ailing
}

// ailments lists what the rollout has changed and now finds down.
func (r *root) ailments() (ailments []string) {
	r.eachTier(func(c *clusterRun, t *tierRun) {
		if waitsFor := r.awaitedAt(place{c, t}); waitsFor != "" {
			ailments = append(ailments, fmt.Sprintf("%s in %s waits for %s", c.AilingTier, c.Cluster.Name, waitsFor))
		}
	})
	return ailments
}

func forCheckup(request rollout.Request, cursor rollout.Cursor) rollout.Request {
	request.Tier, request.Skip, request.Memo = request.Tier.Lean(), cursor.Skip, cursor.Memo
	return request
}

func lookBackCall(cluster rollout.Cluster, confirming bool) call {
	verb := "Watch"
	if confirming {
		verb = "Look back at"
	}
	return call{activity: rollout.ActivityLookBack, summary: verb + " what has been changed in " + cluster.Name, cluster: cluster}
}

// mayGoOn is asked before a leg starts moves. A new wave needs a look back, and so does the end of a wait of any length.
// That is the root's business, so the leg ends, unless there is only its own tier to look at and that is healthy.
func (l *leg) mayGoOn(ctx workflow.Context) bool {
	if !l.LooksBack || !l.Doubted || len(l.Cursor.Flights) > 0 {
		return true
	}
	if !l.Alone {
		return false
	}
	if l.Doubted = false; !l.Cursor.Touched {
		return true
	}
	request := rollout.LookBackRequest{Confirming: true, Tiers: []rollout.Request{forCheckup(l.Request, l.Cursor)}}
	found, err := execute[rollout.LookedBack](l.wait, lookBackCall(l.Request.Cluster, true), request)
	return err == nil && found.Healthy() && !l.yielding() && ctx.Err() == nil
}
