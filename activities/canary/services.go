package canary

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

func (t *tier) services() cache.Cache[*corev1.Service] {
	return kube.Builtin[*corev1.Service](t.cluster, corev1.SchemeGroupVersion.WithResource("services"), t.namespace)
}

func selects(service *corev1.Service, podLabels map[string]string) bool {
	return service != nil && len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(podLabels))
}

// findBackends notes the Services through which the route reaches the incumbent.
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
		backends := listAt(rule, "backendRefs")
		for _, backend := range backends {
			service, err := s.services().Get(ctx, serviceOf(backend, s.namespace))
			weight, weighted := backend["weight"].(int64)
			switch {
			case err != nil:
				return err
			case !selects(service, s.incumbent.Template.Labels), weighted && weight == 0 && len(backends) == 1:
				continue
			case len(backends) > 1:
				return rollout.Fail("httproute/"+base.Route, "rules[%d] shares its traffic between service/%s and other backends, "+
					"whose shares the canary's weights would upset; give the Service a rule of its own", position, service.Name)
			case weighted:
				base.Weights[position] = weight
			}
			if !slices.Contains(base.Services, service.Name) {
				base.Services = append(base.Services, service.Name)
				if err := s.checkDivisible(ctx, service); err != nil {
					return err
				}
			}
		}
	}
	if len(base.Services) == 0 {
		return rollout.Fail("httproute/"+base.Route, "has no backend that is a Service of the pods of %s", s.target)
	}
	return nil
}

// checkDivisible refuses a Service that also selects pods of neither side, which would lose their traffic.
func (s *site) checkDivisible(ctx context.Context, service *corev1.Service) error {
	pods, err := s.cluster.Pods(s.namespace).Select(ctx, labels.SelectorFromValidatedSet(service.Spec.Selector))
	if err != nil {
		return err
	}
	for _, pod := range pods {
		own := slices.ContainsFunc(s.incumbent.Places, func(p apps.Place) bool { return p.Key == pod.Name })
		if !own && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning && !s.owns(pod) {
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

// sideLabel tells a side's pods from the other's. The incumbent's can't be given a label without a restart, so they go by
// the hash of their template.
func (s *site) sideLabel(r role) (key, value string) {
	switch {
	case r == contender:
		return contenderLabel, sideName(s.target.Name, contender)
	case s.pinned():
		return appsv1.DefaultDeploymentUniqueLabelKey, s.base.Hash
	}
	return appsv1.DefaultDeploymentUniqueLabelKey, s.hash
}

// pinned reports whether the incumbent's Service goes by the baseline's hash, and not by that of the newest template.
func (s *site) pinned() bool {
	return s.routed() && s.incumbent != nil && s.base.Hash != "" && len(s.history.Entries) == s.base.Entries
}

// needsPin reports whether a baseline lacks the hash of an incumbent that will never have only its newest template.
func (s *site) needsPin(base baseline) bool {
	return base.Route != "" && base.Hash == "" && len(s.history.Entries) == base.Entries && workingHash(s.incumbent) != ""
}

func (s *site) judgeServices(ctx context.Context, f *facts) error {
	f.fenced = s.incumbent != nil && s.incumbent.Paused()
	for _, name := range s.base.Services {
		for r, side := range map[role]*side{incumbent: &f.incumbent, contender: &f.contender} {
			service, err := s.services().Get(ctx, sideName(name, r))
			if err != nil {
				return err
			}
			key, value := s.sideLabel(r)
			exists := service != nil && s.owns(service)
			f.hasServices, f.fenced = f.hasServices || exists, f.fenced && exists && service.Spec.Selector[key] == value
			listed, err := s.listed(ctx, name, sideName(name, r))
			if err != nil {
				return err
			}
			if !listed && side.available > 0 {
				side.unlisted = "service/" + sideName(name, r) + " to have an endpoint"
			}
		}
	}
	return nil
}

// listed reports whether a side's Service has a ready endpoint. Where the user's own has none, something other than
// EndpointSlices finds the pods, and there is nothing to wait for.
func (s *site) listed(ctx context.Context, original, name string) (bool, error) {
	all, err := kube.Builtin[*discoveryv1.EndpointSlice](s.cluster, discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), s.namespace).List(ctx)
	has := func(service string) bool {
		return slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool {
			return slice.Labels[discoveryv1.LabelServiceName] == service &&
				slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
		})
	}
	return has(name) || !has(original), err
}

// fence gives each side its Services. It pauses the incumbent first: somebody's edit would otherwise replace its pods with
// ones of another hash, and leave its share of the traffic with no pod at all.
func (s *site) fence(ctx context.Context) error {
	if err := s.setPaused(ctx, true); err != nil {
		return err
	}
	for _, name := range s.base.Services {
		original, err := s.services().Get(ctx, name)
		if err != nil {
			return err
		}
		if original == nil {
			return rollout.Fail("service/"+name, "no longer exists in namespace %s", s.namespace)
		}
		for _, r := range roles() {
			if err := s.putService(ctx, s.sideService(original, r)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *site) sideService(original *corev1.Service, r role) *corev1.Service {
	from := original.Spec.DeepCopy()
	key, value := s.sideLabel(r)
	service := &corev1.Service{ObjectMeta: s.marked(sideName(original.Name, r)), Spec: corev1.ServiceSpec{
		Selector: labels.Merge(from.Selector, labels.Set{key: value}), Ports: from.Ports,
		SessionAffinity: from.SessionAffinity, SessionAffinityConfig: from.SessionAffinityConfig,
		IPFamilies: from.IPFamilies, IPFamilyPolicy: from.IPFamilyPolicy, PublishNotReadyAddresses: from.PublishNotReadyAddresses,
		InternalTrafficPolicy: from.InternalTrafficPolicy, TrafficDistribution: from.TrafficDistribution,
	}}
	if from.ClusterIP == corev1.ClusterIPNone {
		service.Spec.ClusterIP = corev1.ClusterIPNone
	}
	for i := range service.Spec.Ports {
		service.Spec.Ports[i].NodePort = 0
	}
	return service
}

func (s *site) putService(ctx context.Context, wanted *corev1.Service) error {
	client := s.cluster.Typed.CoreV1().Services(s.namespace)
	existing, err := s.services().Get(ctx, wanted.Name)
	switch {
	case err != nil:
	case existing == nil:
		_, err = client.Create(ctx, wanted, metav1.CreateOptions{})
	case !s.owns(existing):
		err = taken("service/" + wanted.Name)
	case !maps.Equal(existing.Spec.Selector, wanted.Spec.Selector):
		existing = existing.DeepCopy()
		existing.Spec.Selector = wanted.Spec.Selector
		_, err = client.Update(ctx, existing, metav1.UpdateOptions{})
	}
	return err
}

func (s *site) removeServices(ctx context.Context) error {
	services, err := s.services().List(ctx)
	for _, service := range services {
		if err == nil && s.owns(service) {
			err = remove(ctx, s.cluster.Typed.CoreV1().Services(s.namespace).Delete, service)
		}
	}
	return err
}
