package canary

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// Preview tries the change, the contender and the route's weights as dry runs.
func (k *Kind) Preview(ctx context.Context, request rollout.Request) (preview rollout.Preview, err error) {
	t, err := k.connect(ctx, request)
	if err != nil {
		return preview, err
	}
	if preview.Problems, err = t.cluster.Missing(ctx, t.needs()...); err != nil || len(preview.Problems) > 0 {
		return preview, err
	}
	targets, err := t.named(ctx)
	if err != nil {
		return preview, err
	}
	if len(targets) == 0 {
		return preview, t.matchesNothing()
	}
	unused := maps.Clone(t.Tier.Workloads.Images)
	for _, target := range targets {
		s, err := t.read(ctx, target)
		if err == nil {
			err = s.preview(ctx, &preview)
		}
		if failure := kube.Permanent(err); err != nil && failure != nil {
			preview.Problems = append(preview.Problems, failure.Error())
			unused = nil
		} else if err != nil {
			return preview, err
		} else {
			maps.DeleteFunc(unused, func(container, _ string) bool { return s.incumbent.Images()[container] != "" })
		}
	}
	for _, container := range slices.Sorted(maps.Keys(unused)) {
		preview.Refuse("images: no Deployment of the tier has a container named %q", container)
	}
	return preview, nil
}

func (t *tier) needs() []kube.Need {
	needs := slices.Concat(apps.Needs(t.namespace, apps.Deployment), t.cluster.RecordNeeds(), []kube.Need{
		{Verbs: "create update patch delete", Resource: "deployments.apps", Namespace: t.namespace},
		{Verbs: "list watch", Resource: "horizontalpodautoscalers.autoscaling", Namespace: t.namespace},
	})
	if t.Tier.Workloads.HTTPRoute == "" {
		return needs
	}
	return append(needs,
		kube.Need{Verbs: "list watch create update delete", Resource: "services", Namespace: t.namespace},
		kube.Need{Verbs: "list watch", Resource: "endpointslices.discovery.k8s.io", Namespace: t.namespace},
		kube.Need{Verbs: "get list watch update patch", Resource: "httproutes." + gatewayGroup, Namespace: t.namespace},
	)
}

func (s *site) preview(ctx context.Context, preview *rollout.Preview) error {
	name := s.target.String()
	switch {
	case s.incumbent == nil:
		return rollout.Fail(name, "does not exist in namespace %s", s.namespace)
	case s.incumbent.Strategy == apps.Recreate:
		return rollout.Fail(name, "has the strategy Recreate, which never runs two versions at once, and a canary does; leave strategy out")
	case s.incumbent.Paused() && s.contender == nil:
		return rollout.Fail(name, "is paused; let it go on with `kubectl rollout resume`")
	}
	edit := s.edit()
	if edit.Patch == nil {
		preview.Revision += changes.Fingerprint(s.incumbent.Object)
		return nil
	}
	trial, err := changes.DryRun(ctx, s.cluster, s.target, edit)
	if err != nil {
		return err
	}
	if preview.Revision += changes.Fingerprint(trial.After); !trial.Differs() || s.Tier.Workloads.Patch == nil && !trial.Rolls() {
		return nil
	}
	preview.Changes = append(preview.Changes, trial.Change())
	if refusal := trial.GitOps(); refusal != nil && !edit.OverrideGitOps {
		return refusal
	}
	if lacks := s.incumbent.WaitsFor(time.Time{}); lacks != "" {
		preview.Warnings = append(preview.Warnings, "if the canary fails, "+name+" may be unable to take its share back: it waits for "+lacks)
	}
	if s.autoscaler != nil {
		preview.Warnings = append(preview.Warnings, s.autoscalerWarning())
	}
	if warning, err := s.roomWarning(ctx); err != nil {
		return err
	} else if warning != "" {
		preview.Warnings = append(preview.Warnings, warning)
	}
	return s.previewCanary(ctx, trial)
}

func (s *site) previewCanary(ctx context.Context, trial changes.Trial) error {
	model, err := apps.Decode(trial.After)
	if err != nil {
		return err
	}
	replicas, _ := trial.Before.Object["spec"].(fields)["replicas"].(int64)
	if spec := model.Object.(*appsv1.Deployment).Spec; !trial.Rolls() || int64(*spec.Replicas) != replicas || (spec.Paused && !s.incumbent.Paused()) {
		return rollout.Fail(s.target.String(), "a canary's patch must change the pod template, and neither replicas nor paused; put the rest in another tier")
	}
	if s.contender != nil {
		return nil
	}
	if s.base, err = s.draftBaseline(ctx); err != nil {
		return err
	}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := s.cluster.Typed.AppsV1().Deployments(s.namespace).Create(ctx, s.contenderOf(model), dryRun); err != nil {
		return fmt.Errorf("the contender of %s: dry run: %w", s.target, err)
	}
	if !s.routed() {
		return nil
	}
	return s.previewRoute(ctx, model)
}

func (s *site) previewRoute(ctx context.Context, model *apps.Workload) error {
	for _, name := range s.base.Services {
		service, err := s.services().Get(ctx, name)
		if err != nil {
			return err
		}
		if !selects(service, model.Template.Labels) {
			return rollout.Fail("service/"+name, "would not select the pods of %s after the change; keep the labels that it selects", s.target)
		}
	}
	if err := s.checkPolicies(ctx); err != nil {
		return err
	}
	route, err := s.routes().Get(ctx, s.base.Route)
	if route == nil || err != nil {
		return err
	}
	split := s.base.withWeights(route, plan.Shares{Incumbent: 1, Contender: 1})
	edit := changes.Edit{Patch: rollout.Pack(fields{"spec": split.Object["spec"]})}
	trial, err := changes.DryRun(ctx, s.cluster, routeTarget(s.namespace, s.base.Route), edit)
	if err != nil {
		return err
	}
	if tool, _ := kube.GitOpsConflict(trial.Before, trial.After); tool != "" && !s.Tier.Workloads.OverrideGitOps {
		return rollout.Fail("httproute/"+s.base.Route, "%s manages its rules and would undo the weights; "+
			"have it ignore them, and set overrideGitOps: true", tool)
	}
	return nil
}
