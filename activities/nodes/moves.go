package nodes

import (
	"time"

	"stagger.dev/stagger/activities/nodes/drain"
	"stagger.dev/stagger/rollout"
)

// A stage is one write, or one round of writes.
type stage string

const (
	// Each of these is a move of its own.
	prepareStage stage = "prepare"
	tidyStage    stage = "tidy"
	surgeStage   stage = "surge"

	// These make up the move that replaces a node. Which is due follows from the node's mark and live state.
	cordonStage   stage = "cordon"
	withdrawStage stage = "withdraw"
	evictStage    stage = "evict"
	restartStage  stage = "restart"
	replaceStage  stage = "replace"
	handBackStage stage = "handBack"
)

// detail is a move's Detail.
type detail struct {
	Stage stage  `json:"stage"`
	Group string `json:"group,omitempty"`
	// Surplus is what a surge leads to.
	Surplus int `json:"surplus,omitempty"`

	Member string `json:"member,omitempty"`
	Node   string `json:"node,omitempty"`
	Zone   string `json:"zone,omitempty"`
	// Repair says that the member was down already.
	Repair bool `json:"repair,omitempty"`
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
}

func unpackFlights(packed []rollout.Flight) ([]*flight, error) {
	flights := make([]*flight, len(packed))
	for i, f := range packed {
		d, err := rollout.Unpack[detail](f.Detail)
		if err != nil {
			return nil, err
		}
		flights[i] = &flight{Flight: f, detail: d}
	}
	return flights, nil
}

func (f *flight) waiting(waitsFor string) rollout.Progress {
	return rollout.Progress{ID: f.ID, WaitsFor: waitsFor}
}

func (f *flight) done() rollout.Progress { return rollout.Progress{ID: f.ID, Done: true} }

func (f *flight) failed(failure *rollout.Failure) rollout.Progress {
	return rollout.Progress{ID: f.ID, Failure: failure}
}

// next offers a stage, with the flight's detail as it stands.
func (f *flight) next(s stage, waitsFor string) rollout.Progress {
	move, d := f.Move, f.detail
	d.Stage, d.Since = s, time.Now()
	move.Detail, move.Fresh = rollout.Pack(d), rollout.Pack(f.round)
	return rollout.Progress{ID: f.ID, WaitsFor: waitsFor, Next: &move}
}

// again offers a move's first stage once more. If the move may never have begun, it must be admitted anew.
func (f *flight) again(s stage, waitsFor string) rollout.Progress {
	if f.Unconfirmed {
		return rollout.Progress{ID: f.ID, Untouched: true}
	}
	return f.next(s, waitsFor)
}
