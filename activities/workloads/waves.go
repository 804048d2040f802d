package workloads

import (
	"fmt"
	"slices"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// wave is a wave with what could be started in it.
type wave struct {
	rollout.Wave
	slot  rollout.Slot
	moves []rollout.Move
	// obstacle is why some of its outdated units have no move.
	obstacle *rollout.Blocker
	// ailing says that a unit is down for another cause than a move in flight.
	ailing bool
	// spent counts the evictions on offer against each disruption budget.
	spent map[string]int
}

// waves deals units out to waves.
type waves struct {
	ordering rollout.Ordering
	bySlot   map[rollout.Slot]*wave
	all      []*wave
}

func newWaves(spec *plan.Workloads) *waves {
	return &waves{ordering: rollout.Ordering{Order: spec.Order, Zones: spec.ZoneOrder}, bySlot: map[rollout.Slot]*wave{}}
}

// site is where a unit stands.
type site struct {
	Zone   string `json:"zone,omitempty"`
	Spread bool   `json:"spread,omitempty"`
	// Last says that a guard wants the pod to go after the others.
	Last bool `json:"last,omitempty"`
}

func (ws *waves) of(m *member, at site) *wave {
	slot := ws.ordering.SlotOf(rollout.Position{Group: m.name, Rank: m.rank, Zone: at.Zone, Spread: at.Spread, Last: at.Last})
	if ws.bySlot[slot] == nil {
		ws.bySlot[slot] = &wave{Wave: rollout.Wave{Name: slot.Name}, slot: slot, spent: map[string]int{}}
		ws.all = append(ws.all, ws.bySlot[slot])
	}
	return ws.bySlot[slot]
}

func (w *wave) offer(move rollout.Move) {
	if move.Wave == "" {
		move.Wave = w.Name
	}
	if w.slot.HasNoZone() && move.Disrupts {
		move.Claims = append(move.Claims, rollout.NoZoneClaim())
	}
	if len(w.moves) < rollout.MaxFlights {
		w.moves = append(w.moves, move)
	}
}

// spend sets an eviction against its disruption budget, or says why that would refuse it.
func (w *wave) spend(allowance kube.Allowance) (refusal string) {
	switch {
	case allowance.WaitsFor != "", allowance.Spends == "":
		return allowance.WaitsFor
	case w.spent[allowance.Spends] >= allowance.Left:
		return "room in the disruption budget " + allowance.Covering[0]
	}
	w.spent[allowance.Spends]++
	return ""
}

func (w *wave) block(waitsFor string, patient bool) {
	if w.obstacle == nil {
		w.obstacle = &rollout.Blocker{WaitsFor: waitsFor, Patient: patient}
	}
}

func (ws *waves) list() []rollout.Wave {
	slices.SortFunc(ws.all, func(a, b *wave) int { return a.slot.Compare(b.slot) })
	list := make([]rollout.Wave, len(ws.all))
	for i, w := range ws.all {
		list[i] = w.Wave
	}
	return list
}

func (ws *waves) moves() []rollout.Move {
	var moves []rollout.Move
	for _, w := range ws.all {
		if w.slot.HasNoZone() && w.ailing {
			// Any two units with no zone may be in different ones.
			w.moves = slices.DeleteFunc(w.moves, func(m rollout.Move) bool { return m.Disrupts })
			w.block(w.recovery(), false)
		}
		moves = append(moves, w.moves...)
	}
	return moves
}

func (w *wave) recovery() string {
	if w.slot.HasNoZone() {
		return "a unit of unknown zone to recover: " + w.Down
	}
	return fmt.Sprintf("%s to recover: %s", w.Name, w.Down)
}

// blocker says why the wave that is likely to be next starts nothing.
func (ws *waves) blocker() *rollout.Blocker {
	next := slices.IndexFunc(ws.all, func(w *wave) bool { return w.Broken > 0 })
	if next < 0 {
		next = slices.IndexFunc(ws.all, func(w *wave) bool { return w.Outdated > 0 })
	}
	if next < 0 {
		return nil
	}
	if ws.all[next].obstacle != nil {
		return ws.all[next].obstacle
	}
	for i, w := range ws.all {
		if i != next && w.Down != "" {
			return &rollout.Blocker{WaitsFor: w.recovery()}
		}
	}
	// The engine is finishing a later wave, after which an earlier one has got work again.
	if i := slices.IndexFunc(ws.all, func(w *wave) bool { return w.obstacle != nil }); i >= 0 {
		return ws.all[i].obstacle
	}
	return nil
}
