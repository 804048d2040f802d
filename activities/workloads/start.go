package workloads

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// templateWait is how long an eviction waits for the write that was started beside it.
const templateWait = 2 * time.Second

// Start may be repeated: a step has its one position in the object's history, and a pod is removed by its UID.
func (k *Kind) Start(ctx context.Context, request rollout.Request, move rollout.Move) (rollout.Outcome, error) {
	d, err := rollout.Unpack[detail](move.Detail)
	if err != nil {
		return rollout.Outcome{}, err
	}
	t, err := k.connect(ctx, request, false)
	switch {
	case err != nil:
		return rollout.Outcome{}, err
	case d.UID != "":
		return k.remove(ctx, t, move, d)
	case d.Step != nil:
		return t.take(ctx, *d.Step)
	}
	return rollout.Outcome{}, nil
}

func (k *Kind) remove(ctx context.Context, t *tier, move rollout.Move, d detail) (rollout.Outcome, error) {
	if d.Follows {
		if waitsFor, err := t.awaitTemplate(ctx, d); waitsFor != "" || err != nil {
			return rollout.Outcome{Declined: waitsFor}, err
		}
	}
	pod, err := t.cluster.Pods(d.Target.Namespace).Get(ctx, d.Pod)
	if gone := pod == nil || pod.UID != d.UID || pod.DeletionTimestamp != nil; gone || err != nil {
		return rollout.Outcome{}, err
	}
	waitsFor, err := t.guards.Clear(ctx, t.stop(pod))
	if d.Act == prepare {
		// The move is followed until the guards wait for nothing.
		return rollout.Outcome{}, err
	}
	if waitsFor != "" || err != nil {
		return rollout.Outcome{Declined: waitsFor}, err
	}
	if failure := t.beforeStop(ctx, pod); failure != nil {
		return rollout.Outcome{Failure: failure}, nil
	}
	if d.Act != evict {
		removal, err := t.cluster.StopBrokenPod(ctx, pod)
		return rollout.Outcome{Declined: removal.WaitsFor}, err
	}
	if t.spec.BeforeStop != nil {
		// The call may have taken minutes, in which another pod may have gone down. The lock keeps two evictions from
		// both counting on the same room.
		lock, _ := k.recounting.LoadOrStore(t.cluster.Identity(), new(sync.Mutex))
		lock.(*sync.Mutex).Lock()
		defer lock.(*sync.Mutex).Unlock()
		if waitsFor, err := k.recount(ctx, t.Request, move, d); waitsFor != "" || err != nil {
			return rollout.Outcome{Declined: waitsFor}, err
		}
	}
	removal, err := t.cluster.StopPod(ctx, pod, kube.BudgetRule(t.spec.IgnoreDisruptionBudgets))
	return rollout.Outcome{Declined: removal.WaitsFor}, err
}

// awaitTemplate waits a moment for the controller to observe the tier's template, until which an evicted pod would come
// back as it was. It says why the eviction must not go ahead, or "".
func (t *tier) awaitTemplate(ctx context.Context, d detail) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, changed := cache.Observe(ctx)
	for patience := time.After(templateWait); ; {
		histories, err := t.ledger.CachedFor(ctx, d.Target)
		if err != nil {
			return "", err
		}
		s := &survey{tier: t}
		s.histories = histories
		m, err := s.member(ctx, object{Target: d.Target}, 0)
		if err != nil {
			return "", err
		}
		if m.pin != nil && m.settled() {
			outdated := slices.ContainsFunc(m.state.Places, func(p apps.Place) bool { return !p.Updated && p.Pod.UID == d.UID })
			if !outdated || s.failure != nil || !t.drives(m.state.Workload) {
				return "another look at " + m.name, nil
			}
			return "", nil
		}
		select {
		case <-changed:
		case <-patience:
			return "the controller to observe " + m.name, nil
		}
	}
}

func (t *tier) take(ctx context.Context, step changes.Operation) (rollout.Outcome, error) {
	edit, stopping, err := t.editFor(ctx, step)
	if err != nil {
		return rollout.Outcome{}, err
	}
	if needless, err := t.needless(ctx, step, edit); needless || err != nil {
		return rollout.Outcome{Declined: "another look at " + step.Target.String()}, err
	}
	if failure := t.beforeStop(ctx, stopping...); failure != nil {
		return rollout.Outcome{Failure: failure}, nil
	}
	if err = t.ledger.Do(ctx, step, edit); errors.Is(err, changes.ErrOvertaken) {
		return rollout.Outcome{Declined: "the rollback record to be read again"}, nil
	}
	if err == nil {
		err = t.storeManifests(ctx)
	}
	return rollout.Outcome{}, err
}

// needless reports whether the rollout's first write would change nothing, since somebody has made the same change to
// a supporting object after its dry run. That write would replace the record of the run before.
func (t *tier) needless(ctx context.Context, step changes.Operation, edit changes.Edit) (bool, error) {
	first := t.Recorded == 0 && len(t.histories.Targets()) == 0
	if !first || step.Purpose != changes.Change || apps.IsWorkload(step.Target) {
		return false, nil
	}
	effect, err := t.ledger.ForeseeAgain(ctx, step.Target, nil, edit)
	return !effect.Differs, err
}

// editFor returns what a step writes, and the pods that Recreate will stop for it.
func (t *tier) editFor(ctx context.Context, step changes.Operation) (edit changes.Edit, stopping []*corev1.Pod, err error) {
	if err := t.resolve(ctx); err != nil {
		return edit, nil, err
	}
	o, objects := object{Target: step.Target}, slices.Concat(t.workloads, t.supports)
	if at := slices.IndexFunc(objects, func(o object) bool { return o.Target == step.Target }); at >= 0 {
		o = objects[at]
	}
	if !apps.IsWorkload(o.Target) {
		return t.edit(o, nil), nil, nil
	}
	m, err := (&survey{tier: t}).member(ctx, o, 0)
	if err != nil || m.state == nil {
		return t.edit(o, nil), nil, err
	}
	w := m.state.Workload
	switch step.Purpose {
	case changes.Prepare:
		edit = changes.Edit{Patch: w.StrategyPatch(cmp.Or(t.switchTo(o, w), w.Strategy)), OverrideGitOps: t.spec.OverrideGitOps}
	case changes.Change:
		edit = t.edit(o, w)
		edit.Outdated = outdatedRevisions(m.state)
	default:
	}
	for _, p := range m.state.Places {
		switching := step.Purpose == changes.Prepare
		if p.Pod != nil && o.Target.Kind == apps.Deployment && (switching && !p.Updated || !switching && w.Strategy == apps.Recreate && m.behind) {
			stopping = append(stopping, p.Pod)
		}
	}
	return edit, stopping, nil
}

// outdatedRevisions returns the revisions of the pods that an earlier change to an OnDelete workload has not reached.
func outdatedRevisions(state *apps.State) []string {
	var revisions []string
	for _, p := range state.Places {
		if !p.Updated && state.Observed && state.Strategy == apps.OnDelete && !slices.Contains(revisions, apps.Revision(p.Pod)) {
			revisions = append(revisions, apps.Revision(p.Pod))
		}
	}
	return revisions
}
