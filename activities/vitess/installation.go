package vitess

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// installation is what the cluster says about a Vitess tier, measured against the goal.
type installation struct {
	groups         []*group
	control, gates []*service
	// tabletPods is by name.
	tabletPods map[string]*corev1.Pod
	gatePods   []*corev1.Pod
	// nextMySQL has the MySQL image of each tablet pod's successor.
	nextMySQL map[string]string

	// change is what must be written before anything else: the change to a VitessCluster.
	change []write
	// blocker and failure hold the whole tier.
	blocker *rollout.Blocker
	failure *rollout.Failure
	// irreversible says why the change can't be taken back, as far as that is known without vtctld.
	irreversible string
	// unreached is the error of a vtctld that a rollback can't ask. Only the tablets wait for it.
	unreached error
	notes     []string

	// generation is the VitessCluster's.
	generation int64
	levels     levels
	// before is set in a rollback under the operator.
	before *baseline
}

// group is the pods of one shard.
type group struct {
	name shard.Name
	// While the shard is sealed, Outdated says what its pods will be once it is open.
	pods []shard.Pod
	// opening is what must be written so that a new pod gets the change. It is put off until the shard's turn, so that a
	// pod that restarts by itself before then comes back as it was.
	opening
	// settling says what a controller has yet to do before Outdated can be trusted.
	settling string
	// undrainable says why the operator would not restart a released pod yet.
	undrainable string
}

// service is a Deployment that Kubernetes rolls: a cell's gates, or a control component.
type service struct {
	*apps.State
	// cell is set for gates, and perShard for VTOrc, whose change arrives only with its shard's.
	cell     string
	perShard bool
	opening
	settling string
	// ignored marks one that is skipped, or that a rollback leaves alone.
	ignored bool
	// stray marks one to which a rollback has handed something else than it had before.
	stray bool
}

// opening is the writes that hand a change to some pods' controller.
type opening struct {
	writes []write
	// release is an object that the operator holds a change for.
	release metav1.Object
}

func (o opening) sealed() bool { return len(o.writes) > 0 || o.release != nil }

// write is a step of the rollback record, with the edit that it makes.
type write struct {
	step changes.Operation
	edit changes.Edit
	// begun says that the step is a Change whose outcome is unknown.
	begun bool
}

func (t *tier) read(ctx context.Context) (*installation, error) {
	histories, err := changes.Open(t.cluster, t.Request).Read(ctx)
	if err != nil {
		return nil, err
	}
	in := &installation{tabletPods: map[string]*corev1.Pod{}, nextMySQL: map[string]string{}}
	if t.hasOperator() {
		err = t.readOperator(ctx, in, histories)
	} else {
		err = t.readPlain(ctx, in, histories)
	}
	slices.SortFunc(in.groups, func(a, b *group) int { return a.name.Compare(b.name) })
	return in, err
}

// plot returns what has yet to be written to an object. patch is the plan's change, or nil if the object has it, and
// pending says that it carries a change which has not been rolled.
func (t *tier) plot(in *installation, history changes.History, object metav1.Object, patch plan.Document, pending bool) []write {
	pin := history.Pin(t.Goal)
	if pin != nil && pin.Lags(object) {
		in.block("the cache to show "+history.Target.String(), false)
		return nil
	}
	if t.Goal.Undo {
		return in.plotUndo(history, object)
	}
	switch {
	case pin != nil:
		// Another change has passed neither the preflight nor the first wave.
		if failure := pin.Superseded(history.Target, object); failure != nil {
			in.failure = failure
		}
		return nil
	case patch != nil || history.Unfinished(changes.Change):
		edit := changes.Edit{Patch: patch, OverrideGitOps: t.spec.OverrideGitOps}
		return []write{{history.Next(changes.Change), edit, history.Unfinished(changes.Change)}}
	case pending:
		return []write{{step: history.Next(changes.Adopt)}}
	}
	return nil
}

func (in *installation) plotUndo(history changes.History, object metav1.Object) []write {
	step, left := history.NextUndo()
	if !left {
		return nil
	}
	if adopted := history.Entries[step.Undoes[0]].Receipt; step.Undone == changes.Adopt && adopted != nil &&
		adopted.Fingerprint == changes.Fingerprint(object) {
		in.block("the change to "+history.Target.String()+" to be reverted, since Stagger did not make it", true)
		return nil
	}
	return []write{{step: step}}
}

// rewrites reports whether the writes alter what the pods should run.
func rewrites(writes []write) bool {
	return slices.ContainsFunc(writes, func(w write) bool { return w.step.Purpose == changes.Change || w.step.Undone == changes.Change })
}

func (in *installation) block(waitsFor string, patient bool) {
	if in.blocker == nil {
		in.blocker = &rollout.Blocker{WaitsFor: waitsFor, Patient: patient}
	}
}

// awaitRevert holds a rollback that would hand on an edit which no preflight has seen.
func (in *installation) awaitRevert(target changes.Target, stray string) {
	in.block(target.String()+" to be reverted in full, since "+stray+" would not get back what it had; "+
		"to roll what is there now, run a plan with --replace", true)
}

func (in *installation) group(name shard.Name) *group {
	if i, found := slices.BinarySearchFunc(in.groups, name, func(g *group, name shard.Name) int { return g.name.Compare(name) }); found {
		return in.groups[i]
	}
	return nil
}

func (in *installation) service(name string) *service {
	for _, s := range slices.Concat(in.gates, in.control) {
		if s.Target.Name == name {
			return s
		}
	}
	return nil
}

func isOutdated(pod shard.Pod) bool { return pod.Outdated && !pod.Skipped }

func (g *group) hasWork() bool {
	return g.sealed() || g.settling != "" || slices.ContainsFunc(g.pods, isOutdated)
}

// halfRolled reports whether the shard runs two versions.
func (g *group) halfRolled() bool {
	return slices.ContainsFunc(g.pods, isOutdated) && slices.ContainsFunc(g.pods, func(p shard.Pod) bool { return !p.Outdated })
}

// stale reports whether the Deployment has pods of another template than its present one.
func (s *service) stale() bool {
	return slices.ContainsFunc(s.Places, func(p apps.Place) bool { return !p.Updated })
}

func (s *service) hasWork() bool {
	return !s.ignored && (s.sealed() || s.settling != "" || !s.Observed || s.stale())
}
