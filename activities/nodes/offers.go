package nodes

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"stagger.dev/stagger/activities/kube"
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
		moves = append(moves, rollout.Move{
			ID: string(tidyStage), Summary: "Taint the outdated nodes, and no others", Detail: rollout.Pack(detail{Stage: tidyStage}),
		})
	}
	if len(moves) == 0 {
		for _, g := range v.groups {
			moves = append(moves, v.offersIn(g)...)
		}
	}
	return slices.DeleteFunc(moves, func(m rollout.Move) bool { return v.flying(m.ID) })
}

func (v *view) flying(id string) bool {
	return slices.ContainsFunc(v.flights, func(f *flight) bool { return f.ID == id })
}

func (g *group) unprepared() bool {
	return g.Change != nil || (g.baseline == nil || g.Unprepared) && g.count((*unit).waiting) > 0
}

func (g *group) prepareMove() rollout.Move {
	summary := "Prepare " + g.name
	if g.Change != nil {
		summary = fmt.Sprintf("Point %s at %s", g.name, g.Version)
	}
	return rollout.Move{ID: "prepare/" + g.ID, Summary: summary, Detail: rollout.Pack(detail{Stage: prepareStage, Group: g.ID})}
}

func (v *view) offersIn(g *group) []rollout.Move {
	var moves []rollout.Move
	surge, surgeDue := v.surgeMove(g)
	if surgeDue {
		moves = append(moves, surge)
	}
	surging := surgeDue || v.flying(surge.ID)
	// offered keeps each wave's moves to as many as its budgets could admit.
	type share struct {
		slot rollout.Slot
		of   string
	}
	limits, offered, zoneSizes := map[share]int{}, map[share]int{}, g.zoneSizes()
	for _, u := range g.units {
		if !u.waiting() || u.Hold != "" && !u.stray() {
			continue
		}
		of, limit := g.name, v.limit
		switch {
		case u.stray():
			moves = append(moves, v.replaceMove(g, u, zoneSizes[u.zone], rollout.Claim{Of: of, Count: 1, Limit: rollout.MaxFlights}))
			continue
		case u.mayRecover:
			continue
		case g.isDown(u):
			of, limit = "repairs in "+g.name, v.repairLimit
		case surging, u.hostsWorker && v.othersRemain(u):
			continue
		}
		key := share{u.slot, of}
		if _, known := limits[key]; !known {
			limits[key] = limit(g, u.slot)
		}
		if offered[key] < limits[key] {
			offered[key]++
			moves = append(moves, v.replaceMove(g, u, zoneSizes[u.zone], rollout.Claim{Of: of, Count: 1, Limit: limits[key]}))
		}
	}
	return moves
}

// othersRemain reports whether the unit's wave has work left on nodes that host no worker.
func (v *view) othersRemain(host *unit) bool {
	return slices.ContainsFunc(v.flights, func(f *flight) bool { return f.Wave == host.slot.Name }) ||
		slices.ContainsFunc(v.groups, func(g *group) bool {
			return g.count(func(u *unit) bool { return u.waiting() && !u.hostsWorker && u.slot == host.slot }) > 0
		})
}

// surgeMove grows the group once, ahead of its first drain. The nodes that go last give the growth back.
func (v *view) surgeMove(g *group) (move rollout.Move, due bool) {
	move.ID = "surge/" + g.ID
	healthy := func(u *unit) bool { return u.waiting() && u.due && u.ready() && !u.asked() }
	surplus := min(v.maxSurge(g), g.count(healthy))
	if surplus <= g.Surplus || len(g.flights) > 0 || g.Missing > 0 || g.count(g.isDown) > 0 {
		return move, false
	}
	move.Wave = g.units[slices.IndexFunc(g.units, healthy)].slot.Name
	move.Summary = fmt.Sprintf("Add %s to %s", rollout.Count(surplus-g.Surplus, "node"), g.name)
	move.Detail = rollout.Pack(detail{Stage: surgeStage, Group: g.ID, Surplus: surplus})
	return move, true
}

func (v *view) replaceMove(g *group, u *unit, inZone int, claim rollout.Claim) rollout.Move {
	now := time.Now()
	d := detail{
		Stage: cordonStage, Group: g.ID, Member: u.ID, Zone: u.zone, Size: len(g.units), Began: now, Since: now,
		Repair: g.isDown(u) && !u.stray(),
	}
	if u.zone != unknownZone {
		d.InZone = inZone
	}
	move := rollout.Move{
		Wave: u.slot.Name, Unit: u.name, Disrupts: u.due && u.ready() && !u.asked(), Lock: rollout.Exclusive,
		Summary: v.summary(g, u), Claims: []rollout.Claim{claim}, Mends: u.stray() || g.isDown(u),
	}
	if u.slot.Name == rollout.NoZone && !u.stray() {
		move.Claims = append(move.Claims, rollout.NoZoneClaim())
	}
	if u.mark != nil {
		d.Member = u.mark.Member
	}
	if u.Node != nil {
		d.Node = u.Node.Name
		move.Object = rollout.Object{APIVersion: "v1", Kind: "Node", Name: u.Node.Name, UID: string(u.Node.UID)}
	}
	move.ID, move.Detail = "replace/"+d.Member, rollout.Pack(d)
	return move
}

func (v *view) summary(g *group, u *unit) string {
	summary := "Replace " + u.name
	switch {
	case g.InPlace:
		summary = fmt.Sprintf("Run %s on %s", g.Version, u.name)
	case u.due && !u.Outdated && !u.original:
		summary = "Remove the spare node " + u.name
	}
	if summary += " of " + g.name; strings.HasPrefix(u.slot.Name, "zone ") {
		summary += " in " + u.slot.Name
	}
	return summary
}

// hintsFor keeps the autoscaler from removing the idle nodes that a surge has added.
func (g *group) hintsFor(u *unit) hints {
	return hints{tainted: u.due, kept: g.Autoscaled && g.Surplus > 0 && !u.original && !u.due}
}

// messy reports whether tidying would change the unit's node.
func (v *view) messy(g *group, u *unit) bool {
	if u.Node == nil || u.Leaving || u.flight != nil {
		return false
	}
	return g.hintsFor(u).lackedBy(u.Node, v.owner) || v.abandoned(u)
}

// abandoned reports whether a unit was skipped in the middle of its drain.
func (v *view) abandoned(u *unit) bool {
	return u.skipped && u.mark != nil && u.mark.By == v.owner && !u.asked() && kube.NodeReady(u.Node)
}

func (v *view) untidy() bool {
	return len(v.orphanedStops()) > 0 || slices.ContainsFunc(v.groups, func(g *group) bool {
		return g.count(func(u *unit) bool { return v.messy(g, u) }) > 0
	})
}
