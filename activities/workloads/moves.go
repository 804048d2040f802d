package workloads

import (
	"fmt"
	"strings"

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
	// write takes a step, and is complete once that shows.
	write act = "write"
	// roll takes a step, if it has one, and is complete once the workload's controller has replaced the pods.
	roll act = "roll"
	// evict replaces a healthy pod, and repair a broken one.
	evict  act = "evict"
	repair act = "repair"
	// prepare has the guards do what must come before a pod can go, such as a reparent.
	prepare act = "prepare"
)

// detail is the tier's own account of a move.
type detail struct {
	Act    act                `json:"act"`
	Target changes.Target     `json:"target,omitzero"`
	Step   *changes.Operation `json:"step,omitempty"`
	// Site keeps a unit in its wave while it has no pod, or has one elsewhere.
	Site site `json:"site,omitzero"`
	// Place, Pod and UID identify the pod to remove.
	Place string    `json:"place,omitempty"`
	Pod   string    `json:"pod,omitempty"`
	UID   types.UID `json:"uid,omitempty"`
	// Follows says that the eviction is started beside the write of its workload's template, and has to wait for that.
	Follows bool `json:"follows,omitempty"`
}

func writeMove(step changes.Operation, history changes.History) rollout.Move {
	return rollout.Move{
		ID:      fmt.Sprintf("write %s #%d", step.Target.Key(), step.Index),
		Summary: describeStep(step, history),
		Object:  step.Target.Object(),
		Detail:  rollout.Pack(detail{Act: write, Target: step.Target, Step: &step}),
	}
}

func describeStep(step changes.Operation, history changes.History) string {
	switch {
	case step.Purpose == changes.Prepare:
		return "Switch the strategy of " + step.Target.String()
	case step.Purpose == changes.Adopt:
		return "Record the pending change of " + step.Target.String()
	case step.Purpose == changes.Change:
		return "Apply the change to " + step.Target.String()
	case step.Undone == changes.Prepare:
		return "Restore the strategy of " + step.Target.String()
	case step.Undone == changes.Adopt:
		return "Record the revert of " + step.Target.String()
	case history.Entries[step.Undoes[len(step.Undoes)-1]].Creates && step.Target.HoldsData():
		return "Leave " + step.Target.String() + ", which may hold data"
	case history.Entries[step.Undoes[len(step.Undoes)-1]].Creates:
		return "Take back the creation of " + step.Target.String()
	}
	return "Restore " + step.Target.String()
}

// chore offers a step that disturbs no pod, and so needs no wave.
func (s *survey) chore(m *member, step changes.Operation) {
	s.await(m.name + " to be written")
	// A pod that restarts with the restored template would keep whatever configuration it found.
	awaitsConfiguration := s.Goal.Undo && s.held != ""
	if !s.writing(m) && !awaitsConfiguration {
		s.chores = append(s.chores, m.identified(writeMove(step, m.history)))
	}
}

// identified adds the workload's UID to a move, without which `kubectl describe` doesn't show its Event.
func (m *member) identified(move rollout.Move) rollout.Move {
	if m.state != nil {
		move.Object.UID = string(m.state.Object.GetUID())
	}
	return move
}

func (s *survey) podMove(m *member, p *apps.Place, how act, at site) rollout.Move {
	move := rollout.Move{
		ID:      fmt.Sprintf("replace %s %s", p.Pod.Name, p.Pod.UID),
		Summary: "Replace " + p.Pod.Name,
		Unit:    unitOf(m, p),
		Object:  apps.PodObject(p.Pod),
		Timeout: s.timeoutOf(m.state.Workload),
		Detail:  rollout.Pack(detail{Act: how, Target: m.Target, Site: at, Place: p.Key, Pod: p.Pod.Name, UID: p.Pod.UID, Follows: m.due != nil}),
	}
	if how == repair {
		move.Summary, move.Mends = "Replace the broken pod "+p.Pod.Name, true
	} else {
		move.Disrupts, move.Lock = true, rollout.Shared
	}
	if m.Target.Kind == apps.DaemonSet {
		move.Summary += " on node " + p.Key
	}
	if at.Zone != "" {
		move.Summary += " in zone " + at.Zone
	}
	return move
}

// unitOf names a pod for `resume --skip-unit`. A DaemonSet's goes by its node, since each replacement has another name.
func unitOf(m *member, p *apps.Place) string {
	if m.Target.Kind == apps.DaemonSet {
		return m.Target.Name + "@" + p.Key
	}
	return p.Key
}

func (t *tier) skipsPod(m *member, p *apps.Place) bool {
	for _, unit := range t.Skip {
		unit = strings.TrimPrefix(unit, "pod/")
		if name, node, found := strings.Cut(unit, "@"); found && name == m.Target.Name && node == p.Key ||
			m.Target.Kind == apps.StatefulSet && unit == p.Key || p.Pod != nil && unit == p.Pod.Name {
			return true
		}
	}
	return false
}
