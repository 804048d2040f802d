package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const (
	// checkupPace is the longest time between two checkups while a rollout waits to go on.
	checkupPace = 2 * time.Second
	// watchPace is the same for a watch, which may last for days and may have to ask a cloud or vtctld.
	watchPace = 15 * time.Second
)

// lookBack judges what a rollout has changed in a cluster, until it has an answer that is news. It only reads.
func (a *Activities) lookBack(ctx context.Context, request rollout.LookBackRequest) (rollout.LookedBack, error) {
	ctx, changed := cache.Observe(ctx)
	if request.Afresh {
		ctx = cache.Afresh(ctx)
	}
	pulse := pulseOf(ctx)
	patients := make([]patient, len(request.Tiers))
	for i, tier := range request.Tiers {
		patients[i] = patient{Activities: a, request: tier, confirming: request.Confirming}
	}
	for {
		watched, began := pulse.elapsed(), time.Now()
		found, recheck := examineAll(ctx, patients, watched)
		if err := ctx.Err(); err != nil {
			return rollout.LookedBack{}, err
		}
		oneLook := request.Confirming && request.Known == ""
		turned := (found.WaitsFor == "") != (request.Known == "")
		if oneLook || turned || found.Failure != nil {
			return found, nil
		}
		pulse.tell(nil)
		wait := min(watchPace, request.Tiers[0].Tier.Timeout()/2)
		if found.WaitsFor != "" {
			pulse.tell([]string{"waits for " + found.WaitsFor})
			wait = rollout.Sooner(checkupPace, recheck)
		}
		// A busy cluster changes all the time. Resting in proportion keeps checkups to a fraction of one core.
		sleep(ctx, max(5*time.Since(began), 50*time.Millisecond), nil)
		sleep(ctx, wait, changed)
	}
}

// examineAll returns the first failure among the tiers, or else the first wait.
func examineAll(ctx context.Context, patients []patient, watched time.Duration) (worst rollout.LookedBack, recheck time.Duration) {
	for i := range patients {
		found := patients[i].examine(ctx, watched)
		found.Tier, recheck = i, rollout.Sooner(recheck, patients[i].recheck)
		if found.Failure != nil {
			return found, 0
		}
		if worst.Healthy() {
			worst = found
		}
	}
	return worst, recheck
}

// patient is one tier that is being looked back on.
type patient struct {
	*Activities
	request    rollout.Request
	confirming bool
	vigil      rollout.Vigil
	recheck    time.Duration
	// blindSince is the watched time from which the cluster could not be read, if it can't.
	blindSince *time.Duration
}

func (p *patient) examine(ctx context.Context, watched time.Duration) rollout.LookedBack {
	checkup, err := p.checkup(ctx)
	if err != nil {
		return p.unread(err, watched)
	}
	p.blindSince, p.recheck = nil, checkup.Recheck
	// A wait names a pod, so a pod may be skipped also where its workload is the unit.
	checkup.Ailing = slices.DeleteFunc(checkup.Ailing, func(a rollout.Ailment) bool { return slices.Contains(p.request.Skip, a.Object.Name) })
	timeout := p.request.Tier.Timeout()
	prognosis := p.vigil.See(checkup, watched, timeout)
	awaited := prognosis.Widespread
	if p.confirming {
		awaited = cmp.Or(prognosis.Unrecovered, awaited)
	}
	switch {
	case prognosis.Hopeless != nil:
		return rollout.LookedBack{Failure: p.explain(ctx, *prognosis.Hopeless, "")}
	case prognosis.Overdue != nil:
		return rollout.LookedBack{Failure: p.explain(ctx, *prognosis.Overdue, timedOutAfter(timeout))}
	case checkup.Lost != nil && p.confirming:
		// A watch leaves this for later: an autoroll may be about to take the newer change up.
		return rollout.LookedBack{Failure: checkup.Lost}
	case awaited != nil:
		return rollout.LookedBack{WaitsFor: awaited.WaitsFor}
	}
	return rollout.LookedBack{}
}

func (p *patient) checkup(ctx context.Context) (_ rollout.Checkup, err error) {
	defer contain.Panic(&err)
	kind, request, err := p.resolve(p.request)
	if err != nil {
		return rollout.Checkup{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return p.verifiedCheckup(ctx, kind, request)
}

// unread deals with a cluster that can't be read. That is no evidence either way, so a watch has nothing to report, and a
// confirmation waits up to the timeout.
func (p *patient) unread(err error, watched time.Duration) rollout.LookedBack {
	survey := blind(p.request.Cluster, err).Survey
	p.blindSince, p.recheck = cmp.Or(p.blindSince, &watched), survey.Recheck
	switch timeout := p.request.Tier.Timeout(); {
	case survey.Failure != nil:
		return rollout.LookedBack{Failure: survey.Failure}
	case !p.confirming:
		return rollout.LookedBack{}
	case watched-*p.blindSince >= timeout:
		return rollout.LookedBack{Failure: &rollout.Failure{TimedOut: true, Cause: timedOutAfter(timeout) + ", waiting for " + survey.Blocker.WaitsFor}}
	}
	return rollout.LookedBack{WaitsFor: survey.Blocker.WaitsFor}
}

func timedOutAfter(timeout time.Duration) string {
	return fmt.Sprintf("timed out after %s", plan.Duration(timeout))
}

// explain reports an ailment, with the cause, the events and the log of a pod that is down. timedOut is empty for an
// ailment that is hopeless.
func (p *patient) explain(ctx context.Context, ailment rollout.Ailment, timedOut string) *rollout.Failure {
	failure := rollout.Fail(ailment.Unit, "%s, waiting for %s", cmp.Or(timedOut, "has failed"), ailment.WaitsFor)
	if explained := p.explainPod(ctx, ailment.Object); explained != nil {
		if failure = explained; timedOut != "" {
			failure.Cause = timedOut + ": it " + failure.Cause
		}
	}
	failure.Unit, failure.TimedOut = ailment.Unit, timedOut != ""
	return failure
}

// explainPod returns nil unless the object is a pod that can be read and is not available.
func (p *patient) explainPod(ctx context.Context, object rollout.Object) *rollout.Failure {
	cluster, err := p.Fleet.Connect(ctx, p.request.Cluster)
	if err != nil || object.Kind != "Pod" {
		return nil
	}
	pod, _ := cluster.Pods(object.Namespace).Get(ctx, object.Name)
	if pod == nil || kube.Judge(pod, 0, time.Now()).Available {
		return nil
	}
	return cluster.Explain(ctx, pod)
}
