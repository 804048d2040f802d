package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/rollout"
)

// takeover begins a rollout from what its clusters know of its name. It reports a used idempotency key, waits for a rollout that
// another installation has open, and takes that over once it has stopped. inheritance.go has what the checkpoint then gains.
type takeover struct {
	state     *rolloutState
	journal   *journal
	preflight *preflight
	cleaner   *cleaner
	relays    *relays
}

// arrival is what a rollout keeps until it knows what its clusters say of its name.
type arrival struct {
	// OwnID is the rollout's ID unless it inherits one.
	OwnID string `json:"ownID"`
	// Replace is --replace.
	Replace bool `json:"replace,omitempty"`
	// Undo is set for a rollback that has only the records to go by.
	Undo *rollout.UndoRequest `json:"undo,omitempty"`
	// Round is the preflight that is under way. The next run goes on with it, since a large fleet's doesn't fit one history.
	Round *preflightRound `json:"round,omitempty"`
	// FailedTries counts, for each cluster that has passed its preflight, how often it could not be read or taken over.
	FailedTries map[string]int `json:"failedTries,omitempty"`
	// Ousting are the rivals that the last try set out to oust.
	Ousting []rollout.Owner `json:"ousting,omitempty"`
	// TakingAs is the ID under which it did so. A record of that ID is to be continued, though it may name our installation by now.
	TakingAs string `json:"takingAs,omitempty"`
}

// preflightRound is what the clusters are being checked as.
type preflightRound struct {
	// ID and Began are the rollout's. Anew says that the plan begins, and does not continue an earlier rollout's.
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	Anew  bool      `json:"anew,omitempty"`
}

// recollection is what one cluster has recalled.
type recollection struct {
	cluster *clusterRun
	rollout.Recalled
}

// run makes one try. It leaves the state's Arrival set if another is needed.
func (t *takeover) run(ctx workflow.Context) {
	state := t.state
	if state.Arrival.Undo != nil {
		t.undoFromRecords(ctx)
		return
	}
	found := t.recall(ctx, state.Clusters)
	if ctx.Err() != nil || t.reportKey(ctx, found) {
		return
	}
	earlier := unfinishedAccount(found, state.Owner.Installation, cmp.Or(state.Arrival.TakingAs, state.Owner.ID))
	if !t.check(ctx, earlier) {
		return
	}
	if i := slices.IndexFunc(found, func(r recollection) bool { return r.Unread != "" }); i >= 0 {
		t.failTry(ctx, found[i].cluster, found[i].Unread)
		return
	}
	// What is taken must reach the checkpoint, so no control interrupts the rest.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if !t.take(ctx, found) {
		return
	}
	state.Arrival = nil
	if earlier != nil {
		inheritTiers(&state.checkpoint, found)
		t.cleanUpSuperseded(ctx, earlier.Began())
	}
}

// recall asks clusters, and returns once none of them has a rival that is running or may not be taken over.
func (t *takeover) recall(ctx workflow.Context, clusters []*clusterRun) []recollection {
	ctx, stop := workflow.WithCancel(ctx)
	defer stop()
	found := make([]recollection, len(clusters))
	places := make([]*recollection, len(clusters))
	for i, cluster := range clusters {
		found[i].cluster, places[i] = cluster, &found[i]
	}
	inParallel(ctx, places, len(places), func(ctx workflow.Context, place *recollection) bool {
		place.Recalled = t.recallPatiently(ctx, place.cluster)
		if place.Keyed != nil {
			// Nothing will be started, so no other cluster's rival is waited for.
			stop()
		}
		return true
	})
	return found
}

// recallPatiently asks one cluster until it waits for nothing, and shows what it waits for.
func (t *takeover) recallPatiently(ctx workflow.Context, cluster *clusterRun) rollout.Recalled {
	defer t.showWait(ctx, cluster, "")
	for {
		request := rollout.RecallRequest{
			ClusterRequest: rollout.ClusterRequest{Owner: t.state.Owner, Cluster: cluster.Cluster},
			IdempotencyKey: memo[string](ctx, rollout.MemoIdempotencyKey), Replace: t.state.Arrival.Replace, Known: cluster.rivalWait,
		}
		recall := call{activity: rollout.ActivityRecall, summary: "Look for earlier rollouts in " + cluster.name(), cluster: cluster.Cluster}
		recall.idle = cluster.rivalWait != "" && mayIdle(t.state.Owner.Runner)
		recalled, err := executeAnywhere[rollout.Recalled](ctx, t.relays, recall, request)
		if err != nil {
			return rollout.Recalled{Unread: err.Error()}
		}
		if recalled.WaitsFor == "" {
			return recalled
		}
		t.showWait(ctx, cluster, recalled.WaitsFor)
	}
}

func (t *takeover) showWait(ctx workflow.Context, cluster *clusterRun, waitsFor string) {
	if cluster.rivalWait != waitsFor {
		cluster.rivalWait = waitsFor
		t.journal.markStale()
	}
	if waitsFor != "" {
		t.journal.note(ctx, scope{cluster: cluster}, "Waiting for "+waitsFor)
		// The rival may change what has been checked.
		t.state.Arrival.Round = nil
	}
}

// reportKey ends the rollout if a cluster knows its idempotency key, and reports whether one does.
func (t *takeover) reportKey(ctx workflow.Context, found []recollection) bool {
	keyed := keyedEnding(found)
	state := t.state
	switch {
	case keyed == nil:
		return false
	case keyed.PlanDigest != state.Digest:
		t.refuse(rollout.KeyOfAnotherPlan(state.Owner.Name, memo[string](ctx, rollout.MemoIdempotencyKey)))
	default:
		state.planRun = planRun{Digest: state.Digest}
		state.Arrival, state.repeats, state.outcome = nil, keyed, keyed.State
	}
	return true
}

// check gives the plan its preflight, as the continuation of an earlier rollout if there is one. It reports whether it passed.
func (t *takeover) check(ctx workflow.Context, earlier *rollout.Account) bool {
	state := t.state
	state.Owner.ID = state.Arrival.OwnID
	if earlier != nil {
		state.Owner.ID = earlier.Owner.ID
	}
	// The same plan goes on where it was, so that a restart which is half done restarts only the other half.
	// A command is run again, and may write something else this time.
	samePlan := earlier != nil && earlier.Outline.Digest == state.Digest && state.Plan.Command == ""
	arriving := state.Arrival
	unfinished := arriving.Round
	if unfinished != nil && !unfinished.isOf(&state.checkpoint) {
		unfinished = nil
	}
	switch {
	case unfinished != nil && unfinished.Anew:
	case samePlan && unfinished != nil && unfinished.Began.Equal(earlier.Began()):
	case samePlan:
		t.beginRound(preflightRound{ID: state.Owner.ID, Began: earlier.Began()})
	default:
		t.beginRound(preflightRound{ID: state.Owner.ID, Began: workflow.Now(ctx), Anew: true})
	}
	anew := arriving.Round.Anew
	t.preflight.checkClusters(ctx, &state.planRun, startPatience)
	// Once somebody has edited its targets, it is another plan, as it would be under --replace.
	if !anew && state.anyTier(func(at scope) bool { return at.tier.Superseded }) {
		t.beginRound(preflightRound{ID: state.Owner.ID, Began: workflow.Now(ctx), Anew: true})
		t.preflight.checkClusters(ctx, &state.planRun, startPatience)
	}
	if ctx.Err() == nil || !state.historyFull {
		arriving.Round = nil
	}
	if state.refused() && state.allChecked() {
		state.Arrival = nil
	}
	return ctx.Err() == nil && !state.refused()
}

// isOf reports whether the clusters that count as checked were checked in this round.
func (r *preflightRound) isOf(c *checkpoint) bool {
	return r.ID == c.Owner.ID && r.Began.Equal(c.Began)
}

// beginRound forgets what any earlier preflight has found.
func (t *takeover) beginRound(round preflightRound) {
	t.state.Arrival.Round = &round
	run := &t.state.planRun
	run.Began, run.Problems, run.Warnings = round.Began, nil, nameWarnings(run.Plan.Name, t.state.Owner.Name)
	for _, cluster := range run.Clusters {
		cluster.Checked = cluster.Skipped
	}
}

// take bars the rivals from every cluster, and takes their locks and records. It reports false if that must be tried again.
func (t *takeover) take(ctx workflow.Context, found []recollection) bool {
	state := t.state
	// A try that was cut off may have taken a rival's locks, and so hidden it, before the other clusters had barred it.
	visible := rivalsOf(found)
	hidden := where(state.Arrival.Ousting, func(rival rollout.Owner) bool { return isBarred(rival, found) && !slices.Contains(visible, rival) })
	ousted := slices.Concat(visible, hidden)
	state.Arrival.Ousting, state.Arrival.TakingAs = ousted, state.Owner.ID
	if len(ousted) == 0 && state.Arrival.Undo == nil {
		return true
	}
	takeIn := func(ctx workflow.Context, r recollection) bool { return t.takeIn(ctx, r, ousted) }
	// One cluster goes first. Of two runs that come at once, one then gets all the clusters, and not each a half.
	lead := max(0, slices.IndexFunc(found, func(r recollection) bool { return len(r.Rivals) > 0 }))
	rest := slices.Concat(found[:lead], found[lead+1:])
	if !takeIn(ctx, found[lead]) || !inParallel(ctx, rest, state.fanOut(), takeIn) {
		return false
	}
	for _, rival := range ousted {
		text := "Took over from installation " + rival.Installation
		if who := rival.Runner.String(); who != "" {
			text += " (" + who + ")"
		}
		t.journal.note(ctx, scope{}, text)
	}
	return true
}

func (t *takeover) takeIn(ctx workflow.Context, r recollection, ousted []rollout.Owner) bool {
	request := rollout.TakeOverRequest{
		ClusterRequest: rollout.ClusterRequest{Owner: t.state.Owner, Cluster: r.cluster.Cluster}, Rivals: r.Rivals, Ousted: ousted,
		Lock: len(r.Rivals) > 0 || r.isOf(t.state.Owner.ID),
	}
	taken, err := execute[bool](ctx, call{
		activity: rollout.ActivityTakeOver,
		summary:  "Take the locks and the record over in " + r.cluster.name(),
		cluster:  r.cluster.Cluster,
		attempts: 3,
		writes:   true,
	}, request)
	// An attempt whose answer was lost may have taken them.
	r.cluster.Locked = r.cluster.Locked || request.Lock
	switch {
	case err != nil:
		t.failTry(ctx, r.cluster, err.Error())
	case !taken:
		t.failTry(ctx, r.cluster, "the locks of "+t.state.Owner.Name+" keep changing hands; `stagger locks` lists them")
	}
	return taken
}

// failTry pauses before the next try, or refuses the rollout if too many have failed in one cluster.
func (t *takeover) failTry(ctx workflow.Context, cluster *clusterRun, why string) {
	const maxFailedTries, pause = 10, 3 * time.Second
	arriving := t.state.Arrival
	if arriving == nil {
		// Another cluster's failure has refused the rollout in this try.
		return
	}
	if arriving.FailedTries == nil {
		arriving.FailedTries = map[string]int{}
	}
	arriving.FailedTries[cluster.name()]++
	if arriving.FailedTries[cluster.name()] >= maxFailedTries {
		t.refuse(t.state.where(scope{cluster: cluster}) + ": " + why)
		return
	}
	sleep(ctx, pause, "Wait to try again")
}

func (t *takeover) refuse(problem string) {
	t.state.Problems = append(t.state.Problems, problem)
	t.state.Arrival = nil
	t.state.outcome = rollout.Aborted
}

// cleanUpSuperseded removes the marks of the earlier plan, as --replace does. began is that plan's.
func (t *takeover) cleanUpSuperseded(ctx workflow.Context, began time.Time) {
	state := t.state
	if began.Equal(state.Began) {
		return
	}
	began, state.Began = state.Began, began
	inParallel(ctx, state.Clusters, state.fanOut(), func(ctx workflow.Context, cluster *clusterRun) bool {
		t.cleaner.cleanUpUnfinished(ctx, cluster)
		return true
	})
	state.Began = began
}

// isBarred reports whether we have barred a rival in any cluster. A takeover does that before it takes any lock.
func isBarred(rival rollout.Owner, found []recollection) bool {
	return slices.ContainsFunc(found, func(r recollection) bool {
		return slices.ContainsFunc(r.Barred, func(barred rollout.Barred) bool { return barred.Is(rival) })
	})
}

// rivalsOf lists the rivals of all clusters, each once.
func rivalsOf(found []recollection) []rollout.Owner {
	var rivals []rollout.Owner
	for _, r := range found {
		for _, rival := range r.Rivals {
			if !slices.Contains(rivals, rival.Owner) {
				rivals = append(rivals, rival.Owner)
			}
		}
	}
	return rivals
}
