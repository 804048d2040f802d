package workloads

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// maxNamed keeps a warning that lists objects to a few lines.
const maxNamed = 10

// supportsInOrder returns the supporting objects round by round, so that a definition is tried before its resources.
func (p *preview) supportsInOrder() []object {
	ordered := slices.Clone(p.supports)
	slices.SortStableFunc(ordered, func(a, b object) int { return cmp.Compare(roundOf(a.Target), roundOf(b.Target)) })
	return ordered
}

// untriable reports whether a dry run has failed for want of something that the manifests bring first: the object's
// namespace, its kind, or a new schema for that. It then says so, and shows the manifest in place of a difference.
func (p *preview) untriable(o object, err error) bool {
	brought := slices.ContainsFunc(p.supports, func(first object) bool {
		itsNamespace := first.Target.Kind == "Namespace" && first.Target.Name == o.Target.Namespace
		return itsNamespace || defines(first.Target, o.Target)
	})
	redefined := slices.ContainsFunc(p.trials, func(t changes.Trial) bool { return defines(t.Target, o.Target) && t.Differs() })
	switch {
	case apierrors.IsNotFound(err) && brought:
		p.Warn("%s can't be dry-run, since its namespace or its kind comes with the manifests", o.Target)
	case misfits(err) && redefined:
		p.Warn("%s can't be dry-run, since the manifests change the definition of its kind", o.Target)
	default:
		return false
	}
	p.Changes = append(p.Changes, changes.Creation(o.Target, o.Manifest))
	p.trials = append(p.trials, changes.Trial{Target: o.Target})
	p.RecordBytes += p.ledger.Weigh(changes.Trial{Target: o.Target}, changes.Edit{})
	return true
}

// adviseOnManifests says what the manifests do beyond their differences, once all have been tried.
func (p *preview) adviseOnManifests(ctx context.Context) error {
	if len(p.spec.Manifests) == 0 {
		return nil
	}
	p.adviseOnHooks()
	p.adviseOnNewcomers()
	for _, trial := range p.trials {
		o, _ := p.find(trial.Target)
		if o.autoscaler != "" && trial.Before != nil {
			p.Warn("%s keeps its present replicas, whatever its manifest says, since %s scales it", o.Target, o.autoscaler)
		}
		if p.willRun(o, trial) {
			p.Warn("%s will run, and has to succeed before any workload of the tier changes", o.Target)
		}
		if err := p.warnOfStaleReaders(ctx, trial); err != nil {
			return err
		}
	}
	return p.warnOfDroppedObjects(ctx)
}

// adviseOnHooks refuses a hook without which the deploy would be incomplete, and names the others.
func (p *preview) adviseOnHooks() {
	var leftOut []string
	for _, manifest := range p.spec.Manifests {
		var parsed unstructured.Unstructured
		hook, isHook := manifest.Hook()
		if !isHook || parsed.UnmarshalJSON(manifest.Object) != nil {
			continue
		}
		name := changes.Target{Kind: parsed.GetKind(), Name: cmp.Or(parsed.GetName(), parsed.GetGenerateName())}
		if hook.PartOfDeploy() {
			p.Refuse("%s is a hook (%s), which only its own tool runs at the right moment; "+
				"remove the annotation to apply it as any other object, or leave it out, as `helm template --no-hooks` does", name, hook)
		} else {
			leftOut = append(leftOut, name.String()+" ("+hook.Events+")")
		}
	}
	if len(leftOut) == len(p.spec.Manifests) {
		p.Refuse("the manifests hold nothing but hooks, which are never applied: %s", rollout.Enumerate(leftOut, maxNamed))
	} else if len(leftOut) > 0 {
		p.Warn("these hooks are no part of a deploy, and are left out: %s", rollout.Enumerate(leftOut, maxNamed))
	}
}

// willRun reports whether the tier creates a Job or a Pod, or replaces a Job.
func (p *preview) willRun(o object, trial changes.Trial) bool {
	switch {
	case roundOf(o.Target) != programs:
		return false
	case trial.After != nil && declaresSuspension(trial.After):
		return false
	case trial.Before == nil:
		return true
	}
	return o.replaceable() && runsAgain(judgeJob(trial.Before), len(p.Changes) > 0)
}

// warnOfStaleReaders names the workloads that use a ConfigMap which changes, and whose pods the tier doesn't replace.
func (p *preview) warnOfStaleReaders(ctx context.Context, trial changes.Trial) error {
	if !changesConfigMap(trial) {
		return nil
	}
	var stale []string
	for _, kind := range []string{apps.StatefulSet, apps.Deployment, apps.DaemonSet} {
		all, err := apps.Select(ctx, p.cluster, trial.Target.Namespace, labels.Everything(), kind)
		// A plan needs no permission for the kinds that it doesn't roll.
		if err != nil && kube.Permanent(err) == nil {
			return err
		}
		for _, w := range all {
			rolled := slices.ContainsFunc(p.trials, func(t changes.Trial) bool { return t.Target == w.Target && t.Rolls() })
			if !rolled && readsConfigMap(&w.Template.Spec, trial.Target.Name) {
				stale = append(stale, w.Target.String())
			}
		}
	}
	if len(stale) > 0 {
		slices.Sort(stale)
		p.Warn("%s changes, but this tier replaces no pod of %s, which may go on with the old values; "+
			"add restart: true, with names for those that are not in the manifests", trial.Target, rollout.Enumerate(stale, maxNamed))
	}
	return nil
}

func changesConfigMap(trial changes.Trial) bool {
	if trial.Target.Group != "" || trial.Target.Kind != "ConfigMap" || trial.Before == nil {
		return false
	}
	return slices.ContainsFunc([]string{"data", "binaryData"}, func(field string) bool {
		return !reflect.DeepEqual(trial.Before.Object[field], trial.After.Object[field])
	})
}

// warnOfDroppedObjects lists what this tier had among its manifests when the plan last changed something, has no longer, and
// still exists.
func (p *preview) warnOfDroppedObjects(ctx context.Context) error {
	releases, err := p.manifestStore().ListOfAnyRun(ctx, p.manifestsPrefix())
	if err != nil {
		return err
	}
	dropped := map[string]bool{}
	for _, o := range slices.Concat(slices.Collect(maps.Values(releases))...) {
		if _, stays := p.find(o.Target); stays || o.Generated {
			continue
		}
		live, err := o.Target.Get(ctx, p.cluster)
		if err != nil && kube.Permanent(err) == nil {
			return err
		}
		if live != nil || err != nil {
			dropped[o.Target.String()] = true
		}
	}
	// The list is the only one that people get, so it is spread over as many warnings as it takes.
	for some := range slices.Chunk(slices.Sorted(maps.Keys(dropped)), maxNamed) {
		p.Warn("the last release had these in this tier's manifests, and they stay until you delete them: %s", rollout.Enumerate(some, maxNamed))
	}
	return nil
}

// adviseOnNewcomers warns of new objects beside those of a Helm release, since Helm refuses to take over what it has not created.
func (p *preview) adviseOnNewcomers() {
	ofHelm := func(trial changes.Trial) bool { return trial.Before != nil && kube.HelmRelease(trial.Before) != "" }
	isNew := func(trial changes.Trial) bool { return trial.Before == nil }
	if slices.ContainsFunc(p.trials, ofHelm) && slices.ContainsFunc(p.trials, isNew) {
		p.Warn("this creates objects beside a Helm release; if its chart has them too, the next `helm upgrade` needs --take-ownership")
	}
}
