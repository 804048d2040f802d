// Package gateway simulates a Gateway API controller. It reports on HTTPRoutes as one would, and carries no traffic, but
// tells the referee when traffic would have moved. Begin with Start.
package gateway

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	// lag is how long a route takes to be accepted. Whoever doesn't wait for that is caught out.
	lag = 50 * time.Millisecond
	// TrafficLag is how long the traffic goes on following an earlier version of a route after a later one is accepted.
	TrafficLag = 400 * time.Millisecond
	// followedField of a route's status has the time at which that lag ends. It is for the referee: no real gateway says it.
	followedField = "sandboxFollowedAt"
)

type object = map[string]any

func definition() sandbox.CRD {
	return sandbox.CRD{Group: "gateway.networking.k8s.io", Kind: "HTTPRoute", Versions: []string{"v1"}}
}

func policyDefinition() sandbox.CRD {
	return sandbox.CRD{Group: definition().Group, Kind: "BackendTLSPolicy", Plural: "backendtlspolicies", Versions: []string{"v1"}}
}

// TLSPolicy builds a BackendTLSPolicy for some Services.
func TLSPolicy(name string, services ...string) *unstructured.Unstructured {
	var targets []any
	for _, service := range services {
		targets = append(targets, object{"group": "", "kind": "Service", "name": service})
	}
	return &unstructured.Unstructured{Object: object{
		"apiVersion": Routes().GroupVersion().String(), "kind": policyDefinition().Kind, "metadata": object{"name": name},
		"spec": object{"targetRefs": targets},
	}}
}

// Routes is the resource of HTTPRoutes.
func Routes() schema.GroupVersionResource { return definition().Resource() }

// Route builds an HTTPRoute with a rule for each Service.
func Route(name string, services ...string) *unstructured.Unstructured {
	var rules []any
	for _, service := range services {
		rules = append(rules, object{
			"matches":     []any{object{"path": object{"type": "PathPrefix", "value": "/" + service}}},
			"backendRefs": []any{object{"group": "", "kind": "Service", "name": service, "port": int64(80), "weight": int64(1)}},
		})
	}
	return &unstructured.Unstructured{Object: object{
		"apiVersion": Routes().GroupVersion().String(), "kind": definition().Kind, "metadata": object{"name": name},
		"spec": object{"parentRefs": []any{object{"name": "public"}}, "rules": rules},
	}}
}

// Service builds a Service for the pods labelled name=NAME.
func Service(name string) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
		Selector: map[string]string{"name": name}, Ports: []corev1.ServicePort{{Name: "http", Port: 80}},
	}}
}

// A Controller serves the routes of one cluster.
type Controller struct {
	// Stop ends it.
	Stop func()

	cluster *sandbox.Cluster
	// paused has the namespaces whose routes are not looked at.
	paused sync.Map
}

// Start installs the resources HTTPRoute and BackendTLSPolicy, and starts a controller. The context bounds only the start.
func Start(ctx context.Context, cluster *sandbox.Cluster) (*Controller, error) {
	if err := cluster.InstallCRDs(ctx, definition(), policyDefinition()); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	c := &Controller{Stop: stop, cluster: cluster}
	later := func(route any) {
		time.AfterFunc(lag, func() { c.report(ctx, route.(*unstructured.Unstructured).DeepCopy()) })
	}
	// The resync is what tries again after a failed write, a missing Service or a pause.
	informer := dynamicinformer.NewFilteredDynamicInformer(cluster.Dynamic, Routes(), "", time.Second, nil, nil).Informer()
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: later, UpdateFunc: func(_, route any) { later(route) }})
	go informer.RunWithContext(ctx)
	return c, err
}

// Pause leaves the status of a namespace's routes as it is, until Resume.
func (c *Controller) Pause(namespace string) { c.paused.Store(namespace, true) }

// Resume ends a Pause.
func (c *Controller) Resume(namespace string) { c.paused.Delete(namespace) }

// report accepts a route's present generation, and says whether its Services exist.
func (c *Controller) report(ctx context.Context, route *unstructured.Unstructured) {
	if _, paused := c.paused.Load(route.GetNamespace()); paused || Accepted(route) == route.GetGeneration() {
		return
	}
	resolved := c.condition(route, "ResolvedRefs", "True", "ResolvedRefs")
	for _, backends := range Backends(route) {
		for _, backend := range backends {
			_, err := c.cluster.Client.CoreV1().Services(route.GetNamespace()).Get(ctx, backend.Service, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				resolved = c.condition(route, "ResolvedRefs", "False", "BackendNotFound")
			}
		}
	}
	var parents []any
	for _, parent := range list(route.Object, "spec", "parentRefs") {
		parents = append(parents, object{
			"parentRef": parent, "controllerName": "sandbox.test/gateway",
			"conditions": []any{c.condition(route, "Accepted", "True", "Accepted"), resolved},
		})
	}
	route.Object["status"] = object{"parents": parents, followedField: time.Now().Add(TrafficLag).Format(time.RFC3339Nano)}
	_, _ = c.cluster.Dynamic.Resource(Routes()).Namespace(route.GetNamespace()).UpdateStatus(ctx, route, metav1.UpdateOptions{})
}

func (*Controller) condition(route *unstructured.Unstructured, kind, status, reason string) object {
	return object{"type": kind, "status": status, "reason": reason, "observedGeneration": route.GetGeneration()}
}

// Accepted returns the generation of a route that the controller has accepted with all its backends, or zero.
func Accepted(route *unstructured.Unstructured) (generation int64) {
	for _, parent := range list(route.Object, "status", "parents") {
		for _, condition := range list(parent, "conditions") {
			if condition["status"] != "True" {
				return 0
			}
			generation, _ = condition["observedGeneration"].(int64)
		}
	}
	return generation
}

// FollowedAt returns the time from which all traffic follows the generation that is Accepted.
func FollowedAt(route *unstructured.Unstructured) time.Time {
	text, _, _ := unstructured.NestedString(route.Object, "status", followedField)
	at, _ := time.Parse(time.RFC3339Nano, text)
	return at
}

// A Backend is a Service and its weight in a rule.
type Backend struct {
	Service string
	Weight  int
}

// Backends returns those of each rule of a route.
func Backends(route *unstructured.Unstructured) [][]Backend {
	var rules [][]Backend
	for _, rule := range list(route.Object, "spec", "rules") {
		var backends []Backend
		for _, ref := range list(rule, "backendRefs") {
			name, _ := ref["name"].(string)
			weight, given := ref["weight"].(int64)
			if !given {
				weight = 1
			}
			backends = append(backends, Backend{name, int(weight)})
		}
		rules = append(rules, backends)
	}
	return rules
}

func list(from object, path ...string) []object {
	items, _, _ := unstructured.NestedSlice(from, path...)
	objects := make([]object, len(items))
	for i, item := range items {
		objects[i], _ = item.(object)
	}
	return objects
}
