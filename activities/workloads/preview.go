package workloads

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/activities/kube/helm"
	"stagger.dev/stagger/rollout"
)

// preview is one preflight of a tier, while it is being made.
type preview struct {
	*tier
	rollout.Preview
	// needs are the rights that replacing the pods takes.
	needs []kube.Need
	// stops are the pods that the tier will take down.
	stops []guard.Stop
	// existing are the workloads as they are now.
	existing []*apps.Workload
	// adopted are those for which the tier may roll somebody else's change, and unprobed names those that get new pods with no
	// readiness probe.
	adopted  []changes.Target
	unprobed []string
	revision rollout.RevisionDigest
	// trials has the last dry run of each object. That of one which can't be tried has only its target.
	trials []changes.Trial
	// releases has the Helm releases that have been read.
	releases map[helm.Release]helm.Rendered
}

// Preview writes nothing but dry runs. It ends with the first check that finds problems, since each relies on those before.
func (k *Kind) Preview(ctx context.Context, request rollout.Request) (rollout.Preview, error) {
	t, err := k.connect(ctx, request, fresh)
	if err != nil {
		return rollout.Preview{}, err
	}
	p := &preview{tier: t, releases: map[helm.Release]helm.Rendered{}}
	checks := []func(context.Context) error{
		p.checkReading, p.findTargets, p.checkTargets, p.findKin, p.checkWriting, p.askGuards, p.listOrder, p.weighRecord,
	}
	for _, check := range checks {
		err = kube.RefuseIfPermanent(&p.Preview, check(ctx))
		if err != nil || len(p.Problems) > 0 {
			break
		}
	}
	p.Revision = p.revision.String()
	return p.Preview, err
}

// checkReading comes first, so that all that is missing is named at once, not each as a read fails on it.
func (p *preview) checkReading(ctx context.Context) (err error) {
	needs := p.cluster.RecordNeeds()
	for namespace, kinds := range p.kinds() {
		needs = append(needs, apps.Needs(namespace, kinds...)...)
	}
	if p.spec.Searches() {
		// Revisions are read only if the selector turns out to match a DaemonSet.
		needs = slices.DeleteFunc(needs, func(n kube.Need) bool { return n.Resource == "controllerrevisions.apps" })
	}
	p.Problems, err = p.cluster.Missing(ctx, needs...)
	return err
}

func (p *preview) checkWriting(ctx context.Context) (err error) {
	p.Problems, err = p.cluster.Missing(ctx, p.needs...)
	return err
}

func (p *preview) askGuards(ctx context.Context) error {
	return p.guards.Preflight(ctx, p.stops, &p.Preview)
}

// noteStops finds the pods of a workload that will be stopped, by Stagger or by Kubernetes on its account.
func (p *preview) noteStops(state *apps.State, future *apps.Workload) {
	// What a command or a sync will change is not known yet.
	rolls := templateDiffers(state.Workload, future) || p.spec.Withhold
	// A change that is pending rolls once the plan takes away what has kept it back.
	letsLoose := state.Strategy == apps.OnDelete || !state.Has(apps.Free) || future.Partition() < state.Partition()
	for _, place := range state.Places {
		stop := p.stopOf(place.Pod)
		stop.Template = future.Template
		outdated := rolls || !place.Updated
		pendingRolls := letsLoose && !place.Updated
		switch {
		case place.Pod == nil, place.Terminating():
		case p.drives(future) && outdated:
			p.stops = append(p.stops, stop)
		case future.Strategy == apps.OnDelete:
		case rolls, pendingRolls:
			stop.Reason = guard.KubernetesRoll
			p.stops = append(p.stops, stop)
		}
	}
}

func templateDiffers(present, future *apps.Workload) bool {
	return changes.Fingerprint(present.Object) != changes.Fingerprint(future.Object)
}

// checkTargets goes on past an object that is refused, so that all problems are named at once.
func (p *preview) checkTargets(ctx context.Context) error {
	for _, o := range p.supportsInOrder() {
		_, err := p.try(ctx, o, nil)
		if err := kube.RefuseIfPermanent(&p.Preview, err); err != nil {
			return err
		}
	}
	for _, o := range p.workloads {
		if err := p.inNamespace(o.Target.Namespace, func() error { return p.checkWorkload(ctx, o) }); err != nil {
			return err
		}
	}
	apps.WarnOfUnprobed(&p.Preview, p.unprobed)
	if err := p.adviseOnManifests(ctx); err != nil {
		return err
	}
	if p.spec.Expect != nil {
		apps.RefuseUnknownContainers(&p.Preview, "expect.images", p.spec.Expect.Images, p.existing)
	} else {
		apps.RefuseUnknownContainers(&p.Preview, "images", p.spec.Images, p.existing)
	}
	return nil
}

// checkWorkload compares a workload, which a manifest may have yet to create, with what the plan makes of it.
func (p *preview) checkWorkload(ctx context.Context, o object) error {
	live, err := apps.Get(ctx, p.cluster, o.Target)
	if err != nil {
		return err
	}
	if live == nil && o.Manifest == nil {
		return p.refuseName(ctx, o.Target)
	}
	var state *apps.State
	if live != nil {
		p.existing = append(p.existing, live)
		if state, err = apps.Inspect(ctx, p.cluster, live, p.now); err != nil {
			return err
		}
	}
	after, err := p.try(ctx, o, live)
	if err != nil {
		return err
	}
	future := live
	if after != nil {
		if future, err = apps.Decode(after); err != nil {
			return err
		}
	}
	if future == nil {
		return nil
	}
	p.revision.Add(o.Target.Key(), changes.Fingerprint(future.Object))
	p.checkRules(future)
	p.noteRoll(state, future)
	if state == nil {
		return nil
	}
	p.checkDeclaration(state.Workload, future)
	p.warnOfChange(state, future)
	p.noteStops(state, future)
	if err := p.checkRestraints(ctx, state, future); err != nil {
		return err
	}
	p.checkNodes(state, future)
	return p.checkPods(ctx, state, future)
}

// try dry-runs all that the tier writes to an object. It returns the result, or nil if there is none.
func (p *preview) try(ctx context.Context, o object, w *apps.Workload) (*unstructured.Unstructured, error) {
	var result changes.Trial
	for _, edit := range p.edits(o, w) {
		trial, err := p.ledger.Try(ctx, o.Target, edit)
		if p.untriable(o, err) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if err := trial.RefuseForGitOps(edit); err != nil {
			return nil, err
		}
		trial.Advise(edit, &p.Preview)
		if trial.Differs() {
			p.RecordBytes += p.ledger.Weigh(trial, edit)
		}
		// A dry run persists nothing, so the second doesn't show the switch of the first.
		if err := copyStrategy(result.After, trial.After); err != nil {
			return nil, err
		}
		result = trial
	}
	if result.After != nil {
		p.trials = append(p.trials, result)
	}
	if result.After != nil && result.Differs() {
		change := result.Change()
		change.Target = p.nameOf(o.Target)
		p.Changes = append(p.Changes, change)
	}
	return result.After, nil
}

// copyStrategy gives a workload the strategy of another version of it, unless there is none.
func copyStrategy(from, to *unstructured.Unstructured) error {
	if from == nil {
		return nil
	}
	field := apps.StrategyField(from.GetKind())
	strategy, _, _ := unstructured.NestedMap(from.Object, "spec", field)
	return unstructured.SetNestedMap(to.Object, strategy, "spec", field)
}
