package replicated

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/logbook"
	"stagger.dev/stagger/activities/replicated/quorum"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/system"
)

const (
	// clearanceLasts is how long a pod that was found safe to stop counts as going, though it has not begun to terminate.
	clearanceLasts = 30 * time.Second
	// longAgo is an age that no skew between clocks explains.
	longAgo = 10 * time.Minute
)

// A stamp is a time in the logbook's entry of one pod.
type stamp struct {
	pod types.UID
	at  int64
}

// age is how long ago a time of the logbook was, at least.
func (g *Guard) age(pod types.UID, at time.Time) time.Duration {
	if byClocks := time.Since(at); byClocks > longAgo {
		return byClocks
	}
	seen, _ := g.firstSeen.Get(stamp{pod, at.UnixNano()}, longAgo*2, func() (time.Time, error) { return time.Now(), nil })
	return time.Since(seen)
}

// decide says what is next for the pod of a stop.
func (g *Guard) decide(s *replicated, view quorum.View, book logbook.Book, stop guard.Stop) quorum.Decision {
	facts := quorum.Facts{
		View: view, Pods: map[string]quorum.Pod{},
		AcceptOutage: s.placeOf(stop.Pod.Name).set.declared.AcceptOutage,
		RollingBack:  stop.Reason == guard.Replace && stop.Request.Goal.Undo,
	}
	for _, p := range s.places {
		facts.Pods[p.name] = p.describe(book.Of(p.name), g.age)
	}
	return facts.Decide(stop.Pod.Name)
}

// describe joins what Kubernetes and the logbook say of a place.
func (p place) describe(entry logbook.Entry, age func(types.UID, time.Time) time.Duration) quorum.Pod {
	if !p.running() {
		return quorum.Pod{Going: true}
	}
	pod := quorum.Pod{
		Ready: kube.PodReady(p.pod), Outdated: apps.Revision(p.pod) != p.set.Status.UpdateRevision, Doomed: kube.AwaitsDrain(p.node),
	}
	if p.node != nil {
		pod.Zone = p.node.Labels[plan.DefaultZoneLabel]
	}
	if entry.UID != p.pod.UID {
		return pod
	}
	pod.Going = !entry.Cleared.IsZero() && age(entry.UID, entry.Cleared) < clearanceLasts
	switch attempt := entry.HandOver; {
	case attempt == nil:
	case attempt.To == "" && attempt.Accepted:
		pod.HandOver = quorum.Noticed
	case age(entry.UID, attempt.At) < driver.HandOverTimeout:
		pod.HandOver = quorum.Asked
	default:
		pod.HandOver, pod.TriedSuccessor = quorum.Lapsed, attempt.To
	}
	return pod
}

// ruling words a decision for the tier. entry is the pod's own.
func (s *replicated) ruling(decision quorum.Decision, entry logbook.Entry, pod string) (guard.Ruling, error) {
	ruling := guard.Ruling{Recheck: s.pace()}
	switch decision.Action {
	case quorum.Stop:
	case quorum.Wait:
		ruling.WaitsFor = decision.Reason + " (" + s.String() + refusalIn(entry) + ")"
	case quorum.HandOver, quorum.Finish:
		ruling.First, ruling.Interrupted = s.summary(decision.Move), decision.Action == quorum.Finish
	case quorum.Refuse:
		return guard.Ruling{}, s.failure(pod, "%s; add members, or accept the outage with acceptOutage: true in the annotation %s",
			decision.Reason, system.Annotation)
	}
	return ruling, nil
}

// refusalIn quotes the answer to a pod's last hand-over, if that was an error.
func refusalIn(entry logbook.Entry) string {
	if refusal := cmp.Or(entry.HandOver, &logbook.HandOver{}).Refusal; refusal != "" {
		return "; the last hand-over failed: " + refusal
	}
	return ""
}
