package nodes

import (
	"fmt"
	"slices"
	"strings"

	"stagger.dev/stagger/rollout"
)

// offers lists the moves that could come next. No node is touched until every group is prepared, and none is drained
// until every outdated one is tainted.
func (v *view) offers() []rollout.Move {
	var moves []rollout.Move
	for _, g := range v.groups {
		if g.unprepared() {
			moves = append(moves, g.prepareMove())
		}
	}
	if len(moves) == 0 && v.untidy() {
		moves = append(moves, tidyMove())
	}
	if len(moves) == 0 {
		for _, g := range v.groups {
			moves = append(moves, v.offersIn(g)...)
		}
	}
	return slices.DeleteFunc(moves, func(move rollout.Move) bool { return v.flying(move.ID) })
}

func (v *view) flying(id string) bool {
	return slices.ContainsFunc(v.flights, func(f *flight) bool { return f.ID == id })
}

// unprepared reports whether the group has a change to get, or a node to replace and something to do before that.
func (g *group) unprepared() bool {
	if g.Change != nil {
		return true
	}
	lacksPreparation := g.baseline == nil || g.Unprepared
	return lacksPreparation && g.has((*unit).waiting)
}

func (g *group) prepareMove() rollout.Move {
	summary := "Prepare " + g.name
	if g.Change != nil {
		summary = fmt.Sprintf("Point %s at %s", g.name, g.Version)
	}
	return rollout.Move{ID: "prepare/" + g.ID, Summary: summary, Detail: rollout.Pack(detail{Stage: prepareStage, Group: g.ID})}
}

// A share is one of a group's two budgets in one wave: that of its healthy nodes, or that of its repairs.
type share struct {
	slot    rollout.Slot
	repairs bool
}

func (v *view) claimOn(g *group, budget share) rollout.Claim {
	if budget.repairs {
		return rollout.Claim{Of: "repairs in " + g.name, Count: 1, Limit: v.repairLimit(g, budget.slot)}
	}
	return rollout.Claim{Of: g.name, Count: 1, Limit: v.limit(g, budget.slot)}
}

// offersIn lists the moves of one group.
func (v *view) offersIn(g *group) []rollout.Move {
	var moves []rollout.Move
	surge, surgeDue := v.surgeMove(g)
	if surgeDue {
		moves = append(moves, surge)
	}
	zoneSizes := g.zoneSizes()
	for _, next := range v.picksOf(g, surgeDue || v.flying(surge.ID)) {
		u := next.unit
		// A node that is cordoned already gets its room within its own move.
		roomComesFirst := g.needsRoom(u) && !u.interrupted()
		switch {
		case roomComesFirst && v.awaitsBatch(g, u):
		case roomComesFirst && u.cramped:
			moves = append(moves, g.reserveMove(u, next.claim))
		default:
			moves = append(moves, v.replaceMove(g, u, zoneSizes[u.zone], next.claim))
		}
	}
	return moves
}

// A pick is a unit that could go next, with what it would take of the budget.
type pick struct {
	unit  *unit
	claim rollout.Claim
}

// picksOf lists the units of a group that could go next. Of each wave it lists no more than the budgets could admit.
func (v *view) picksOf(g *group, surging bool) (picks []pick) {
	claims := map[share]rollout.Claim{}
	picked := map[share]int{}
	for _, u := range g.where((*unit).waiting) {
		if u.interrupted() {
			// It is out of service already, so it takes its share of the budget whether or not that has room.
			picks = append(picks, pick{u, rollout.Claim{Of: g.name, Count: 1, Limit: rollout.MaxFlights}})
			continue
		}
		if v.mustWait(u, surging) {
			continue
		}
		budget := share{slot: u.slot, repairs: u.down()}
		if _, known := claims[budget]; !known {
			claims[budget] = v.claimOn(g, budget)
		}
		if picked[budget] < claims[budget].Limit {
			picked[budget]++
			picks = append(picks, pick{u, claims[budget]})
		}
	}
	return picks
}

// mustWait reports whether a unit may not go now, whatever room its budget has.
func (v *view) mustWait(u *unit, surging bool) bool {
	switch {
	case u.BlockedBy != "", u.mayRecover:
		return true
	case u.down():
		return false
	case surging:
		return true
	}
	return u.hostsWorker && v.othersRemain(u.slot)
}

// othersRemain reports whether a wave has a move in flight, or work left on a node that hosts no worker.
func (v *view) othersRemain(slot rollout.Slot) bool {
	if slices.ContainsFunc(v.flights, func(f *flight) bool { return f.Wave == slot.Name }) {
		return true
	}
	other := func(u *unit) bool { return u.slot == slot && u.waiting() && !u.hostsWorker }
	return slices.ContainsFunc(v.groups, func(g *group) bool { return g.has(other) })
}

// surgeMove grows the group once, ahead of its first drain. The nodes that go last give the growth back. The move has
// its ID even if it is not due.
func (v *view) surgeMove(g *group) (move rollout.Move, due bool) {
	move.ID = "surge/" + g.ID
	needsCover := func(u *unit) bool { return u.waiting() && u.wouldDisrupt() }
	surplus := min(v.maxSurge(g), g.count(needsCover))
	atRest := len(g.flights) == 0 && g.Missing <= 0 && !g.has((*unit).down)
	if surplus <= g.Surplus || !atRest {
		return move, false
	}
	move.Wave = g.first(needsCover).slot.Name
	move.Summary = fmt.Sprintf("Add %s to %s", rollout.Count(surplus-g.Surplus, "node"), g.name)
	move.Detail = rollout.Pack(detail{Stage: surgeStage, Group: g.ID, Surplus: surplus})
	return move, true
}

// wouldDisrupt reports whether the unit's move would take a healthy node out of service.
func (u *unit) wouldDisrupt() bool { return u.due && u.ready() && !u.asked() }

// replaceMove returns the move that replaces a unit, at its first stage. inZone is how many members its zone has.
func (v *view) replaceMove(g *group, u *unit, inZone int, claim rollout.Claim) rollout.Move {
	own := detail{
		Stage:  cordonStage,
		Group:  g.ID,
		Member: u.ID,
		Zone:   u.zone,
		Repair: u.down() && !u.interrupted(),
		Size:   len(g.units),
		Began:  v.now,
		Since:  v.now,
	}
	if u.zone != unknownZone {
		own.InZone = inZone
	}
	if u.mark != nil {
		// The move goes on for the member that was cordoned, of which this one may be the successor.
		own.Member = u.mark.Member
	}
	move := rollout.Move{
		ID:       "replace/" + own.Member,
		Summary:  g.summary(u),
		Wave:     u.slot.Name,
		Unit:     u.name,
		Disrupts: u.wouldDisrupt(),
		Mends:    u.interrupted() || u.down(),
		Claims:   []rollout.Claim{claim},
		Lock:     rollout.Exclusive,
	}
	if u.slot.HasNoZone() && !u.interrupted() {
		move.Claims = append(move.Claims, rollout.NoZoneClaim())
	}
	if u.Node != nil {
		own.Node = u.Node.Name
		move.Object = rollout.Object{APIVersion: "v1", Kind: "Node", Name: u.Node.Name, UID: string(u.Node.UID)}
	}
	move.Detail = rollout.Pack(own)
	return move
}

func (g *group) summary(u *unit) string {
	summary := "Replace " + u.name
	switch {
	case g.Mode.SpansTwoPools():
		summary = "Move the pods off " + u.name
	case g.Mode.KeepsNode():
		summary = fmt.Sprintf("Run %s on %s", g.Version, u.name)
	case u.due && !u.Outdated && !u.original:
		summary = "Remove the spare node " + u.name
	}
	summary += " of " + g.name
	if strings.HasPrefix(u.slot.Name, "zone ") {
		summary += " in " + u.slot.Name
	}
	return summary
}
