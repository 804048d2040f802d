package cache_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"stagger.dev/stagger/activities/kube/cache"
)

var (
	errDown      = errors.New("connection refused")
	errForbidden = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no"))
)

// server is a cache.Source of the pods of one namespace. Its watch gets events only from deliver, and its lists have one
// pod on each page.
type server struct {
	t       *testing.T
	mirrors *cache.Mirrors
	doubts  atomic.Int64
	lists   atomic.Int64

	mu          sync.Mutex
	stored      map[string]*corev1.Pod
	version     uint64
	undelivered []watch.Event
	watcher     *watch.RaceFreeFakeWatcher
	// faults has what a method does before it answers, by its name.
	faults map[string]func() error
}

// inSimulatedTime runs a test on a server that has the pod "first".
func inSimulatedTime(t *testing.T, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{t: t, stored: map[string]*corev1.Pod{}, faults: map[string]func() error{}}
		s.mirrors = cache.NewMirrors("eu-1", s)
		defer s.mirrors.Close()
		s.put("first")
		test(t, s)
	})
}

func (s *server) pods() cache.Cache[*corev1.Pod] {
	return cache.Of[*corev1.Pod](s.mirrors, cache.Scope{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Namespace: "shop"})
}

// names reads the cache.
func (s *server) names(ctx context.Context) (names []string) {
	s.t.Helper()
	pods, err := s.pods().List(ctx)
	require.NoError(s.t, err)
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}

func (s *server) put(name string) cache.Write {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	s.stored[name] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), ResourceVersion: strconv.FormatUint(s.version, 10),
	}}
	s.undelivered = append(s.undelivered, watch.Event{Type: watch.Modified, Object: s.stored[name].DeepCopy()})
	return cache.Write{Resource: corev1.Resource("pods"), Namespace: "shop", Name: name, Version: s.version}
}

// evict returns a write with no version, as the answer to an eviction has none.
func (s *server) evict(name string) cache.Write {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.undelivered = append(s.undelivered, watch.Event{Type: watch.Deleted, Object: s.stored[name]})
	delete(s.stored, name)
	return cache.Write{Resource: corev1.Resource("pods"), Namespace: "shop", Name: name, Removed: types.UID(name)}
}

// deliver sends the watch its events, and waits until the cache has taken them in.
func (s *server) deliver() {
	s.mu.Lock()
	for _, event := range s.undelivered {
		s.watcher.Action(event.Type, event.Object)
	}
	s.undelivered = nil
	s.mu.Unlock()
	synctest.Wait()
}

func (s *server) watching() *watch.RaceFreeFakeWatcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watcher
}

// setFault makes a method run a function first, and return its error. Nil mends the method.
func (s *server) setFault(method string, fault func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[method] = fault
}

func (s *server) fault(method string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fault := s.faults[method]; fault != nil {
		return fault()
	}
	return nil
}

func (s *server) List(_ context.Context, _ cache.Scope, options metav1.ListOptions) (runtime.Object, error) {
	if err := s.fault("List"); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.FormatUint(s.version, 10)}}
	for _, name := range slices.Sorted(maps.Keys(s.stored)) {
		if name > options.Continue {
			page.Items = []corev1.Pod{*s.stored[name].DeepCopy()}
			page.Continue = name
			return page, nil
		}
	}
	s.lists.Add(1)
	s.undelivered = nil
	return page, nil
}

func (s *server) Watch(context.Context, cache.Scope, metav1.ListOptions) (watch.Interface, error) {
	if err := s.fault("Watch"); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watcher = watch.NewRaceFreeFake()
	return s.watcher, nil
}

func (s *server) Doubt() { s.doubts.Add(1) }

func (s *server) Doubts() int64 { return s.doubts.Load() }

func (s *server) Verify(context.Context) error { return s.fault("Verify") }

func (s *server) Explain(_ cache.Scope, err error) (permanent bool, explained error) {
	return apierrors.IsForbidden(err), errors.Join(err, s.fault("Explain"))
}
