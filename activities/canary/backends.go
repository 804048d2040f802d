package canary

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/rollout"
)

// selects reports whether a Service, which may be nil, selects pods with some labels.
func selects(service *corev1.Service, podLabels map[string]string) bool {
	if service == nil || len(service.Spec.Selector) == 0 {
		return false
	}
	return labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(podLabels))
}

// findBackends notes in a baseline the Services through which its route reaches the incumbent, and their weights.
func (s *site) findBackends(ctx context.Context, base *baseline) error {
	route, err := s.routes().Get(ctx, base.Route)
	if err != nil {
		return err
	}
	if route == nil {
		return missingRoute(s.namespace, base.Route)
	}
	base.Weights = map[int]int64{}
	for position, rule := range listAt(route.Object, "spec", "rules") {
		if err := s.findBackendOfRule(ctx, base, position, listAt(rule, "backendRefs")); err != nil {
			return err
		}
	}
	if len(base.Services) == 0 {
		return rollout.Fail("httproute/"+base.Route, "has no backend that is a Service of the pods of %s", s.target)
	}
	return nil
}

// findBackendOfRule is findBackends for the rule at a position.
func (s *site) findBackendOfRule(ctx context.Context, base *baseline, position int, backends []fields) error {
	for _, backend := range backends {
		service, err := s.services().Get(ctx, serviceOf(backend, s.namespace))
		if err != nil {
			return err
		}
		weight, weighted := backend["weight"].(int64)
		switchedOff := weighted && weight == 0 && len(backends) == 1
		switch {
		case !selects(service, s.incumbent.Template.Labels), switchedOff:
			continue
		case len(backends) > 1:
			return rollout.Fail("httproute/"+base.Route, "rules[%d] shares its traffic between service/%s and other backends, "+
				"whose shares the canary's weights would upset; give the Service a rule of its own", position, service.Name)
		case weighted:
			base.Weights[position] = weight
		}
		if !slices.Contains(base.Services, service.Name) {
			base.Services = append(base.Services, service.Name)
			return s.checkDivisible(ctx, service)
		}
	}
	return nil
}

// checkDivisible refuses a Service that also selects pods of neither side, which would lose their traffic. It also refuses
// one whose sides' names are taken.
func (s *site) checkDivisible(ctx context.Context, service *corev1.Service) error {
	pods, err := s.cluster.Pods(s.namespace).Select(ctx, labels.SelectorFromValidatedSet(service.Spec.Selector))
	if err != nil {
		return err
	}
	for _, pod := range pods {
		ofIncumbent := slices.ContainsFunc(s.incumbent.Places, func(p apps.Place) bool { return p.Key == pod.Name })
		running := pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning
		if running && !ofIncumbent && !s.owns(pod) {
			return rollout.Fail("service/"+service.Name, "also selects pod/%s, which is not of %s and would get no traffic; "+
				"narrow its selector, or leave httpRoute out", pod.Name, s.target)
		}
	}
	for _, r := range roles() {
		existing, err := s.services().Get(ctx, sideName(service.Name, r))
		if err != nil {
			return err
		}
		if existing != nil && !s.owns(existing) {
			return taken("service/" + existing.Name)
		}
	}
	return nil
}
