package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// This file has what a survey makes of the guards' answers. A pod that goes last gets a wave in a second round. What must
// come before a pod can go is a move of its own, so that it shows in the status and a pause withholds it. A replacement is
// in flight until the guards say that the successor is back. The last word, Clear, is asked for in stop.go.

const (
	// outageRecheck is the pace at which guards that gave no answer are asked again.
	outageRecheck = time.Second
	// maxOutageQuote bounds the error in the status, in bytes.
	maxOutageQuote = 450
)

// answer is what the guards have said about a pod.
type answer struct {
	guard.Ruling
	// failure halts the rollout.
	failure *rollout.Failure
	// outage says that they could not tell. The ruling then has the pod wait.
	outage bool
	// about is the place that they were asked about.
	about *apps.Place
}

// answerOf turns a guard's outage into a wait of that one pod. If it ended the survey, a tier that has broken what the guard
// talks to could neither report that nor take it back.
func answerOf(ruling guard.Ruling, err error) answer {
	if err == nil {
		return answer{Ruling: ruling}
	}
	if failure := kube.Permanent(err); failure != nil {
		return answer{failure: failure}
	}
	waitsFor := "an outage to end: " + rollout.Clip(rollout.Plain(err.Error()), maxOutageQuote)
	return answer{Ruling: guard.Ruling{WaitsFor: waitsFor, Recheck: outageRecheck}, outage: true}
}

// ends reports whether there is no point in asking about the workload's other pods.
func (a answer) ends() bool { return a.outage || a.failure != nil }

// blame returns a guard's failure with the unit that `resume --skip-unit` takes to get past it. Only the tier knows its
// units, so it overrules the guard's.
func blame(failure *rollout.Failure, unit, pod string) *rollout.Failure {
	blamed := *failure
	blamed.Unit = unit
	blamed.Object = cmp.Or(blamed.Object, "pod/"+pod)
	return &blamed
}

// findLeaders asks which of a workload's outdated pods that are Ready go last. It gives up at the first error.
func (t *task) findLeaders(m *member, goesLast func(*corev1.Pod) (bool, error)) {
	if !t.podByPod(m) {
		return
	}
	m.leaders = map[string]bool{}
	for i := range m.state.Places {
		p := &m.state.Places[i]
		if !p.Serving || !m.outdated(p) || t.skipsPod(m.Target, p) {
			continue
		}
		last, err := goesLast(p.Pod)
		if err != nil {
			m.leadersUnknown = new(answerOf(guard.Ruling{}, err))
			m.leadersUnknown.about = p
			return
		}
		if last {
			m.leaders[p.Key] = true
		}
	}
}

// offerLeaders offers the moves of the pods that go last, once no other unit of the tier is outdated.
//
// The order of the waves is not enough, because the engine finishes the wave that it is in. If that is one of leaders when
// others become outdated, as in a rollback, each leader would hand over to an outdated pod, which would then be next, for
// ever. So those waves show no work meanwhile. With nothing recorded the rollout has not begun, and `stagger plan`
// needs the counts.
func (s *survey) offerLeaders() {
	all := s.waves.inOrder()
	othersLeft := slices.ContainsFunc(all, func(w *wave) bool { return !w.ofLeaders && w.Outdated > 0 })
	if !othersLeft {
		for _, group := range s.leaders {
			group.tally.offerIn(group)
		}
		return
	}
	for _, w := range all {
		if w.ofLeaders && s.Recorded > 0 {
			w.Outdated = 0
		}
	}
}

// notRejoined returns the pods of a group that are available, and that the guards don't count as back. In a rollback the
// change is what ails them, and the guards may let no other pod go until they have been replaced, whatever their zone.
func (t *podTally) notRejoined(group *podGroup) (ailing []int) {
	// No move of another wave could start beside those in flight, so asking can wait until they have landed.
	if !t.survey.Goal.Undo || t.survey.waveInFlight != "" || t.leadersUnknown != nil {
		return nil
	}
	for _, at := range group.healthy {
		said := t.survey.lookUp.rejoined(t.state.Places[at].Pod)
		if said.ends() {
			break
		}
		if said.WaitsFor != "" {
			ailing = append(ailing, at)
		}
	}
	return ailing
}

// judge asks the guards whether the pod of a place could go now. If they could not say who leads, any healthy pod might.
func (t *podTally) judge(p *apps.Place) answer {
	if p.Available && t.leadersUnknown != nil {
		return *t.leadersUnknown
	}
	said := t.survey.lookUp.judge(p.Pod)
	said.about = p
	return said
}

// heed notes what the guards have said about a pod, and reports whether it may have a move.
func (t *podTally) heed(said answer, w *wave) bool {
	t.survey.recheckIn(said.Recheck)
	switch {
	case said.failure != nil:
		t.survey.failOnFreshRead(blame(said.failure, t.survey.unitOf(t.Target, said.about.Key), said.about.Pod.Name))
	case said.WaitsFor != "" && said.Patient:
		w.blockPatiently(said.WaitsFor)
	case said.WaitsFor != "":
		w.block(said.WaitsFor)
	default:
		return true
	}
	return false
}

// asRuled adds the guards' claims to a move that stops a pod. If something must come first, it returns the move that
// prepares for the stop. That is admitted as the stop would be, and replaces no unit.
func (t *podTally) asRuled(move rollout.Move, ruling guard.Ruling, p *apps.Place) rollout.Move {
	move.Claims = append(move.Claims, ruling.Claims...)
	if ruling.First != "" {
		move.ID = fmt.Sprintf("prepare %s %s", p.Pod.Name, p.Pod.UID)
		move.Summary = ruling.First
		move.Unit = ""
		move.Detail = rollout.Pack(podDetail(t.member, p, prepare, t.siteOf(p)))
	}
	return move
}

// followPreparation judges from the guards alone, since the answer to the start may have been lost with the worker.
func (s *survey) followPreparation(f *flight, m *member) progress {
	if m == nil || m.state == nil {
		return f.completed()
	}
	at := slices.IndexFunc(m.state.Places, func(p apps.Place) bool { return p.Pod != nil && p.Pod.UID == f.Own.UID })
	if at < 0 || m.state.Places[at].Terminating() || s.skipsPod(m.Target, &m.state.Places[at]) {
		return f.completed()
	}
	p := &m.state.Places[at]
	said := s.lookUp.judge(p.Pod)
	s.recheckIn(said.Recheck)
	switch {
	case said.failure != nil && f.ForEarlierGoal:
		// The new goal may not need the pod to stop. If it does, the guards are asked again.
		return f.completed()
	case said.failure != nil:
		return f.waits("a failure to be put right").failing(findingOf(blame(said.failure, s.unitOf(m.Target, p.Key), p.Pod.Name)))
	case said.outage:
		// It may have been cut off, so it stays in flight whatever the goal.
		return f.waits(said.WaitsFor)
	case said.Interrupted:
		// A stage is started even while the rollout is paused.
		return progress{Progress: f.Continues(f.Move, "what was interrupted to be finished")}
	case said.First != "":
		// Nothing has been done. Another try needs a new admission, which a pause withholds.
		return progress{Progress: f.Dropped()}
	case f.ForEarlierGoal:
		return f.completed()
	}
	return progress{Progress: f.CompletedUnless(said.WaitsFor)}
}

// followRejoin keeps a replacement in flight, though the successor is available, until the guards say that it is back.
func (s *survey) followRejoin(f *flight, successor *corev1.Pod) progress {
	said := s.lookUp.rejoined(successor)
	switch {
	case said.failure != nil:
		return f.waits("a failure to be put right").failing(findingOf(blame(said.failure, f.Unit, successor.Name)))
	case said.WaitsFor == "":
		return f.completed()
	}
	s.recheckIn(said.Recheck)
	return f.waits(said.WaitsFor)
}
