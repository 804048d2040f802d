package kube

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"stagger.dev/stagger/rollout"
)

const (
	pageSize   = 500
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Second
	// shortWatch is the least that a watch must last to count as having worked.
	shortWatch = time.Second
)

var errRelist = errors.New("a reader asked for a new list")

// feed keeps a mirror current. It stands in for client-go's reflector, which hides a refused connection from its
// readers and backs off for up to a minute.
type feed struct {
	cluster *Cluster
	mirror  *mirror
}

func (f feed) run(ctx context.Context) {
	for delay := firstRetry; ctx.Err() == nil; delay = min(2*delay, lastRetry) {
		began := time.Now()
		err := f.follow(ctx)
		if time.Since(began) > requestTimeout {
			delay = firstRetry
		}
		switch {
		case errors.Is(err, errRelist):
			delay = firstRetry
			continue
		case (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) && delay < lastRetry:
			// An expired watch is routine, unless it keeps happening. Readers wait for the next list.
		case Permanent(f.explain(err)) != nil:
			// Ending here means that a permission granted afterwards counts from the very next read.
			f.mirror.end(f.explain(err))
		default:
			f.mirror.fail(f.explain(err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(wait.Jitter(delay, 0.2)):
		}
	}
}

func (f feed) explain(err error) error {
	if lost, ok := errors.AsType[*unreachable](err); ok {
		return lost
	}
	name, resource := f.cluster.Settings.Name, f.mirror.scope.resource
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: %w", rollout.Fail("cluster/"+name, "does not serve %s at version %s", resource.GroupResource(), resource.Version), err)
	}
	return fmt.Errorf("watch %s of cluster %s: %w", f.mirror.scope, name, err)
}

// follow lists, then watches until that fails.
func (f feed) follow(ctx context.Context) error {
	if err := f.cluster.verify(ctx); err != nil {
		return err
	}
	version, err := f.load(ctx)
	for err == nil {
		began := time.Now()
		version, err = f.stream(ctx, version)
		f.mirror.suspend(false)
		// client-go reports a connection that broke as a watch that ended.
		if err == nil && time.Since(began) < shortWatch {
			f.cluster.transport.doubt()
			err = errors.New("the API server closed the watch")
		}
	}
	return err
}

// load trims page by page, so that the whole list is never in memory untrimmed.
func (f feed) load(ctx context.Context) (version string, err error) {
	f.mirror.suspend(true)
	var items []any
	options := metav1.ListOptions{LabelSelector: f.mirror.scope.selector, Limit: pageSize}
	for {
		page, err := f.list(ctx, options)
		if err != nil {
			return "", err
		}
		if err := meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			items = append(items, f.mirror.known(f.mirror.trimmer.trim(item.(Object))))
			return nil
		}); err != nil {
			return "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return "", err
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return list.GetResourceVersion(), f.mirror.replace(items, list.GetResourceVersion())
		}
	}
}

// stream applies one watch's events, and returns the version that it reached.
func (f feed) stream(ctx context.Context, version string) (string, error) {
	doubts := f.cluster.transport.doubts.Load()
	watcher, err := f.watch(ctx, metav1.ListOptions{LabelSelector: f.mirror.scope.selector, ResourceVersion: version, Watch: true, AllowWatchBookmarks: true})
	if err != nil {
		return version, err
	}
	defer watcher.Stop()
	// For some failed requests client-go returns an empty watch in place of the error.
	if f.cluster.transport.doubts.Load() != doubts {
		return version, errors.New("the connection to the API server broke")
	}
	f.mirror.resume()
	for {
		select {
		case <-f.mirror.relist:
			return version, errRelist
		case event, open := <-watcher.ResultChan():
			if !open {
				return version, ctx.Err()
			}
			object, ok := event.Object.(Object)
			if event.Type == watch.Error || !ok {
				f.cluster.transport.doubt()
				return version, apierrors.FromObject(event.Object)
			}
			version = object.GetResourceVersion()
			if err := f.mirror.apply(event.Type, object); err != nil {
				return version, err
			}
		}
	}
}

func (f feed) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	if scope := f.mirror.scope; scope.dynamic {
		return f.cluster.Dynamic.Resource(scope.resource).Namespace(scope.namespace).List(ctx, options)
	}
	return f.request(options).Do(ctx).Get()
}

func (f feed) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if scope := f.mirror.scope; scope.dynamic {
		return f.cluster.Dynamic.Resource(scope.resource).Namespace(scope.namespace).Watch(ctx, options)
	}
	return f.request(options).Watch(ctx)
}

// request borrows the core group's client, whose codecs know every built-in kind.
func (f feed) request(options metav1.ListOptions) *rest.Request {
	scope, root := f.mirror.scope, "/apis"
	if scope.resource.Group == "" {
		root = "/api"
	}
	return f.cluster.Typed.CoreV1().RESTClient().Get().AbsPath(path.Join(root, scope.resource.Group, scope.resource.Version)).
		NamespaceIfScoped(scope.namespace, scope.namespace != "").Resource(scope.resource.Resource).
		VersionedParams(&options, scheme.ParameterCodec).MaxRetries(0)
}
