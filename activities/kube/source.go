package kube

import (
	"context"
	"errors"
	"fmt"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

// source is a Cluster as a cache.Source.
type source struct{ cluster *Cluster }

func (s source) List(ctx context.Context, scope cache.Scope, options metav1.ListOptions) (runtime.Object, error) {
	if scope.Dynamic {
		return s.cluster.Dynamic.Resource(scope.Resource).Namespace(scope.Namespace).List(ctx, options)
	}
	return s.request(scope, options).Do(ctx).Get()
}

func (s source) Watch(ctx context.Context, scope cache.Scope, options metav1.ListOptions) (watch.Interface, error) {
	if scope.Dynamic {
		return s.cluster.Dynamic.Resource(scope.Resource).Namespace(scope.Namespace).Watch(ctx, options)
	}
	return s.request(scope, options).Watch(ctx)
}

// request asks for a scope's objects. It borrows the core group's client, whose codecs know every built-in kind.
func (s source) request(scope cache.Scope, options metav1.ListOptions) *rest.Request {
	root := "/apis"
	if scope.Resource.Group == "" {
		root = "/api"
	}
	return s.cluster.Typed.CoreV1().RESTClient().Get().AbsPath(path.Join(root, scope.Resource.Group, scope.Resource.Version)).
		NamespaceIfScoped(scope.Namespace, scope.Namespace != "").Resource(scope.Resource.Resource).
		VersionedParams(&options, scheme.ParameterCodec).MaxRetries(0)
}

func (s source) Doubt() { s.cluster.transport.doubt() }

func (s source) Doubts() int64 { return s.cluster.transport.doubts.Load() }

func (s source) Verify(ctx context.Context) error { return s.cluster.verify(ctx) }

func (s source) Explain(scope cache.Scope, err error) (permanent bool, explained error) {
	if lost, ok := errors.AsType[*unreachable](err); ok {
		return Permanent(lost) != nil, lost
	}
	name, resource := s.cluster.Settings.Name, scope.Resource
	if apierrors.IsNotFound(err) {
		unserved := rollout.Fail("cluster/"+name, "does not serve %s at version %s", resource.GroupResource(), resource.Version)
		return true, fmt.Errorf("%w: %w", unserved, err)
	}
	return Permanent(err) != nil, fmt.Errorf("watch %s of cluster %s: %w", scope, name, err)
}
