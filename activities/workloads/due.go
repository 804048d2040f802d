package workloads

import (
	"cmp"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// member is one workload of the tier, compared with the goal.
type member struct {
	workloadFacts
	name string
	goal rollout.Goal
	// pin is the template as this tier last set or adopted it.
	pin *changes.Receipt

	// restraint must be put on the workload before anything else is done to it.
	restraint apps.Restraint
	// switching changes the workload's strategy: before all else, or in a rollback after all else.
	switching *changes.Operation
	// due must be done before any pod is replaced.
	due *changes.Operation
	// awaits is the change, or the revert, that somebody else has to make first.
	awaits string
	// templateToCome says that the present template is not the goal's yet, so that its pods are outdated.
	templateToCome bool
	// untouched marks a workload that a rollback has no business with.
	untouched bool
	// kept holds the revisions that a rollback leaves running.
	kept []string
	// failure halts the rollout, and note is for its result.
	failure *rollout.Failure
	note    string

	// leaders holds the places of the outdated pods that a guard wants to go last.
	leaders map[string]bool
	// leadersUnknown is the guards' outage or failure, if they could not say. No healthy pod is replaced then.
	leadersUnknown *answer
}

// compare works out what a workload is due.
func (t *task) compare(read workloadFacts) *member {
	m := &member{workloadFacts: read, name: t.nameOf(read.Target), goal: t.Goal, pin: read.history.Pin(t.Goal)}
	if m.state != nil {
		m.state.Prefix = t.prefixOf(m.Target)
	}
	if m.state != nil && m.pin != nil {
		m.state.CountFallen(m.pin.At)
	}
	switch {
	case t.Goal.Withhold != "":
		m.pin = nil
	case t.Goal.Undo:
		t.aimBack(m)
	default:
		t.aimForward(m)
	}
	m.restraint = t.restraintDue(m)
	pinned := m.state != nil && m.pin != nil && m.pin.UID != ""
	if pinned && m.due == nil && m.awaits == "" && !m.deleting() {
		// A cache that doesn't show our write yet shows a controller that has observed the template before it.
		m.state.Observed = m.state.Observed && !m.pin.Lags(m.state.Object)
		if !t.revertedAgain(m) {
			m.failure = cmp.Or(m.failure, m.pin.Superseded(m.Target, m.state.Object))
		}
	}
	return m
}

// checksSync reports whether a workload's images have to be compared with those that the plan expects.
func (t *task) checksSync(read workloadFacts) bool {
	if t.spec.Expect == nil || t.Goal.Withhold != "" {
		return false
	}
	return t.Goal.Undo || read.history.Pin(t.Goal) == nil
}

// needsDryRun reports whether aimForward will come to the effect of the plan's edit on a workload that exists.
func (t *task) needsDryRun(read workloadFacts) bool {
	if t.Goal.Undo || t.Goal.Withhold != "" || read.unsynced != "" || read.history.Made(changes.Change) != nil {
		return false
	}
	switching, _ := t.strategySwitch(read)
	return switching == nil || !switchStopsPods(read.state)
}

// aimForward works out what a workload is due on the way to the plan's change.
func (t *task) aimForward(m *member) {
	if m.state == nil {
		if m.Manifest == nil || m.history.Made(changes.Change) != nil {
			m.failure = rollout.Fail(m.name, "does not exist in namespace %s", m.Target.Namespace)
		}
		m.due = new(m.history.Next(changes.Change))
		m.templateToCome = true
		return
	}
	m.switching, m.failure = t.strategySwitch(m.workloadFacts)
	switch {
	case m.switching != nil && switchStopsPods(m.state):
		// Such a switch disrupts, so it waits for its wave as a change does.
		m.due = m.switching
		m.switching = nil
	case m.unsynced != "":
		m.awaits = m.unsynced
		m.templateToCome = true
	default:
		pending := m.state.Observed && hasOldPods(m.state)
		m.due = m.history.DueForward(changes.Seen{EditDiffers: m.effect.Differs, Pending: pending})
		m.templateToCome = m.due != nil && m.due.Purpose == changes.Change && m.effect.Rolls
	}
}

// strategySwitch returns the operation that gives a workload the strategy that the change needs, if it lacks that. It
// fails if somebody has taken back the switch.
func (t *task) strategySwitch(read workloadFacts) (*changes.Operation, *rollout.Failure) {
	wanted := t.switchTo(read.object, read.state.Workload)
	made := read.history.Made(changes.Prepare)
	switch {
	case wanted != "" && made != nil && !made.Receipt.Lags(read.state.Object):
		return nil, rollout.Fail(t.nameOf(read.Target),
			"is superseded: somebody switched it from %s back to %s; switch it again and resume", wanted, read.state.Strategy)
	case wanted != "" || read.history.Unfinished(changes.Prepare):
		return new(read.history.Next(changes.Prepare)), nil
	}
	return nil, nil
}

// switchStopsPods reports whether a Deployment is in the middle of a rolling update, where the switch to Recreate alone
// stops the old pods.
func switchStopsPods(state *apps.State) bool {
	return state.Target.Kind == apps.Deployment && hasOldPods(state)
}

// hasOldPods reports whether some pod lacks the workload's present template.
func hasOldPods(state *apps.State) bool { return slices.ContainsFunc(state.Places, isOld) }

func isOld(p apps.Place) bool { return !p.Updated }

// aimBack works out what a workload is due in a rollback.
func (t *task) aimBack(m *member) {
	if m.history.Spared() {
		m.state = nil
	}
	touched := m.history.Touched()
	stillExpected := t.spec.Expect != nil && m.unsynced == ""
	switch {
	case m.state == nil && touched && !m.history.Entries[0].Creates:
		m.note = m.name + " no longer exists, so it was not rolled back"
	case m.state == nil:
	case !touched && stillExpected:
		m.note = m.name + " has the expected images, but Stagger rolled none of its pods, so the rollback leaves it"
	default:
		m.aimAtUndo(stillExpected)
	}
	// A workload that only had its strategy switched, say, has no pod to take back.
	everRolled := slices.ContainsFunc(m.history.Entries, func(e changes.Entry) bool { return e.Rolls || e.Purpose == changes.Adopt })
	noPodAffected := !everRolled && m.due == nil
	m.untouched = !touched || noPodAffected
	m.kept = m.history.Outdated()
}

func (m *member) aimAtUndo(stillExpected bool) {
	undo, awaitsRevert := m.history.DueBack(m.state.Object, stillExpected)
	switch {
	case awaitsRevert:
		m.awaits = changes.AwaitedRevert(m.Target)
		m.templateToCome = true
	case undo == nil:
	case undo.Undone == changes.Prepare:
		m.switching = undo
	default:
		m.due = undo
		m.templateToCome = slices.ContainsFunc(undo.Undoes, func(i int) bool { return m.history.Entries[i].Rolls })
	}
}

// outdated reports whether a place's pod has to be replaced to reach the goal.
func (m *member) outdated(p *apps.Place) bool {
	if m.untouched {
		return false
	}
	version := changes.PodVersion{Current: p.Updated}
	if p.Pod != nil && len(m.kept) > 0 {
		version.Revision = apps.Revision(p.Pod)
	}
	if !m.templateToCome && m.pin == nil && !m.state.Observed && m.Target.Kind != apps.Deployment {
		// The template may have changed a moment ago. Taking the workload for rolled would let a later wave go first.
		version.Current = false
	}
	return changes.MustReplace(version, m.goal, m.templateToCome, m.kept)
}

// deleting reports whether a rollback is removing a workload that the rollout created.
func (m *member) deleting() bool {
	if m.state == nil || len(m.history.Entries) == 0 {
		return false
	}
	last := &m.history.Entries[len(m.history.Entries)-1]
	return last.Deletes && last.Receipt != nil && last.Receipt.UID == m.state.Object.GetUID()
}

// createsGoalPods reports whether a pod that is created now is one of the goal's, and can be told for one.
func (m *member) createsGoalPods() bool {
	return m.state != nil && m.state.Observed && m.due == nil && m.awaits == "" && !m.untouched
}

// hasStrategy reports whether the workload's strategy is as the change needs it. A rollback restores it last.
func (m *member) hasStrategy() bool { return m.switching == nil || m.switching.Purpose == changes.Undo }

// rewrites reports whether the operation that is due writes to the workload, and does not only record what others wrote.
func (m *member) rewrites() bool { return m.due != nil && m.due.Rewrites() }

// writeStopsPods reports whether the roll of an existing workload gives it another template, or releases the one it has.
func (m *member) writeStopsPods() bool {
	writesTemplate := m.rewrites() && m.templateToCome && m.state != nil
	return writesTemplate || m.releases()
}

// readyToRoll reports whether the workload has the strategy and the restraint that it needs first.
func (m *member) readyToRoll() bool { return m.hasStrategy() && m.restraint == apps.Free }

// since is when the tier set or adopted the template. It is zero if it has not.
func (m *member) since() time.Time {
	if m.pin == nil {
		return time.Time{}
	}
	return m.pin.At
}

// countsAsUp reports whether a pod is available, or on a node that joined too late to be waited for.
func (m *member) countsAsUp(p *apps.Place) bool { return p.Available || m.state.Newcomer(p, m.since()) }
