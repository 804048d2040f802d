package workloads

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/strict"
	"stagger.dev/stagger/rollout"
)

// preview is one preflight of a tier, while it is being made.
type preview struct {
	*tier
	rollout.Preview
	needs []kube.Need
	// stops are the pods that the tier will take down.
	stops []guard.Stop
	// containers holds the names of all the workloads' containers.
	containers map[string]bool
	revision   []byte
	// clientApplied names the objects of the manifests that a client-side apply has written.
	clientApplied []string
}

// Preview writes nothing but dry runs.
func (k *Kind) Preview(ctx context.Context, request rollout.Request) (rollout.Preview, error) {
	t, err := k.connect(ctx, request, true)
	if err != nil {
		return rollout.Preview{}, err
	}
	p := &preview{tier: t, containers: map[string]bool{}}
	for _, stage := range []func(context.Context) error{p.checkReading, p.findTargets, p.checkTargets, p.checkWriting, p.askGuards} {
		if err = p.refuseFor(stage(ctx)); err != nil || len(p.Problems) > 0 {
			break
		}
	}
	sum := sha256.Sum256(p.revision)
	p.Revision = hex.EncodeToString(sum[:8])
	return p.Preview, err
}

// refuseFor turns a permanent error into a problem, and returns any other.
func (p *preview) refuseFor(err error) error {
	if failure := kube.Permanent(err); failure != nil {
		p.Refuse("%s", failure.Error())
		return nil
	}
	return err
}

// checkReading comes first, so that all that is missing is named at once, not each as a read fails on it.
func (p *preview) checkReading(ctx context.Context) (err error) {
	needs := p.cluster.RecordNeeds()
	for namespace, kinds := range p.kinds() {
		needs = append(needs, apps.Needs(namespace, kinds...)...)
	}
	if p.spec.Selector != "" {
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
	rolls := changes.Fingerprint(state.Object) != changes.Fingerprint(future.Object)
	for _, place := range state.Places {
		stop := p.stop(place.Pod)
		switch {
		case place.Pod == nil, place.Terminating():
		case p.drives(future) && (rolls || !place.Updated):
			p.stops = append(p.stops, stop)
		case future.Strategy != apps.OnDelete && rolls:
			stop.Reason = guard.KubernetesRoll
			p.stops = append(p.stops, stop)
		}
	}
}

func (p *preview) findTargets(ctx context.Context) error {
	if err := p.refresh(ctx); err != nil {
		return err
	}
	if selected, err := p.selected(ctx); err != nil {
		return err
	} else if p.spec.Selector != "" && len(selected) == 0 {
		return p.refuseSelector(ctx)
	}
	return nil
}

func (p *preview) checkTargets(ctx context.Context) error {
	for _, o := range p.supports {
		_, err := p.try(ctx, o, nil)
		if err = p.refuseFor(err); err != nil {
			return err
		}
	}
	for _, o := range p.workloads {
		if err := p.refuseFor(p.checkWorkload(ctx, o)); err != nil {
			return err
		}
	}
	if len(p.clientApplied) > 0 {
		p.Warn("a field that the manifests leave out stays where a client-side apply set it, as in %s; `kubectl apply --server-side --field-manager=%s` "+
			"with the previous manifests hands such fields over", rollout.Enumerate(p.clientApplied, 3), kube.FieldManager)
	}
	images := p.spec.Images
	if p.spec.Expect != nil {
		images = p.spec.Expect.Images
	}
	for _, name := range slices.Sorted(maps.Keys(images)) {
		if len(p.containers) > 0 && !p.containers[name] {
			p.Refuse("no workload has a container named %q; %s", name, strict.Hint(name, slices.Sorted(maps.Keys(p.containers))))
		}
	}
	return nil
}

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
		for name := range live.Images() {
			p.containers[name] = true
		}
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
	p.revision = fmt.Appendln(p.revision, o.Target.Key(), changes.Fingerprint(future.Object))
	p.checkRules(future)
	if state == nil {
		return nil
	}
	p.warnOfChange(state, future)
	p.noteStops(state, future)
	if err := p.checkNodes(ctx, state, future); err != nil {
		return err
	}
	return p.checkPods(ctx, state, future)
}

// try dry-runs all that the tier writes to an object. It returns the result, or nil if there is none.
func (p *preview) try(ctx context.Context, o object, w *apps.Workload) (*unstructured.Unstructured, error) {
	var edits []changes.Edit
	if w != nil && p.switchTo(o, w) != "" {
		edits = append(edits, changes.Edit{Patch: w.StrategyPatch(p.switchTo(o, w))})
	}
	if edit := p.edit(o, w); edit.Patch != nil || edit.Manifest != nil {
		edits = append(edits, edit)
	}
	var result changes.Trial
	for _, edit := range edits {
		trial, err := p.ledger.Try(ctx, o.Target, edit)
		if apierrors.IsNotFound(err) && p.broughtByManifests(o.Target) {
			p.Warn("%s can't be dry-run, since its namespace or its kind comes with the manifests", o.Target)
			p.Changes = append(p.Changes, changes.Creation(o.Target, o.Manifest))
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if refusal := trial.GitOps(); refusal != nil && !p.spec.OverrideGitOps {
			return nil, refusal
		}
		if result.After != nil {
			// A dry run persists nothing, so the second doesn't show the switch of the first.
			field := apps.StrategyField(o.Target.Kind)
			strategy, _, _ := unstructured.NestedMap(result.After.Object, "spec", field)
			if err := unstructured.SetNestedMap(trial.After.Object, strategy, "spec", field); err != nil {
				return nil, err
			}
		}
		result = trial
	}
	if o.Manifest != nil && result.Before != nil && result.Before.GetAnnotations()[corev1.LastAppliedConfigAnnotation] != "" {
		p.clientApplied = append(p.clientApplied, o.Target.String())
	}
	if result.After != nil && result.Differs() {
		p.Changes = append(p.Changes, result.Change())
	}
	return result.After, nil
}

func (p *preview) broughtByManifests(target changes.Target) bool {
	return slices.ContainsFunc(p.supports, func(o object) bool {
		return o.Target.Kind == "Namespace" && o.Target.Name == target.Namespace ||
			o.Target.Kind == definitionKind && o.Target.Name == target.Resource+"."+target.Group
	})
}
