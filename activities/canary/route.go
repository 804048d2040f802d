package canary

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const gatewayGroup = "gateway.networking.k8s.io"

// fields is a part of a route. Routes stay unstructured, so that fields of any release of the Gateway API survive.
type fields = map[string]any

func routeResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: gatewayGroup, Version: "v1", Resource: "httproutes"}
}

func routeTarget(namespace, name string) changes.Target {
	return changes.Target{Group: gatewayGroup, Version: "v1", Resource: "httproutes", Kind: "HTTPRoute", Namespace: namespace, Name: name}
}

func (t *tier) routes() cache.Cache[*unstructured.Unstructured] {
	return t.cluster.Custom(routeResource(), t.namespace)
}

func missingRoute(namespace, name string) *rollout.Failure {
	return rollout.Fail("httproute/"+name, "does not exist in namespace %s", namespace)
}

// listAt returns the objects of a list, not copies of them.
func listAt(object fields, path ...string) []fields {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	items, _ := value.([]any)
	var objects []fields
	for _, item := range items {
		if object, ok := item.(fields); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// serviceOf names the Service in the route's own namespace that a backend is, or gives "".
func serviceOf(backend fields, namespace string) string {
	text := func(key string) string { value, _ := backend[key].(string); return value }
	if text("group") != "" || cmp.Or(text("kind"), "Service") != "Service" || cmp.Or(text("namespace"), namespace) != namespace {
		return ""
	}
	return text("name")
}

// withWeights returns a copy of a route that sends the traffic of the user's Services to the two sides. With zero weights
// it sends it to those Services again. Whatever else people have changed in the route meanwhile stays.
func (b baseline) withWeights(route *unstructured.Unstructured, weights plan.Shares) *unstructured.Unstructured {
	route = route.DeepCopy()
	for position, rule := range listAt(route.Object, "spec", "rules") {
		var backends []any
		var rewritten []string
		for _, backend := range listAt(rule, "backendRefs") {
			service := b.original(serviceOf(backend, route.GetNamespace()))
			switch {
			case service == "":
				backends = append(backends, backend)
			case !slices.Contains(rewritten, service):
				// The first of a Service's two sides is rewritten for both.
				backends = append(backends, b.backendsFor(backend, service, position, weights)...)
				rewritten = append(rewritten, service)
			}
		}
		if len(rewritten) > 0 {
			rule["backendRefs"] = backends
		}
	}
	return route
}

// backendsFor returns what replaces a backend of one of the user's Services, in the rule at a position.
func (b baseline) backendsFor(backend fields, service string, position int, weights plan.Shares) []any {
	if weights != (plan.Shares{}) {
		return []any{
			renamed(backend, sideName(service, incumbent), int64(weights.Incumbent)),
			renamed(backend, sideName(service, contender), int64(weights.Contender)),
		}
	}
	weight, hadWeight := b.Weights[position]
	whole := renamed(backend, service, weight)
	if !hadWeight {
		delete(whole, "weight")
	}
	return []any{whole}
}

// original names the user's Service that a Service is or stands for, or gives "".
func (b baseline) original(name string) string {
	for _, service := range b.Services {
		if name == service || name == sideName(service, incumbent) || name == sideName(service, contender) {
			return service
		}
	}
	return ""
}

func renamed(backend fields, name string, weight int64) fields {
	backend = runtime.DeepCopyJSON(backend)
	backend["name"] = name
	backend["weight"] = weight
	return backend
}

// weightsIn reads a route. If its rules disagree, the weights are negative, and so differ from any goal's.
func (b baseline) weightsIn(route *unstructured.Unstructured) (split bool, weights plan.Shares) {
	for _, rule := range listAt(route.Object, "spec", "rules") {
		for _, backend := range listAt(rule, "backendRefs") {
			name := serviceOf(backend, route.GetNamespace())
			weight, _ := backend["weight"].(int64)
			switch service := b.original(name); {
			case service == "", service == name:
			case name == sideName(service, incumbent):
				split = true
				weights.Incumbent = int(weight)
			default:
				split = true
				weights.Contender = int(weight)
			}
		}
	}
	if split && !reflect.DeepEqual(route, b.withWeights(route, weights)) {
		weights = plan.Shares{Incumbent: -1, Contender: -1}
	}
	return split, weights
}

func (s *site) writeRoute(ctx context.Context, weights plan.Shares) error {
	routes := s.cluster.Dynamic.Resource(routeResource()).Namespace(s.namespace)
	written, err := routes.Update(ctx, s.base.withWeights(s.route, weights), metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	return kube.HandBack(ctx, routes, s.route, written)
}
