package rollout

import "time"

// LookBackRequest asks whether what a rollout has changed in one cluster is still healthy.
type LookBackRequest struct {
	// Tiers are those that have changed something. None has a move in flight.
	Tiers []Request `json:"tiers"`
	// Confirming asks for the evidence to go on. Otherwise the activity watches, and returns only with bad news.
	Confirming bool `json:"confirming,omitempty"`
	// Afresh takes nothing from a cache that may lag. It is for the end of a wait, in which the worker may have slept.
	Afresh bool `json:"afresh,omitempty"`
	// Known is the wait already reported. With none, a confirmation returns after one look.
	Known string `json:"known,omitempty"`
}

// LookedBack answers a LookBackRequest. With neither WaitsFor nor Failure, all is healthy.
type LookedBack struct {
	// Tier is the index in the request of the tier that WaitsFor or Failure is about.
	Tier int `json:"tier,omitempty"`
	// WaitsFor is worded like the field of Progress.
	WaitsFor string   `json:"waitsFor,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
}

// Healthy reports whether the rollout may go on.
func (l LookedBack) Healthy() bool { return l.WaitsFor == "" && l.Failure == nil }

// Checkup is the health of the units that a tier has changed, at one moment.
type Checkup struct {
	Units  int
	Ailing []Ailment
	// Lost says that the change is no longer in place, so that there is nothing of it to judge.
	Lost *Failure
	// Recheck is as in a Survey.
	Recheck time.Duration
}

// Ailment is a changed unit that is not at work.
type Ailment struct {
	// Unit is the name that `resume --skip-unit` takes.
	Unit string
	// Object is the pod or the node, if it exists.
	Object Object
	// WaitsFor is worded like the field of Progress.
	WaitsFor string
	// Hopeless says that waiting won't help.
	Hopeless bool
}

// ailmentKey tells apart the pods of a workload that is one unit.
type ailmentKey struct{ unit, name string }

// Few reports whether a part is small enough to be the ordinary churn of a large whole: a tenth at most.
func Few(part, whole int) bool { return part*10 <= whole }

// DownTimes follows the checkups of one tier, and knows how long its units have been down. The zero value has seen none.
type DownTimes struct {
	// began is the watched time of the first checkup.
	began time.Duration
	// downSince has the watched time from which each unit has been down without a break, and widespreadSince that from
	// which more than a few have been.
	downSince       map[ailmentKey]time.Duration
	widespreadSince *time.Duration
}

// Assessment is what DownTimes makes of a checkup. Each field is nil, or points at the ailment to report.
type Assessment struct {
	// Hopeless and Overdue are failures. An ailment is overdue once it has lasted for the whole timeout.
	Hopeless, Overdue *Ailment
	// Widespread is set while more than a few units are down.
	Widespread *Ailment
	// Unrecovered is a unit that has been down since the first checkup. One that went down later is not waited for unless
	// the trouble is widespread, since a large fleet is never all up at once.
	Unrecovered *Ailment
}

// See takes in a checkup that was made after so much watching.
func (d *DownTimes) See(checkup Checkup, watched, timeout time.Duration) Assessment {
	if d.downSince == nil {
		d.began = watched
	}
	var assessment Assessment
	downSince := make(map[ailmentKey]time.Duration, len(checkup.Ailing))
	// Going backwards leaves each field pointing at the first ailment that qualifies.
	for i := len(checkup.Ailing) - 1; i >= 0; i-- {
		ailment := &checkup.Ailing[i]
		key := ailmentKey{ailment.Unit, ailment.Object.Name}
		since, known := d.downSince[key]
		if !known {
			since = watched
		}
		downSince[key] = since
		if ailment.Hopeless {
			assessment.Hopeless = ailment
		}
		if watched-since >= timeout {
			assessment.Overdue = ailment
		}
		if since == d.began {
			assessment.Unrecovered = ailment
		}
	}
	d.downSince = downSince

	if Few(len(checkup.Ailing), checkup.Units) {
		d.widespreadSince = nil
		return assessment
	}
	assessment.Widespread = &checkup.Ailing[0]
	if d.widespreadSince == nil {
		d.widespreadSince = &watched
	}
	if assessment.Overdue == nil && watched-*d.widespreadSince >= timeout {
		assessment.Overdue = assessment.Widespread
	}
	return assessment
}
