package activities

import (
	"cmp"
	"slices"
	"time"

	"stagger.dev/stagger/rollout"
)

// tierHealth judges the checkups of one tier during one look back. It does no I/O, and is told the watched time.
type tierHealth struct {
	request    rollout.Request
	confirming bool
	downTimes  rollout.DownTimes
	// recheck is how soon the last checkup asked for another.
	recheck time.Duration
	// blindSince is the watched time from which the cluster could not be read, if it can't.
	blindSince *time.Duration
}

// failedUnit is a changed unit that is hopeless, or has been down for the whole timeout.
type failedUnit struct {
	rollout.Ailment
	timedOut bool
}

// judge returns the answer to a checkup, or else a unit that has failed, whose report needs evidence from the cluster.
func (t *tierHealth) judge(checkup rollout.Checkup, watched time.Duration) (rollout.LookedBack, *failedUnit) {
	t.blindSince = nil
	t.recheck = checkup.Recheck
	// A wait names a pod, so a pod may be skipped also where its workload is the unit.
	skipped := func(ailment rollout.Ailment) bool {
		return slices.Contains(rollout.SkipsIn(t.request.Skip, ailment.Object.Namespace), ailment.Object.Name)
	}
	checkup.Ailing = slices.DeleteFunc(checkup.Ailing, skipped)
	assessment := t.downTimes.See(checkup, watched, t.request.Tier.Timeout())
	awaited := assessment.Widespread
	if t.confirming {
		awaited = cmp.Or(assessment.Unrecovered, awaited)
	}
	switch {
	case assessment.Hopeless != nil:
		return rollout.LookedBack{}, &failedUnit{Ailment: *assessment.Hopeless}
	case assessment.Overdue != nil:
		return rollout.LookedBack{}, &failedUnit{Ailment: *assessment.Overdue, timedOut: true}
	case checkup.Lost != nil && t.confirming:
		// A watch leaves this for later: an autoroll may be about to take the newer change up.
		return rollout.LookedBack{Failure: checkup.Lost}, nil
	case awaited != nil:
		return rollout.LookedBack{WaitsFor: awaited.WaitsFor}, nil
	}
	return rollout.LookedBack{}, nil
}

// judgeUnread deals with a cluster that can't be read. That is no evidence either way, so a watch has nothing to report,
// and a confirmation waits up to the timeout.
func (t *tierHealth) judgeUnread(err error, watched time.Duration) rollout.LookedBack {
	survey := blind(t.request.Cluster, err).Survey
	t.blindSince = cmp.Or(t.blindSince, &watched)
	t.recheck = survey.Recheck
	switch timeout := t.request.Tier.Timeout(); {
	case survey.Failure != nil:
		return rollout.LookedBack{Failure: survey.Failure}
	case !t.confirming:
		return rollout.LookedBack{}
	case watched-*t.blindSince >= timeout:
		return rollout.LookedBack{Failure: rollout.TimedOutWaiting(timeout, survey.Blocker.WaitsFor)}
	}
	return rollout.LookedBack{WaitsFor: survey.Blocker.WaitsFor}
}
