package canary

import (
	"context"
	"fmt"
	"slices"
	"time"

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
		refusal := t.matchesNothing()
		refusal.Cause += apps.MatchesElsewhere(ctx, t.cluster, []string{t.namespace}, t.Tier.Workloads.Selector, apps.Deployment)
		return preview, refusal
	}
	var accepted []*apps.Workload
	var unprobed []string
	for _, target := range targets {
		s, err := t.read(ctx, target)
		if err == nil {
			err = s.preview(ctx, &preview)
		}
		if err == nil {
			accepted = append(accepted, s.incumbent.Workload)
			if s.unprobed {
				unprobed = append(unprobed, target.String())
			}
		} else if outage := kube.RefuseIfPermanent(&preview, err); outage != nil {
			return preview, outage
		}
	}
	apps.WarnOfUnprobed(&preview, unprobed)
	// A Deployment that was refused may be the one that has a container.
	if len(accepted) == len(targets) {
		apps.RefuseUnknownContainers(&preview, "images", t.Tier.Workloads.Images, accepted)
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

// preview adds one Deployment to a preview. Its error is a refusal, or an outage.
func (s *site) preview(ctx context.Context, preview *rollout.Preview) error {
	if refusal := s.unfitIncumbent(); refusal != nil {
		if s.incumbent == nil {
			refusal.Cause += apps.ExistsElsewhere(ctx, s.cluster, []string{s.namespace}, s.target)
		}
		return refusal
	}
	// The revision is the Deployments' fingerprints in a row. Autoroll compares it across upgrades, so that must stay.
	edit := s.edit()
	if edit.Patch == nil {
		preview.Revision += changes.Fingerprint(s.incumbent.Object)
		return nil
	}
	imagesOnly := s.Tier.Workloads.Patch == nil
	trial, counts, err := s.ledger().Preflight(ctx, s.target, edit, imagesOnly, preview)
	preview.Revision += changes.Fingerprint(trial.After)
	if !counts || err != nil {
		return err
	}
	if err := s.warn(ctx, preview); err != nil {
		return err
	}
	return s.previewCanary(ctx, trial)
}

// unfitIncumbent says why the Deployment can't have a canary, or returns nil.
func (s *site) unfitIncumbent() *rollout.Failure {
	switch {
	case s.incumbent == nil:
		return s.missingIncumbent()
	case s.incumbent.Strategy == apps.Recreate:
		return rollout.Fail(s.target.String(),
			"has the strategy Recreate, which never runs two versions at once, and a canary does; leave strategy out")
	case s.incumbent.Paused() && s.contender == nil:
		return s.pausedIncumbent()
	}
	return nil
}

// warn adds what may make the canary go otherwise than its author expects.
func (s *site) warn(ctx context.Context, preview *rollout.Preview) error {
	if lacks := s.incumbent.WaitsFor(time.Time{}); lacks != "" {
		preview.Warn("if the canary fails, %s may be unable to take its share back: it waits for %s", s.target, lacks)
	}
	if s.autoscaler != nil {
		preview.Warn("%s", s.autoscalerWarning())
	}
	nodes, err := s.cluster.Nodes().List(ctx)
	if err != nil {
		return err
	}
	if warning := s.roomWarning(nodes); warning != "" {
		preview.Warn("%s", warning)
	}
	return nil
}

// previewCanary checks that the change is one of the template, and tries to create the contender.
func (s *site) previewCanary(ctx context.Context, trial changes.Trial) error {
	model, err := apps.Decode(trial.After)
	if err != nil {
		return err
	}
	s.unprobed = model.Unprobed()
	replicas, _ := trial.Before.Object["spec"].(fields)["replicas"].(int64)
	scales := int64(*deploymentOf(model).Spec.Replicas) != replicas
	pauses := deploymentOf(model).Spec.Paused && !s.incumbent.Paused()
	if !trial.Rolls() || scales || pauses {
		return rollout.Fail(s.target.String(),
			"a canary's patch must change the pod template, and neither replicas nor paused; put the rest in another tier")
	}
	if s.contender != nil {
		return nil
	}
	if s.base, err = s.draftBaseline(ctx); err != nil {
		return err
	}
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := s.deploymentClient().Create(ctx, s.contenderOf(model), dryRun); err != nil {
		return fmt.Errorf("the contender of %s: dry run: %w", s.target, err)
	}
	if !s.routed() {
		return nil
	}
	return s.previewRoute(ctx, model)
}

// previewRoute checks that the route's Services would reach the changed pods, and tries to split the route.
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
