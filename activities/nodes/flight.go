package nodes

import (
	"time"

	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// A stage is one write, or one round of writes.
type stage string

// Each of these is a move of its own.
const (
	// prepareStage records a group's baseline, and has its provider make the plan's change.
	prepareStage stage = "prepare"
	// tidyStage brings the hints on the nodes up to date.
	tidyStage stage = "tidy"
	// surgeStage adds machines to a group.
	surgeStage stage = "surge"
	// reserveStage creates the placeholders for a node's pods. It is also a stage of that node's move, for those that lack one then.
	reserveStage stage = "reserve"
)

// These make up the move that replaces a node, in their usual order. view.follow says which is due.
const (
	// cordonStage cordons the node, and marks it.
	cordonStage stage = "cordon"
	// withdrawStage takes it out of its load balancers.
	withdrawStage stage = "withdraw"
	// evictStage evicts those of its pods that may go now. It is repeated until the node is drained.
	evictStage stage = "evict"
	// restartStage scales back a Deployment whose pod has been stopped first.
	restartStage stage = "restart"
	// replaceStage asks the provider to replace the node.
	replaceStage stage = "replace"
	// handBackStage uncordons a node that has had its action, or whose move is given up.
	handBackStage stage = "handBack"
)

// detail is a move's Detail. It is stored in histories.
type detail struct {
	Stage stage  `json:"stage"`
	Group string `json:"group,omitempty"`
	// Surplus is what a surge leads to.
	Surplus int `json:"surplus,omitempty"`
	// RoomFor is the member for whose pods a move of its own reserves room.
	RoomFor string `json:"roomFor,omitempty"`

	// The rest is for the move that replaces a node. Node is empty while the member has none.
	Member string `json:"member,omitempty"`
	Node   string `json:"node,omitempty"`
	Zone   string `json:"zone,omitempty"`
	// Repair says that the member was down already.
	Repair bool `json:"repair,omitempty"`
	// Shrink says that its removal gives back a part of the surge, so that no replacement comes.
	Shrink bool `json:"shrink,omitempty"`
	// Size is how many members the group had, and InZone how many of them were in the zone.
	Size   int `json:"size,omitempty"`
	InZone int `json:"inZone,omitempty"`
	// Began is the time of the cordon, and Since that of the latest stage.
	Began time.Time `json:"began,omitzero"`
	Since time.Time `json:"since,omitzero"`
	// Workloads is copied from the mark, which goes with the node.
	Workloads []drain.Workload `json:"workloads,omitempty"`
}

// A flight is a move in flight, with its detail unpacked.
type flight struct {
	rollout.Flight
	detail
	// round is for the stage that this survey offers.
	round drain.Round
	// holdsTraffic says that its node has the last endpoints of a Service.
	holdsTraffic bool
	// wasBalanced says that the load balancer of a Service may still have connections through its node.
	wasBalanced bool
	// givenUp says that it ends without having replaced its node.
	givenUp bool
	// arrivals are the new members that this survey takes for its work.
	arrivals []string
}

func unpackFlights(packed []rollout.Flight) ([]*flight, error) {
	followed, err := rollout.Follow[detail](packed)
	flights := make([]*flight, len(followed))
	for i, one := range followed {
		flights[i] = &flight{Flight: one.Flight, detail: one.Own}
	}
	return flights, err
}

// next offers a stage of a flight, with its detail as this survey has left it.
func (v *view) next(f *flight, due stage, waitsFor string) rollout.Progress {
	own := f.detail
	own.Stage = due
	own.Since = v.now
	move := f.Move
	move.Detail = rollout.Pack(own)
	move.Fresh = rollout.Pack(f.round)
	return f.Continues(move, waitsFor)
}

// again offers a move's first stage once more. If the move may never have begun, it must be admitted anew.
func (v *view) again(f *flight, due stage, waitsFor string) rollout.Progress {
	if f.Unconfirmed {
		return f.NotSeen(waitsFor)
	}
	return v.next(f, due, waitsFor)
}
