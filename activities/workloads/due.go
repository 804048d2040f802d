package workloads

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// member is one workload of the tier, compared with the goal.
type member struct {
	object
	name    string
	rank    int
	history changes.History
	// state is nil while the workload doesn't exist.
	state *apps.State

	// switching changes the workload's strategy: before all else, or in a rollback after all else.
	switching *changes.Operation
	// due must be taken before any pod is replaced.
	due *changes.Operation
	// awaits is the change, or the revert, that somebody else has to make first.
	awaits string
	// unsynced says which expected image the workload doesn't have. It is not worked out once a change has been adopted.
	unsynced string
	// behind says that the goal's template is still to come, so that pods of the present one are outdated.
	behind bool
	// pin is the template as this tier last set or adopted it.
	pin *changes.Receipt
	// untouched marks a workload that a rollback has no business with.
	untouched bool
	// kept holds the revisions that a rollback leaves running.
	kept []string
	// overspent says that more pods are down or being evicted than the budget of a wave in flight allows.
	overspent bool
}

func (s *survey) member(ctx context.Context, o object, rank int) (*member, error) {
	m := &member{object: o, name: o.Target.String(), rank: rank, history: s.histories.Of(o.Target)}
	m.pin = m.history.Pin(s.Goal)
	workload, err := apps.Get(ctx, s.cluster, o.Target)
	if err == nil && workload != nil {
		m.state, err = apps.Inspect(ctx, s.cluster, workload, s.now)
	}
	if err == nil && m.state != nil && s.spec.Expect != nil && (m.pin == nil || s.Goal.Undo) {
		m.unsynced, err = s.unsynced(ctx, m)
	}
	if err != nil {
		return nil, err
	}
	if m.state != nil && m.pin != nil {
		m.state.CountFallen(m.pin.At)
	}
	if s.Goal.Undo {
		s.aimBack(m)
	} else {
		err = s.aim(ctx, m)
	}
	if m.state != nil && m.pin != nil && m.pin.UID != "" && m.due == nil && m.awaits == "" && !m.deleting() {
		m.state.Observed = m.state.Observed && !m.pin.Lags(m.state.Object)
		s.failWorkload(m, m.pin.Superseded(m.Target, m.state.Object))
	}
	return m, err
}

// aim works out what a workload is due on the way to the plan's change.
func (s *survey) aim(ctx context.Context, m *member) error {
	changed := m.history.Made(changes.Change)
	if m.state == nil {
		if m.Manifest == nil || changed != nil {
			s.failWorkload(m, rollout.Fail(m.name, "does not exist in namespace %s", m.Target.Namespace))
		}
		m.due, m.behind = new(m.history.Next(changes.Change)), true
		return nil
	}
	s.aimStrategy(m)
	if m.switching != nil && m.Target.Kind == apps.Deployment && slices.ContainsFunc(m.state.Places, isOutdated) {
		// In the middle of a rolling update the switch alone stops the old pods, so it waits for its wave.
		m.due, m.switching = m.switching, nil
		return nil
	}
	if m.unsynced != "" {
		m.awaits, m.behind = m.unsynced, true
		return nil
	}
	if changed == nil {
		effect, err := s.effectOn(ctx, m.object, m.state.Workload)
		if err != nil {
			return err
		}
		if effect.Differs || m.history.Unfinished(changes.Change) {
			m.due, m.behind = new(m.history.Next(changes.Change)), effect.Rolls
			return nil
		}
	}
	ours := changed != nil && changed.Rolls || m.history.Made(changes.Adopt) != nil
	if !ours && (m.history.Unfinished(changes.Adopt) || m.state.Observed && slices.ContainsFunc(m.state.Places, isOutdated)) {
		m.due = new(m.history.Next(changes.Adopt))
	}
	return nil
}

func isOutdated(p apps.Place) bool { return !p.Updated }

func (s *survey) aimStrategy(m *member) {
	wanted, made := s.switchTo(m.object, m.state.Workload), m.history.Made(changes.Prepare)
	switch {
	case wanted != "" && made != nil && !made.Receipt.Lags(m.state.Object):
		s.failWorkload(m, rollout.Fail(m.name, "is superseded: somebody switched it from %s back to %s; switch it again and resume", wanted, m.state.Strategy))
	case wanted != "" || m.history.Unfinished(changes.Prepare):
		m.switching = new(m.history.Next(changes.Prepare))
	}
}

// unsynced says which expected image a workload doesn't have yet, or "".
func (t *tier) unsynced(ctx context.Context, m *member) (string, error) {
	expected := t.spec.Expect.Images
	lacked, err := m.state.Unsynced(ctx, t.ledger, expected)
	if lacked == "" || err != nil {
		return "", err
	}
	return fmt.Sprintf("%s to be synced: container %s has the image %s, not %s", m.name, lacked, m.state.Images()[lacked], expected[lacked]), nil
}

// aimBack works out what a workload is due in a rollback.
func (s *survey) aimBack(m *member) {
	if m.history.Spared() {
		m.state = nil
	}
	m.untouched = !m.history.Touched()
	step, left := m.history.NextUndo()
	switch {
	case m.state == nil && !m.untouched && !m.history.Entries[0].Creates:
		s.note("%s no longer exists, so it was not rolled back", m.name)
	case m.state != nil && m.untouched && s.spec.Expect != nil && m.unsynced == "":
		s.note("%s has the expected images, but Stagger rolled none of its pods, so the rollback leaves it", m.name)
	case m.state == nil, !left:
	case step.Undone == changes.Prepare:
		m.switching = &step
	case step.Undone == changes.Adopt && !s.reverted(m, m.history.Entries[step.Undoes[0]]):
		m.awaits, m.behind = fmt.Sprintf("the change to %s to be reverted, since Stagger did not make it", m.name), true
	default:
		m.due = &step
		m.behind = slices.ContainsFunc(step.Undoes, func(i int) bool { return m.history.Entries[i].Rolls })
	}
	// A workload that only had its strategy switched has no pod to take back.
	m.untouched = m.untouched || !slices.ContainsFunc(m.history.Entries, func(e changes.Entry) bool { return e.Rolls || e.Purpose == changes.Adopt }) && m.due == nil
	m.kept = m.history.Outdated()
}

func (s *survey) reverted(m *member, adoption changes.Entry) bool {
	if adoption.Receipt == nil {
		return true
	}
	if s.spec.Expect != nil && m.unsynced == "" {
		return false
	}
	return adoption.Receipt.Superseded(m.Target, m.state.Object) != nil
}

// deleting reports whether a rollback is removing a workload that the rollout created.
func (m *member) deleting() bool {
	last := len(m.history.Entries) - 1
	return m.state != nil && last >= 0 && m.history.Entries[last].Deletes && m.history.Entries[last].Receipt != nil &&
		m.history.Entries[last].Receipt.UID == m.state.Object.GetUID()
}

// outdated reports whether a place's pod has to be replaced to reach the goal.
func (s *survey) outdated(m *member, p *apps.Place) bool {
	switch {
	case m.untouched, p.Pod != nil && len(m.kept) > 0 && slices.Contains(m.kept, apps.Revision(p.Pod)):
		return false
	case m.behind:
		// In a rollback, a pod that never got the change is as it should be.
		return p.Updated || !s.Goal.Undo
	case m.pin == nil && !m.state.Observed && m.Target.Kind != apps.Deployment:
		// The template may have changed a moment ago. Taking the workload for rolled would let a later wave go first.
		return true
	}
	return !p.Updated
}

// settled reports whether a pod that is created now is one of the goal's, and can be told for one.
func (m *member) settled() bool {
	return m.state != nil && m.state.Observed && m.due == nil && m.awaits == "" && !m.untouched
}

// since is when the tier set or adopted the template. It is zero if it has not.
func (m *member) since() time.Time {
	if m.pin == nil {
		return time.Time{}
	}
	return m.pin.At
}
