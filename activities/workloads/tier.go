package workloads

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// tier is one request with its targets resolved.
type tier struct {
	rollout.Request
	spec      *plan.Workloads
	namespace string
	cluster   *kube.Cluster
	guards    guard.Set
	ledger    changes.Ledger
	histories changes.Histories
	memo      memo
	now       time.Time
	// fresh says that nothing is taken from a cache that has not just been compared with the API server.
	fresh bool

	// workloads are in the plan's order, and supports are the other objects of the manifests.
	workloads, supports []object
	// manifestsStored says that the rollback record has the manifests.
	manifestsStored bool
}

// object is a target, with its manifest if the plan has one.
type object struct {
	Target   changes.Target `json:"target"`
	Manifest plan.Document  `json:"manifest,omitempty"`
}

// memo is what a survey remembers. Its times are the Began of the plan that they are true of.
type memo struct {
	// Stored says that the manifests are in the rollback record.
	Stored time.Time `json:"stored,omitzero"`
	// Supported says that the supporting objects have been ready.
	Supported time.Time `json:"supported,omitzero"`
	// Restored says that a rollback has seen them without the change.
	Restored time.Time `json:"restored,omitzero"`
	// Finished holds the Jobs and Pods that were seen to succeed, since they may be deleted afterwards.
	Finished []string `json:"finished,omitempty"`
}

func (k *Kind) open(ctx context.Context, request rollout.Request, fresh bool) (*tier, error) {
	t, err := k.connect(ctx, request, fresh)
	if err != nil {
		return nil, err
	}
	return t, t.resolve(ctx)
}

func (k *Kind) connect(ctx context.Context, request rollout.Request, fresh bool) (*tier, error) {
	t := &tier{Request: request, spec: request.Tier.Workloads, guards: k.guards, fresh: fresh, now: time.Now()}
	t.namespace = cmp.Or(t.spec.Namespace, metav1.NamespaceDefault)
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

// resolve finds the targets. They need not exist.
func (t *tier) resolve(ctx context.Context) (err error) {
	read := t.ledger.Cached
	if t.fresh {
		read = t.ledger.Read
	}
	if t.histories, err = read(ctx); err != nil {
		return err
	}
	objects, err := t.manifests(ctx)
	if err != nil {
		return err
	}
	found := map[string]bool{}
	add := func(o object) {
		list := &t.supports
		if apps.IsWorkload(o.Target) {
			list = &t.workloads
		}
		if key := o.Target.Key(); !found[key] {
			found[key], *list = true, append(*list, o)
		}
	}
	for _, o := range objects {
		add(o)
	}
	for _, name := range t.spec.Names {
		add(object{Target: apps.Named(t.namespace, name)})
	}
	selected, err := t.selected(ctx)
	for _, workload := range selected {
		add(object{Target: workload.Target})
	}
	// What the tier has changed stays its concern, though the change may have taken it out of the selector.
	for _, target := range t.histories.Targets() {
		if t.Goal.Undo || t.histories.Of(target).Pin(t.Goal) != nil {
			add(object{Target: target})
		}
	}
	return err
}

// selected returns the workloads that the selector matches, by name.
func (t *tier) selected(ctx context.Context) ([]*apps.Workload, error) {
	if t.spec.Selector == "" {
		return nil, nil
	}
	selector, err := labels.Parse(t.spec.Selector)
	if err != nil {
		return nil, rollout.Fail("", "the selector %q is not valid: %v", t.spec.Selector, err)
	}
	selected, err := apps.Select(ctx, t.cluster, t.namespace, selector)
	slices.SortStableFunc(selected, func(a, b *apps.Workload) int { return cmp.Compare(a.Target.Name, b.Target.Name) })
	return selected, err
}

// kinds returns the kinds of workload that the tier reads in each namespace.
func (t *tier) kinds() map[string][]string {
	kinds := map[string][]string{}
	add := func(target changes.Target) {
		if !slices.Contains(kinds[target.Namespace], target.Kind) {
			kinds[target.Namespace] = append(kinds[target.Namespace], target.Kind)
		}
	}
	if t.spec.Selector != "" {
		kinds[t.namespace] = []string{apps.StatefulSet, apps.Deployment, apps.DaemonSet}
	}
	for _, name := range t.spec.Names {
		add(apps.Named(t.namespace, name))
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
	t.workloads, t.supports, t.now = nil, nil, time.Now()
	return t.resolve(ctx)
}

func (t *tier) zoneLabel() string { return cmp.Or(t.spec.ZoneLabel, plan.DefaultZoneLabel) }

// budget is how many of so many pods may be down together.
func (t *tier) budget(pods int) int {
	if t.spec.MaxUnavailable == nil {
		return 1
	}
	return t.spec.MaxUnavailable.Of(pods)
}

func (t *tier) skips(unit string) bool { return slices.Contains(t.Skip, unit) }

// drives reports whether Stagger replaces the workload's pods itself.
func (t *tier) drives(w *apps.Workload) bool {
	return w.Strategy == apps.OnDelete && t.spec.Strategy != plan.Watch
}
