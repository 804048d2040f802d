package workloads

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// act is what a move does.
type act string

const (
	// store put the manifests in the rollback record. A rollout of the first release may still have one in flight.
	store act = "store"
	// write does an operation, and is complete once that shows.
	write act = "write"
	// roll does an operation, if it has one, and is complete once the workload's controller has replaced the pods.
	roll act = "roll"
	// restrain keeps a workload's controller from replacing its pods.
	restrain act = "restrain"
	// evict replaces a healthy pod, and repair a broken one.
	evict  act = "evict"
	repair act = "repair"
	// prepare has the guards do what must come before a pod can go, such as a reparent. It stops no pod.
	prepare act = "prepare"
)

// detail is the tier's own account of a move.
type detail struct {
	Act       act                `json:"act"`
	Target    changes.Target     `json:"target,omitzero"`
	Operation *changes.Operation `json:"step,omitempty"`
	// Restraint is what a restrain puts on the workload, and Releases says that a roll lifts it after its operation.
	Restraint apps.Restraint `json:"restraint,omitempty"`
	Releases  bool           `json:"releases,omitempty"`
	// Site keeps a unit in its wave while it has no pod, or has one elsewhere.
	Site site `json:"site,omitzero"`
	// Place, Pod and UID identify the pod to stop.
	Place string    `json:"place,omitempty"`
	Pod   string    `json:"pod,omitempty"`
	UID   types.UID `json:"uid,omitempty"`
	// Follows says that the eviction is started beside the write of its workload's template, and has to wait for that.
	Follows bool `json:"follows,omitempty"`
}

func (t *task) writeMove(operation changes.Operation, history changes.History) rollout.Move {
	return rollout.Move{
		ID:      fmt.Sprintf("write %s #%d", operation.Target.Key(), operation.Index),
		Summary: t.describe(operation, history),
		Object:  operation.Target.Object(),
		Detail:  rollout.Pack(detail{Act: write, Target: operation.Target, Operation: &operation}),
	}
}

// describe words an operation as the summary of a move.
func (t *task) describe(operation changes.Operation, history changes.History) string {
	name := t.nameOf(operation.Target)
	switch {
	case operation.Purpose == changes.Prepare:
		return "Switch the strategy of " + name
	case operation.Purpose == changes.Adopt:
		return "Record the pending change of " + name
	case operation.Purpose == changes.Change:
		return "Apply the change to " + name
	case operation.Undone == changes.Prepare:
		return "Restore the strategy of " + name
	case operation.Undone == changes.Adopt:
		return "Record the revert of " + name
	case !undoesCreation(operation, history):
		return "Restore " + name
	case operation.Target.HoldsData():
		return "Leave " + name + ", which may hold data"
	}
	return "Take back the creation of " + name
}

// undoesCreation reports whether an undo goes back to before its object existed.
func undoesCreation(undo changes.Operation, history changes.History) bool {
	oldest := undo.Undoes[len(undo.Undoes)-1]
	return history.Entries[oldest].Creates
}

// withUID adds the workload's UID to a move, without which `kubectl describe` doesn't show its Event.
func (m *member) withUID(move rollout.Move) rollout.Move {
	if m.state != nil {
		move.Object.UID = string(m.state.Object.GetUID())
	}
	return move
}

// podMove evicts or repairs the pod of a place.
func (t *task) podMove(m *member, p *apps.Place, how act, at site) rollout.Move {
	own := podDetail(m, p, how, at)
	own.Follows = m.due != nil
	move := rollout.Move{
		ID:      fmt.Sprintf("replace %s %s", p.Pod.Name, p.Pod.UID),
		Summary: "Replace " + m.state.Name(p),
		Unit:    t.unitOf(m.Target, p.Key),
		Object:  apps.PodObject(p.Pod),
		Timeout: t.timeoutOf(m.state.Workload),
		Detail:  rollout.Pack(own),
	}
	if how == repair {
		move.Summary = "Replace the broken pod " + m.state.Name(p)
		move.Mends = true
	} else {
		move.Disrupts = true
		move.Lock = rollout.Shared
	}
	if m.Target.Kind == apps.DaemonSet {
		move.Summary += " on node " + p.Key
	}
	if at.Zone != "" {
		move.Summary += " in zone " + at.Zone
	}
	return move
}

func podDetail(m *member, p *apps.Place, how act, at site) detail {
	return detail{Act: how, Target: m.Target, Site: at, Place: p.Key, Pod: p.Pod.Name, UID: p.Pod.UID}
}

// rollMove does what a workload is due, if anything, and follows its controller as that replaces the pods.
func (t *task) rollMove(m *member, count podCount) rollout.Move {
	move := m.withUID(rollout.Move{
		ID:      "roll " + m.Target.Key(),
		Summary: "Follow the rollout of " + m.name,
		Unit:    m.name,
		Object:  m.Target.Object(),
		Mends:   count.hasBroken(),
		Detail:  rollout.Pack(detail{Act: roll, Target: m.Target, Operation: m.due, Releases: m.releases(), Site: count.site}),
	})
	move.RestartsNothing = count.outdated == 0
	if m.due != nil {
		move.ID += fmt.Sprintf(" #%d", m.due.Index)
	}
	if m.rewrites() {
		move.Summary = t.describe(*m.due, m.history)
	}
	if m.rewrites() || m.releases() {
		// A Deployment in a wave of its own is repaired whatever else is down. Its own maxUnavailable counts its broken pods.
		isRepair := count.hasBroken() && count.site.Spread && m.Target.Kind == apps.Deployment
		move.Disrupts = count.up > 0 && !isRepair
	}
	if m.state == nil {
		move.Summary = "Create " + m.name
		return move
	}
	move.Timeout = t.timeoutOf(m.state.Workload)
	switch {
	case m.releases() && !m.rewrites():
		move.Summary = "Release " + m.name
	case m.writeStopsPods() && !t.Goal.Undo:
		move.Summary = "Roll " + m.name
	}
	return move
}
