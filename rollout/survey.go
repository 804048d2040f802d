package rollout

import (
	"time"

	"stagger.dev/stagger/config/plan"
)

// Owner identifies a rollout to the clusters that it changes.
type Owner struct {
	// Installation identifies the Temporal namespace that runs the rollout.
	Installation string `json:"installation"`
	// Name is the workflow ID.
	Name string `json:"name"`
	// ID tells this rollout from others of the same name. It survives --replace, a takeover and the rollback of a closed
	// rollout, and marks the rollback record.
	ID string `json:"id"`
	// Runner is who ran the rollout when it began.
	Runner Runner `json:"runner,omitzero"`
}

// Cluster is a cluster of the settings, as a rollout pinned it at its start.
type Cluster struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// Identity is the UID of the cluster's kube-system namespace. It is empty until the preflight.
	Identity string `json:"identity,omitempty"`
	// TaskQueue is set if a worker of its own serves the cluster.
	TaskQueue string `json:"taskQueue,omitempty"`
}

// Request asks a tier kind about one tier in one cluster.
type Request struct {
	Owner   Owner   `json:"owner"`
	Cluster Cluster `json:"cluster"`
	// Tier has ${cluster} and ${labels.KEY} filled in by the time a tier kind sees it.
	Tier plan.Tier `json:"tier"`
	Goal Goal      `json:"goal"`
	// Began is when this plan began to run. It is the value of a restart, and what "already restarted" is judged by.
	Began   time.Time `json:"began"`
	Flights []Flight  `json:"flights,omitempty"`
	// Skip names units to leave alone. They count as neither outdated nor down.
	Skip []string `json:"skip,omitempty"`
	// Memo is what the tier kind last returned as such. It is empty at first and after --replace, is kept when the goal
	// changes, and misses whatever a lost activity returned.
	Memo Opaque `json:"memo,omitempty"`
	// Recorded is how many entries the cluster's rollback record is known to have had. With fewer, it is lost.
	Recorded int `json:"recorded,omitempty"`
	// Unmade is how many objects the preflight found the tier had yet to change, or zero if that is not known. Where no
	// entry has been seen, it tells a record that was lost from one that was never begun.
	Unmade int `json:"unmade,omitempty"`
	// Monitoring asks whether a canary that has reached its goal still works. The survey offers no move: it is Done, or has
	// a Blocker for what may mend itself, or a Failure.
	Monitoring bool `json:"guarding,omitempty"`
	// Inherits tells a checkup that what superseded plans changed in this tier is now this plan's to answer for.
	Inherits bool `json:"inherits,omitempty"`
	// Confirming tells a checkup that the rollout goes on if all is well, so that no answer from before the checkup will do.
	Confirming bool `json:"-"`
	// Renewing tells a cleanup that the same tier goes on afterwards, for a newer change, and is cleaned up again at its end.
	Renewing bool `json:"renewing,omitempty"`
	// Autorolled says that an autoroll watches the tier, so that what it withholds stays withheld for the next change.
	Autorolled bool `json:"autorolled,omitempty"`
	// CommandReverts says that the rollback has a command, which may have reverted a workload more than once.
	CommandReverts bool `json:"commandReverts,omitempty"`
	// CommandOpen tells a cleanup that the user's command may still be writing to the cluster.
	CommandOpen bool `json:"commandOpen,omitempty"`
}

// Survey compares a tier in the live cluster with a goal.
type Survey struct {
	// Done says that the goal is reached, judged from live pods and nodes.
	Done bool `json:"done,omitempty"`
	// Waves lists every wave of the tier, finished ones too, in the plan's order.
	Waves []Wave `json:"waves,omitempty"`
	// Due, if set, names the wave whose turn it is once no other has moves in flight. It is for kinds whose waves have a
	// strict order.
	Due string `json:"due,omitempty"`
	// Moves are the moves that could come next, best first, without those in flight. Admit picks among them, so a survey
	// need not list more of a wave than its budgets could admit.
	Moves []Move `json:"moves,omitempty"`
	// Progress has an entry for each move in flight.
	Progress []Progress `json:"progress,omitempty"`
	// Blocker says what the tier waits for when no move is in flight or on offer.
	Blocker *Blocker `json:"blocker,omitempty"`
	// Failure halts the rollout for a cause that is not one move's.
	Failure *Failure `json:"failure,omitempty"`
	// Irreversible says why a rollback can't undo this tier. The rollback stops short of it.
	Irreversible string `json:"irreversible,omitempty"`
	// Notes are facts for the result, such as what is pending and left alone.
	Notes []string `json:"notes,omitempty"`
	// Lean says that requests for this goal no longer need to carry the tier's manifests.
	Lean bool `json:"lean,omitempty"`
	// Memo, if set, replaces the request's. It is small, and never a list of all units.
	Memo Opaque `json:"memo,omitempty"`
	// Recheck asks for another survey after this long, for what can't be watched: a cloud API, vtctld, minReadySeconds.
	Recheck time.Duration `json:"-"`
}

// Wave is a group of units that may be down together.
type Wave struct {
	// Name reads well after "in": "zone a".
	Name  string `json:"name"`
	Units int    `json:"units"`
	// Done counts the units that are at the goal and available.
	Done int `json:"done"`
	// Outdated counts the units that still need a move to be started. The wave is finished once this is zero and none of
	// its moves is in flight.
	Outdated int `json:"outdated,omitempty"`
	// Broken counts outdated units that are down and that a move could repair. Those moves go first.
	Broken int `json:"broken,omitempty"`
	// Down names one unit of the wave that is down or missing, and why: "ingester-a-3 is not ready". It keeps other
	// waves from disrupting anything.
	Down string `json:"down,omitempty"`
}

// Progress is the state of one move in flight. The methods of Flight make one.
type Progress struct {
	ID   string `json:"id"`
	Done bool   `json:"done,omitempty"`
	// Untouched says that nothing shows that an unconfirmed move began. The engine forgets the move, and it may be
	// offered again.
	Untouched bool `json:"untouched,omitempty"`
	// Dropped goes with Done, for a move that ended with nothing achieved.
	Dropped bool `json:"dropped,omitempty"`
	// WaitsFor reads well after "waits for": "the new pod to be ready". It holds no clock time or countdown, since each
	// change of it is recorded in the history.
	WaitsFor string `json:"waitsFor,omitempty"`
	// Next is the move's next stage, under the same ID, when that is due. The engine starts it with no further
	// admission, also while paused, because moves in flight finish.
	Next *Move `json:"next,omitempty"`
	// Failure says that the move is hopeless.
	Failure *Failure `json:"failure,omitempty"`
}

// Blocker is something that a tier waits for.
type Blocker struct {
	// WaitsFor is worded like the field of Progress.
	WaitsFor string `json:"waitsFor"`
	// Patient marks a wait for people or the calendar. It counts against no timeout, and the rollout reads Waiting.
	Patient bool `json:"patient,omitempty"`
	// Next is the line for the status that tells people how to end the wait.
	Next string `json:"next,omitempty"`
}

// Outcome is the result of starting one move, or one stage of it. With no field set, it was started.
type Outcome struct {
	// Move, if set, replaces the move in flight: for example with the generation that the write produced.
	Move *Move `json:"move,omitempty"`
	// Declined says that nothing was done, and why. It is worded like Progress.WaitsFor.
	Declined string `json:"declined,omitempty"`
	// Unknown holds an error after which the move may or may not have begun.
	Unknown string   `json:"unknown,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}

// Sooner returns the shorter of two rechecks, where zero is none.
func Sooner(a, b time.Duration) time.Duration {
	if a <= 0 || b <= 0 {
		return max(a, b, 0)
	}
	return min(a, b)
}

// Leftovers is what stays after a tier is cleaned up.
type Leftovers struct {
	// Changed names the targets that carry the change.
	Changed []string `json:"changed,omitempty"`
	// Left describes each mark that was unsafe to remove.
	Left []string `json:"left,omitempty"`
	// Withheld names the workloads that stay withheld, since they would roll at once otherwise.
	Withheld []string `json:"withheld,omitempty"`
}
