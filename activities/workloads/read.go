package workloads

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// survey reads the tier, and decides from that.
func (t *tier) survey(ctx context.Context) (*survey, error) {
	read, err := t.readFacts(ctx)
	if err != nil {
		return nil, err
	}
	live := &liveLookups{ctx: ctx, tier: t}
	s := decide(read, live)
	if live.err != nil {
		return nil, live.err
	}
	// An activity that has run out of time would pass for an outage of each guard.
	return s, ctx.Err()
}

func (t *tier) readFacts(ctx context.Context) (facts, error) {
	read := facts{
		task: t.task, memo: t.memo, manifestsStored: t.manifestsStored,
		noTargets: len(t.workloads)+len(t.supports) == 0, hasSupports: len(t.supports) > 0,
		budgets: map[string]kube.Budgets{},
	}
	for rank, o := range t.workloads {
		if t.skips(o.Target) {
			continue
		}
		m, err := t.readMember(ctx, o, rank)
		if err != nil {
			return facts{}, err
		}
		read.members = append(read.members, m)
	}
	for _, o := range t.supports {
		if !t.skips(o.Target) {
			read.supports = append(read.supports, support{object: o, history: t.histories.Of(o.Target)})
		}
	}
	followed, err := rollout.Follow[detail](t.Flights)
	if err != nil {
		return facts{}, err
	}
	for _, f := range followed {
		read.flights = append(read.flights, flight{Followed: f, history: t.histories.Of(f.Own.Target)})
	}
	if read.irreversible, err = t.askIrreversible(ctx, read.members); err != nil {
		return facts{}, err
	}
	if t.Goal.Configuration || t.Goal.Withhold != "" {
		return read, nil
	}
	for _, m := range read.members {
		t.findLeaders(m, func(pod *corev1.Pod) (bool, error) { return t.guards.GoesLast(ctx, t.stopOf(pod)) })
		if _, known := read.budgets[m.Target.Namespace]; known || !t.needsBudgets(m) {
			continue
		}
		if read.budgets[m.Target.Namespace], err = t.cluster.Budgets(ctx, m.Target.Namespace); err != nil {
			return facts{}, err
		}
	}
	return read, nil
}

// readMember reads one workload, and compares it with the goal.
func (t *tier) readMember(ctx context.Context, o object, rank int) (*member, error) {
	read := workloadFacts{object: o, rank: rank, history: t.histories.Of(o.Target)}
	workload, err := apps.Get(ctx, t.cluster, o.Target)
	if err != nil {
		return nil, err
	}
	if workload == nil {
		return t.compare(read), nil
	}
	if read.state, err = apps.Inspect(ctx, t.cluster, workload, t.now); err != nil {
		return nil, err
	}
	if t.checksSync(read) {
		if read.unsynced, err = t.unsynced(ctx, workload); err != nil {
			return nil, err
		}
	}
	if t.needsDryRun(read) {
		if read.effect, err = t.effectOn(ctx, o, workload); err != nil {
			return nil, err
		}
	}
	return t.compare(read), nil
}

// unsynced says which expected image a workload doesn't have yet, or "".
func (t *tier) unsynced(ctx context.Context, w *apps.Workload) (string, error) {
	expected := t.spec.Expect.Images
	container, err := w.Unsynced(ctx, t.ledger, expected)
	if container == "" || err != nil {
		return "", err
	}
	return fmt.Sprintf("%s to be synced: container %s has the image %s, not %s",
		t.nameOf(w.Target), container, w.Images()[container], expected[container]), nil
}

// stopOf is the question to the guards about a pod that the tier would replace.
func (t *tier) stopOf(pod *corev1.Pod) guard.Stop {
	return guard.Stop{Request: t.Request, Cluster: t.cluster, Pod: pod, Reason: guard.Replace}
}

// liveLookups answers the lookups of one survey from the cluster. It keeps the first error, and reads nothing after that.
type liveLookups struct {
	ctx  context.Context
	tier *tier
	err  error
}

func (l *liveLookups) judge(pod *corev1.Pod) answer {
	if l.err != nil {
		return answerOf(guard.Ruling{}, l.err)
	}
	return answerOf(l.tier.guards.Judge(l.ctx, l.tier.stopOf(pod)))
}

func (l *liveLookups) rejoined(successor *corev1.Pod) answer {
	if l.err != nil {
		return answerOf(guard.Ruling{}, l.err)
	}
	return answerOf(l.tier.guards.Rejoined(l.ctx, l.tier.stopOf(successor)))
}

func (l *liveLookups) selectPods(namespace string, covered labels.Selector) (pods []*corev1.Pod) {
	if l.err == nil {
		pods, l.err = l.tier.cluster.Pods(namespace).Select(l.ctx, covered)
	}
	return pods
}

func (l *liveLookups) effectOnSupport(o object) (effect changes.Effect) {
	if l.err == nil {
		effect, l.err = l.tier.effectOn(l.ctx, o, nil)
	}
	return effect
}

func (l *liveLookups) readSupport(target changes.Target) *unstructured.Unstructured {
	if l.err != nil {
		return nil
	}
	live, err := target.Get(l.ctx, l.tier.cluster)
	if err != nil {
		l.err = fmt.Errorf("read %s: %w", target, err)
		return nil
	}
	return live
}

func (l *liveLookups) supportsStillChanged() (failure *rollout.Failure) {
	// What the rollout created is deleted only after the pods have gone back.
	restoredFirst := func(history changes.History) bool {
		created := slices.ContainsFunc(history.Entries, func(e changes.Entry) bool { return e.Creates })
		return !created && !apps.IsWorkload(history.Target)
	}
	if l.err == nil {
		failure, l.err = l.tier.ledger.StillChanged(l.ctx, restoredFirst)
	}
	return failure
}
