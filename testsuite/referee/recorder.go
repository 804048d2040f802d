package referee

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"stagger.dev/stagger/testsuite/sandbox"
)

// A recorder keeps every change to one resource. It is no informer because an informer backs off for seconds after
// an API server restart, and would miss what happens meanwhile.
type recorder struct {
	resource string
	source   cache.ListerWatcherWithContext
	// position is where the watch resumes.
	position Moment

	mu     sync.Mutex
	events []Event
	live   map[types.UID]metav1.Object
	latest map[types.UID]Moment
}

func recorders(c *sandbox.Cluster, namespace string, further []schema.GroupVersionResource) []*recorder {
	var all []*recorder
	add := func(resource string, source cache.ListerWatcherWithContext) {
		all = append(all, &recorder{
			resource: resource, source: source, live: map[types.UID]metav1.Object{}, latest: map[types.UID]Moment{},
		})
	}
	typed := func(client cache.Getter, resource, namespace, selector string) {
		add(resource, cache.NewFilteredListWatchFromClient(client, resource, namespace,
			func(options *metav1.ListOptions) { options.LabelSelector = selector }))
	}
	core, apps := c.Client.CoreV1().RESTClient(), c.Client.AppsV1().RESTClient()
	// Nodes and workloads come first so that the initial pods find theirs.
	typed(core, "nodes", "", "")
	for _, resource := range []string{"statefulsets", "deployments", "daemonsets"} {
		typed(apps, resource, namespace, "")
	}
	typed(core, "pods", namespace, "")
	typed(core, "services", namespace, "")
	typed(core, "configmaps", metav1.NamespaceSystem, managedByLabel+"=stagger")
	typed(c.Client.CoordinationV1().RESTClient(), "leases", metav1.NamespaceSystem, managedByLabel+"=stagger")
	for _, resource := range further {
		add(resource.Resource, dynamicSource(c, resource, namespace))
	}
	return all
}

// dynamicSource reads across namespaces and filters here, which also serves cluster-scoped resources.
func dynamicSource(c *sandbox.Cluster, resource schema.GroupVersionResource, namespace string) *cache.ListWatch {
	elsewhere := func(object runtime.Object) bool {
		o, ok := object.(metav1.Object)
		return ok && namespace != "" && o.GetNamespace() != "" && o.GetNamespace() != namespace
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := c.Dynamic.Resource(resource).List(ctx, options)
			if err != nil {
				return nil, err
			}
			items, err := meta.ExtractList(list)
			if err != nil {
				return nil, err
			}
			return list, meta.SetList(list, slices.DeleteFunc(items, elsewhere))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := c.Dynamic.Resource(resource).Watch(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(w, func(e watch.Event) (watch.Event, bool) { return e, !elsewhere(e.Object) }), nil
		},
	}
}

func (r *recorder) run(ctx context.Context) {
	for ctx.Err() == nil {
		err := r.follow(ctx)
		if isTooOld(err) {
			err = r.closeGap(ctx)
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func (r *recorder) follow(ctx context.Context) error {
	w, err := r.source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: r.position.resourceVersion()})
	if err != nil {
		return err
	}
	defer w.Stop()
	for change := range w.ResultChan() {
		object, ok := change.Object.(metav1.Object)
		if !ok || change.Type == watch.Error {
			return apierrors.FromObject(change.Object)
		}
		r.position = momentOf(object.GetResourceVersion())
		r.mu.Lock()
		r.add(Event{Moment: r.position, Object: object, Deleted: change.Type == watch.Deleted})
		r.mu.Unlock()
	}
	return fmt.Errorf("the watch of %s ended", r.resource)
}

func (r *recorder) add(event Event) {
	uid := event.Object.GetUID()
	event.Object.SetManagedFields(nil)
	event.Resource, event.Time, event.Previous = r.resource, time.Now(), r.live[uid]
	r.events = append(r.events, event)
	r.live[uid], r.latest[uid] = event.Object, event.Moment
	if event.Deleted {
		delete(r.live, uid)
	}
}

// catchUp returns the events, once they account for a fresh listing.
func (r *recorder) catchUp(ctx context.Context) ([]Event, error) {
	l, err := r.list(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var events []Event
	err = sandbox.Until(ctx, func(context.Context) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, object := range l.objects {
			if r.latest[object.GetUID()] < momentOf(object.GetResourceVersion()) {
				return fmt.Errorf("the referee has not seen the latest of %s %s", r.resource, keyOf(object))
			}
		}
		for uid, object := range r.live {
			if !l.has[uid] && r.latest[uid] <= l.moment {
				return fmt.Errorf("the referee has not seen %s %s go", r.resource, keyOf(object))
			}
		}
		events = slices.Clone(r.events)
		return nil
	})
	return events, err
}
