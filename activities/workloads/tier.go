package workloads

import (
	"context"
	"slices"
	"time"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// freshness says how old the reads of a tier may be.
type freshness int

const (
	// fromCaches takes what the caches have.
	fromCaches freshness = iota
	// fresh takes nothing from a cache that has not just been compared with the API server.
	fresh
)

// tier is a task with its cluster. Whatever reads or writes is one of its methods.
type tier struct {
	task
	cluster *kube.Cluster
	guards  guard.Set
	ledger  changes.Ledger
	memo    memo
	reads   freshness

	// The rest is set by resolve.
	histories changes.Histories
	// workloads are in the plan's order, and supports are the other objects of the manifests.
	workloads, supports []object
	// manifestsStored says that the rollback record has the manifests.
	manifestsStored bool
}

// open is connect and resolve.
func (k *Kind) open(ctx context.Context, request rollout.Request, reads freshness) (*tier, error) {
	t, err := k.connect(ctx, request, reads)
	if err != nil {
		return nil, err
	}
	return t, t.resolve(ctx)
}

func (k *Kind) connect(ctx context.Context, request rollout.Request, reads freshness) (*tier, error) {
	t := &tier{task: newTask(request, time.Now()), guards: k.guards, reads: reads}
	var err error
	if t.memo, err = rollout.Unpack[memo](request.Memo); err != nil {
		return nil, err
	}
	if t.cluster, err = k.fleet.Connect(ctx, request.Cluster); err != nil {
		return nil, err
	}
	t.ledger = changes.Open(t.cluster, request)
	return t, nil
}

// resolve reads the ledger and finds the targets. They need not exist.
func (t *tier) resolve(ctx context.Context) (err error) {
	read := t.ledger.Cached
	if t.reads == fresh {
		read = t.ledger.Read
	}
	if t.histories, err = read(ctx); err != nil {
		return err
	}
	manifests, err := t.manifests(ctx)
	if err != nil {
		return err
	}
	selected, err := t.selected(ctx)
	if err != nil {
		return err
	}
	// The manifests are shared with other surveys.
	objects := slices.Clone(manifests)
	if err := t.findAutoscalers(ctx, objects); err != nil {
		return err
	}
	for _, target := range t.named() {
		objects = append(objects, object{Target: target})
	}
	for _, workload := range selected {
		objects = append(objects, object{Target: workload.Target})
	}
	if t.spec.Withhold {
		// The change may have taken a withheld workload out of the selector.
		held, err := t.held(ctx)
		if err != nil {
			return err
		}
		for _, workload := range held {
			objects = append(objects, object{Target: workload.Target})
		}
	}
	// What the tier has changed stays its concern, though the change may have taken it out of the selector.
	for _, target := range t.histories.Targets() {
		if t.Goal.Undo || t.histories.Of(target).Pin(t.Goal) != nil {
			objects = append(objects, object{Target: target})
		}
	}
	t.workloads, t.supports = splitObjects(objects)
	return nil
}

// splitObjects tells workloads from supporting objects, and keeps the first of each target.
func splitObjects(objects []object) (workloads, supports []object) {
	found := map[string]bool{}
	for _, o := range objects {
		key := o.Target.Key()
		switch {
		case found[key]:
		case apps.IsWorkload(o.Target):
			workloads = append(workloads, o)
		default:
			supports = append(supports, o)
		}
		found[key] = true
	}
	return workloads, supports
}

// kinds returns the kinds of workload that the tier reads in each namespace.
func (t *tier) kinds() map[string][]string {
	kinds := map[string][]string{}
	add := func(target changes.Target) {
		if !slices.Contains(kinds[target.Namespace], target.Kind) {
			kinds[target.Namespace] = append(kinds[target.Namespace], target.Kind)
		}
	}
	if t.spec.Searches() {
		for _, namespace := range t.spec.EachNamespace() {
			kinds[namespace] = []string{apps.StatefulSet, apps.Deployment, apps.DaemonSet}
		}
	}
	for _, target := range t.named() {
		add(target)
	}
	for _, workload := range t.workloads {
		add(workload.Target)
	}
	return kinds
}

// refresh lists the tier's workloads and pods again, and finds the targets anew.
func (t *tier) refresh(ctx context.Context) error {
	for namespace, kinds := range t.kinds() {
		if err := apps.Refresh(ctx, t.cluster, namespace, kinds...); err != nil {
			return err
		}
	}
	t.now = time.Now()
	return t.resolve(ctx)
}
