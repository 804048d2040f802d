package canary

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// finding is a site with its facts, and what comes next there.
type finding struct {
	*site
	facts facts
	due   act
}

// siteReader is tier.read or tier.reread.
type siteReader func(context.Context, changes.Target) (*site, error)

// find reads a site and decides what comes next there.
func find(ctx context.Context, target changes.Target, read siteReader) (finding, error) {
	s, err := read(ctx, target)
	if err != nil {
		return finding{}, err
	}
	gathered, err := s.gather(ctx)
	if err != nil {
		return finding{}, err
	}
	return s.decide(gathered), nil
}

func (s *site) decide(gathered facts) finding {
	found := finding{site: s, facts: gathered, due: gathered.next()}
	// That the template has the change, whoever made it, doesn't say that its pods run.
	if found.due.none() && found.promoted() {
		found.due = when(gathered.incumbent.lacks != "", gathered.waitFor(incumbent))
	}
	return found
}

// promoted reports whether the incumbent's template has the change and is to keep it.
func (f finding) promoted() bool { return !f.Goal.Undo && !f.leaving && !f.facts.needsContender() }

// offers reports whether the move with an ID is due.
func (f finding) offers(id string) bool { return f.due.writes() && f.move(f.due).ID == id }

// hopelessPod returns a pod that the goal needs and that will never serve, and its Deployment. Both are nil if there is none.
func (f finding) hopelessPod() (*corev1.Pod, *apps.State) {
	for _, r := range roles() {
		if state := f.state(r); state != nil && f.judges(r) {
			if pod, hopeless := awaitedPod(state); hopeless {
				return pod, state
			}
		}
	}
	return nil, nil
}

// judges reports whether a hopeless pod of a side fails the rollout. The contender is judged whatever is due, since it may
// have traffic while a window or a freeze withholds the next move. The incumbent is judged only on the plan's account.
func (f finding) judges(r role) bool {
	if r == contender {
		return f.facts.needsContender() && !f.facts.stale
	}
	hasPlansTemplate := f.facts.rewritten || f.promoted()
	return hasPlansTemplate && f.due.waitsForIncumbent()
}

// explainHopeless reports on the hopelessPod, or returns nil.
func (f finding) explainHopeless(ctx context.Context) *rollout.Failure {
	pod, state := f.hopelessPod()
	if pod == nil {
		return nil
	}
	return f.cluster.Explain(ctx, pod, state.Object)
}

// explainOverdue reports on the pod that the course waits for. It returns nil if the wait is for something else.
func (f finding) explainOverdue(ctx context.Context) *rollout.Failure {
	state := f.state(f.due.role)
	if f.due.role == "" || state == nil {
		return nil
	}
	pod, _ := awaitedPod(state)
	if pod == nil {
		return nil
	}
	return f.cluster.ExplainOverdue(ctx, pod, f.Tier.Timeout(), state.Object)
}

// recheck is how long until the clock alone changes the facts, or zero.
func (s *site) recheck() time.Duration {
	soonest := rollout.Sooner(0, s.settlesIn)
	for _, r := range roles() {
		state := s.state(r)
		if state == nil {
			continue
		}
		for i := range state.Places {
			place := &state.Places[i]
			soonest = rollout.Sooner(soonest, place.In)
			soonest = rollout.Sooner(soonest, graceLeft(state, place, s.grace(), s.now))
		}
		if since, refused := refusedSince(state); refused {
			soonest = rollout.Sooner(soonest, since.Add(s.grace()).Sub(s.now))
		}
	}
	return soonest
}
