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
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

func (t *tier) services() cache.Cache[*corev1.Service] {
	return kube.Builtin[*corev1.Service](t.cluster, corev1.SchemeGroupVersion.WithResource("services"), t.namespace)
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

// gatherServices finds out whether each side has its Services, and whether those have endpoints.
func (s *site) gatherServices(ctx context.Context, f *facts) error {
	services, err := s.services().ByName(ctx)
	if err != nil {
		return err
	}
	resource := discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
	endpoints, err := kube.Builtin[*discoveryv1.EndpointSlice](s.cluster, resource, s.namespace).List(ctx)
	if err != nil {
		return err
	}
	s.judgeServices(f, services, endpoints)
	return nil
}

func (s *site) judgeServices(f *facts, services map[string]*corev1.Service, endpoints []*discoveryv1.EndpointSlice) {
	f.fenced = s.incumbent != nil && s.incumbent.Paused()
	for _, original := range s.base.Services {
		for r, side := range map[role]*side{incumbent: &f.incumbent, contender: &f.contender} {
			name := sideName(original, r)
			key, value := s.sideLabel(r)
			exists := services[name] != nil && s.owns(services[name])
			if exists {
				f.hasServices = true
			}
			if !exists || services[name].Spec.Selector[key] != value {
				f.fenced = false
			}
			// Where the user's own Service has no endpoint, something other than EndpointSlices finds the pods, and there is
			// nothing to wait for.
			if side.available > 0 && !hasEndpoint(name, endpoints) && hasEndpoint(original, endpoints) {
				side.unlisted = "service/" + name + " to have an endpoint"
			}
		}
	}
}

// hasEndpoint reports whether a Service has a ready endpoint.
func hasEndpoint(service string, all []*discoveryv1.EndpointSlice) bool {
	ready := func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready }
	return slices.ContainsFunc(all, func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelServiceName] == service && slices.ContainsFunc(slice.Endpoints, ready)
	})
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

// sideService copies one of the user's Services for a side.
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

// putService creates a side's Service, or corrects its selector.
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
	if err != nil {
		return err
	}
	for _, service := range services {
		if !s.owns(service) {
			continue
		}
		if err := remove(ctx, s.cluster.Typed.CoreV1().Services(s.namespace).Delete, service); err != nil {
			return err
		}
	}
	return nil
}
