package workloads

import (
	"fmt"
	"maps"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// site is what decides a unit's wave, beside its workload.
type site struct {
	Zone string `json:"zone,omitempty"`
	// Spread marks a whole workload whose pods are in several zones, or may come to be.
	Spread bool `json:"spread,omitempty"`
	// Last says that a guard wants the pod to go after the others.
	Last bool `json:"last,omitempty"`
}

// wave is a wave with what could be started in it.
type wave struct {
	*rollout.Wave
	slot rollout.Slot
	// ofLeaders marks a wave of the pods that go last.
	ofLeaders bool
	moves     []rollout.Move
	// obstacle is why some of its outdated units have no move.
	obstacle *rollout.Blocker
	// downByItself says that a unit is down for another cause than a move in flight.
	downByItself bool
	// repairBlocked says that a guard keeps one of its broken pods from being repaired.
	repairBlocked bool
	// spent counts the evictions on offer against each disruption budget.
	spent map[string]int
	// pods names its outdated pods, in the order in which they would go.
	pods []string
}

func (w *wave) offer(move rollout.Move) {
	if move.Wave == "" {
		move.Wave = w.Name
	}
	if w.slot.HasNoZone() && move.Disrupts {
		move.Claims = append(move.Claims, rollout.NoZoneClaim())
	}
	if !w.full() {
		w.moves = append(w.moves, move)
	}
}

// full reports whether the wave has as many moves on offer as the engine could ever admit.
func (w *wave) full() bool { return len(w.moves) >= rollout.MaxFlights }

// refusal says why a disruption budget would refuse an eviction after those on offer, or "".
func (w *wave) refusal(allowance kube.Allowance) string {
	switch {
	case allowance.WaitsFor != "", allowance.Spends == "":
		return allowance.WaitsFor
	case w.spent[allowance.Spends] >= allowance.Left:
		return "room in the disruption budget " + allowance.Covering[0]
	}
	return ""
}

// block says why a unit has no move, unless the wave has a reason already.
func (w *wave) block(waitsFor string) { w.blockBy(rollout.Blocker{WaitsFor: waitsFor}) }

// blockPatiently is block for a wait for people, which counts against no timeout.
func (w *wave) blockPatiently(waitsFor string) {
	w.blockBy(rollout.Blocker{WaitsFor: waitsFor, Patient: true})
}

func (w *wave) blockBy(blocker rollout.Blocker) {
	if w.obstacle == nil {
		w.obstacle = new(blocker)
	}
}

// blockRepairs takes broken pods that a guard won't let go out of the wave's count. The engine works only in the first wave
// that has broken pods, so these would keep those of other waves from the repair that the guard may be waiting for.
func (w *wave) blockRepairs(pods int) {
	w.Broken -= pods
	w.repairBlocked = true
}

// recovery words the wait for the wave's unit that is down.
func (w *wave) recovery() string {
	if w.slot.HasNoZone() {
		return "a unit of unknown zone to recover: " + w.Down
	}
	return fmt.Sprintf("%s to recover: %s", w.Name, w.Down)
}

// waves deals units out to waves.
type waves struct {
	ordering rollout.Ordering
	tally    rollout.Tally
	bySlot   map[rollout.Slot]*wave
}

func newWaves(spec *plan.Workloads) *waves {
	return &waves{
		ordering: rollout.Ordering{Order: spec.Order, Zones: spec.ZoneOrder},
		tally:    rollout.Tally{},
		bySlot:   map[rollout.Slot]*wave{},
	}
}

// of returns the wave of a workload's units at a site.
func (ws *waves) of(m *member, at site) *wave {
	slot := ws.ordering.SlotOf(rollout.Position{Group: m.name, Rank: m.rank, Zone: at.Zone, Spread: at.Spread, Last: at.Last})
	if ws.bySlot[slot] == nil {
		ws.bySlot[slot] = &wave{Wave: ws.tally.Of(slot), slot: slot, ofLeaders: at.Last, spent: map[string]int{}}
	}
	return ws.bySlot[slot]
}

func (ws *waves) inOrder() []*wave {
	return slices.SortedFunc(maps.Values(ws.bySlot), func(a, b *wave) int { return a.slot.Compare(b.slot) })
}

// moves lists what is on offer, wave by wave.
func (ws *waves) moves() []rollout.Move {
	var moves []rollout.Move
	for _, w := range ws.inOrder() {
		if w.slot.HasNoZone() && w.downByItself {
			// Any two units with no zone may be in different ones.
			w.moves = slices.DeleteFunc(w.moves, func(m rollout.Move) bool { return m.Disrupts })
			w.block(w.recovery())
		}
		moves = append(moves, w.moves...)
	}
	return moves
}

// blocker says why the wave that is likely to be next starts nothing. It is nil if the waves don't show why.
func (ws *waves) blocker() *rollout.Blocker {
	all := ws.inOrder()
	next := firstOf(all, func(w *wave) bool { return w.Broken > 0 || w.repairBlocked })
	if next == nil {
		next = firstOf(all, func(w *wave) bool { return w.Outdated > 0 })
	}
	if next == nil {
		return nil
	}
	if next.obstacle != nil {
		return next.obstacle
	}
	if down := firstOf(all, func(w *wave) bool { return w != next && w.Down != "" }); down != nil {
		return &rollout.Blocker{WaitsFor: down.recovery()}
	}
	// The engine is finishing a later wave, after which an earlier one has got work again.
	if later := firstOf(all, func(w *wave) bool { return w.obstacle != nil }); later != nil {
		return later.obstacle
	}
	return nil
}

func firstOf(all []*wave, qualifies func(*wave) bool) *wave {
	if i := slices.IndexFunc(all, qualifies); i >= 0 {
		return all[i]
	}
	return nil
}
