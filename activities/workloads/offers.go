package workloads

import (
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// offerWrite offers an operation that disturbs no pod, and so needs no wave.
func (s *survey) offerWrite(m *member, operation changes.Operation) {
	s.await(m.name + " to be written")
	// A pod that restarts with the restored template would keep whatever configuration it found.
	awaitsConfiguration := s.Goal.Undo && s.supportsWaitFor != ""
	if !s.writing(m) && !awaitsConfiguration {
		s.writes = append(s.writes, m.withUID(s.writeMove(operation, m.history)))
	}
}

// mayStartIn reports whether the engine could admit a move of a wave. It never leaves one that has moves in flight, so the
// guards need not be asked about the others.
func (s *survey) mayStartIn(wave string) bool { return s.waveInFlight == "" || s.waveInFlight == wave }

// offer lists, in each wave, no more moves of the workload than its budgets could admit.
func (t *podTally) offer() {
	s := t.survey
	switch {
	case !t.readyToRoll():
	case t.due != nil && t.due.Purpose != changes.Change:
		// Restoring a template at once keeps a pod that dies meanwhile from coming back with the change.
		s.offerWrite(t.member, *t.due)
	case s.writing(t.member):
	default:
		for _, group := range t.groups {
			if group.wave.ofLeaders {
				s.leaders = append(s.leaders, group)
			} else {
				t.offerIn(group)
			}
		}
	}
	if t.due != nil {
		s.await(t.name + " to be written")
	}
}

func (t *podTally) offerIn(group *podGroup) {
	switch {
	case group.outdated == 0:
	case t.awaits != "":
		group.wave.blockBy(t.survey.awaited(t.member))
	case t.survey.takesOver(t.state.Workload) && !t.state.Has(apps.Driven):
		t.offerDriving(group)
	case t.due != nil:
		t.offerChange(group)
	case !t.state.Observed:
		// A pod that is evicted before the controller has seen the template comes back as it was.
		group.wave.block("the controller to observe " + t.name)
	default:
		t.offerRepairs(group)
		t.offerEvictions(group)
	}
}

// offerChange offers the plan's change just in time: a workload is untouched until a wave with one of its pods has its turn.
func (t *podTally) offerChange(group *podGroup) {
	move := t.withUID(t.survey.writeMove(*t.due, t.history))
	move.ID += " in " + group.wave.Name
	move.Mends = len(group.broken) > 0
	group.wave.offer(move)
	// Starting the first evictions beside the write saves two activities in each zone. A patch or a manifest might also
	// change what they were judged by, such as the replicas.
	onlyTemplateChanges := t.survey.spec.Patch == nil && t.Manifest == nil
	if onlyTemplateChanges && t.templateToCome && len(group.broken) == 0 {
		t.offerEvictions(group)
	}
}

// offerRepairs offers a budget's worth of the broken pods that the guards let go.
func (t *podTally) offerRepairs(group *podGroup) {
	limit := t.survey.budget(group.pods)
	room := limit - t.repairing
	// Under OrderedReady the wave in flight waits for the broken pod, so the repair can't wait for that wave to end.
	joinsFlight := t.waitsForCreation()
	if !joinsFlight && !t.survey.mayStartIn(group.wave.Name) {
		return
	}
	for i, at := range group.broken {
		if room <= 0 || group.wave.full() {
			return
		}
		p := &t.state.Places[at]
		said := t.judge(p)
		allowed := t.heed(said, group.wave)
		if said.ends() {
			group.wave.blockRepairs(len(group.broken) - i)
			return
		}
		if !allowed {
			group.wave.blockRepairs(1)
			continue
		}
		move := t.survey.podMove(t.member, p, repair, t.siteOf(p))
		if joinsFlight {
			move.Wave = t.uncreated.Wave
			// Nor can it wait for a claim of that flight.
			said.Claims = without(said.Claims, t.uncreated.Claims)
		} else {
			move.Claims = []rollout.Claim{{Of: "repairs of " + t.name, Count: 1, Limit: limit}}
		}
		group.wave.offer(t.asRuled(move, said.Ruling, p))
		room--
	}
}

// without returns the claims on budgets of which held has none.
func without(claims, held []rollout.Claim) []rollout.Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(claim rollout.Claim) bool {
		return slices.ContainsFunc(held, func(other rollout.Claim) bool { return other.Of == claim.Of })
	})
}

// offerEvictions offers the healthy pods that the tier's budget, the disruption budgets and the guards let go.
func (t *podTally) offerEvictions(group *podGroup) {
	limit := t.survey.budget(group.pods) - t.down
	room := limit - t.evicting
	if room <= 0 && t.down > 0 {
		group.wave.block(fmt.Sprintf("room in the budget of %s: %s", t.name, t.firstDown()))
	}
	// Under OrderedReady, evicting ever lower pods would starve one that has yet to be created again.
	if t.waitsForCreation() || !t.survey.mayStartIn(group.wave.Name) {
		return
	}
	ailing := t.notRejoined(group)
	others := slices.DeleteFunc(slices.Clone(group.healthy), func(at int) bool { return slices.Contains(ailing, at) })
	for i, at := range slices.Concat(ailing, others) {
		if room <= 0 || group.wave.full() {
			return
		}
		offered, askOn := t.offerEviction(group.wave, at, limit, i < len(ailing))
		if !askOn {
			return
		}
		if offered {
			room--
		}
	}
}

// offerEviction offers one healthy pod if nothing is against that, and says whether the next is worth a try. The guards are
// asked last, since their answer costs the most. With mends the eviction may go out of turn, and still keeps to every budget.
func (t *podTally) offerEviction(w *wave, at, limit int, mends bool) (offered, askOn bool) {
	p := &t.state.Places[at]
	if at > t.lowest {
		w.block(fmt.Sprintf("%s to be ready, without which OrderedReady would not create %s again", t.state.Places[t.lowest].Key, p.Key))
		return false, true
	}
	allowance := t.survey.budgets[t.Target.Namespace].For(p.Pod)
	if refusal := w.refusal(allowance); refusal != "" {
		w.block(refusal)
		return false, true
	}
	said := t.judge(p)
	if !t.heed(said, w) {
		return false, !said.ends()
	}
	if said.First != "" && t.due != nil {
		// Nothing is prepared for a pod until the template that it is to get has been written.
		return false, true
	}
	move := t.survey.podMove(t.member, p, evict, t.siteOf(p))
	move.Claims = append(besideNoRoll(allowance), rollout.Claim{Of: t.name, Count: 1, Limit: limit})
	if mends {
		move.Mends = true
		w.Broken++
	}
	w.offer(t.asRuled(move, said.Ruling, p))
	w.spent[allowance.Spends]++
	return true, true
}

// waitsForCreation reports whether an OrderedReady set has yet to create the pod of a move in flight again.
func (t *podTally) waitsForCreation() bool { return t.state.Ordered() && t.uncreated != nil }

// firstDown describes a pod that takes room in the budget.
func (t *podTally) firstDown() string {
	for i := range t.state.Places {
		if p := &t.state.Places[i]; !p.Available && !t.survey.skipsPod(t.Target, p) {
			return t.state.Name(p) + " " + p.Why
		}
	}
	return "a pod is being replaced"
}
