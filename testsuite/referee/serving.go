package referee

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/sandbox"
)

// AtLeastReady holds if the selector never had fewer Ready pods than count.
func AtLeastReady(selector string, count int) Rule {
	return podRule(fmt.Sprintf("at least %d of %s Ready", count, selector), func(t Timeline) (string, error) {
		fewest := len(t.First().Ready(selector))
		for event, state := range t.Replay() {
			if fewest = min(fewest, len(state.Ready(selector))); fewest < count {
				return "", fmt.Errorf("%d were Ready at %d", fewest, event.Moment)
			}
		}
		return fmt.Sprintf("never fewer than %d", fewest), nil
	}, selector)
}

// CapacityBeforeTraffic holds if each Service of an HTTPRoute always had Ready pods for its share of the weights, where
// all the traffic takes this many replicas. A version of the route counts from when it is written until the traffic follows
// a later one, which is some time after that is accepted. The referee must watch gateway.Routes.
func CapacityBeforeTraffic(route string, replicas int) Rule {
	return Rule{"capacity before traffic on " + route, func(t Timeline) (string, error) {
		first := t.First().Route(route)
		if first == nil {
			return "", errors.New("there is no such route")
		}
		inForce := map[int64][][]gateway.Backend{first.GetGeneration(): gateway.Backends(first)}
		followedAt := map[int64]time.Time{}
		for event, state := range t.Replay() {
			if now := state.Route(route); event.Resource == gateway.Routes().Resource && now != nil {
				inForce[now.GetGeneration()], followedAt[gateway.Accepted(now)] = gateway.Backends(now), gateway.FollowedAt(now)
			}
			dropSuperseded(inForce, followedAt, event.Time)
			for _, rule := range slices.Concat(slices.Collect(maps.Values(inForce))...) {
				if err := state.carries(rule, replicas); err != nil {
					return "", fmt.Errorf("at %d, %w", event.Moment, err)
				}
			}
		}
		return "every backend had pods for its share", nil
	}}
}

// dropSuperseded removes each version of a route that the traffic has left by now. An event is seen after it happens, so a
// slow referee may miss a fault but makes none up.
func dropSuperseded(inForce map[int64][][]gateway.Backend, followedAt map[int64]time.Time, now time.Time) {
	for followed, at := range followedAt {
		if !now.Before(at) {
			maps.DeleteFunc(inForce, func(generation int64, _ [][]gateway.Backend) bool { return generation < followed })
		}
	}
}

func (s *State) carries(rule []gateway.Backend, replicas int) error {
	total := 0
	for _, backend := range rule {
		total += backend.Weight
	}
	for _, backend := range rule {
		needed := int(math.Ceil(float64(replicas*backend.Weight) / float64(total)))
		if ready := len(s.Behind(backend.Service)); ready < needed {
			return fmt.Errorf("service %s had %d Ready pods for a weight of %d in %d", backend.Service, ready, backend.Weight, total)
		}
	}
	return nil
}

// Ready returns the Ready pods of a label selector.
func (s *State) Ready(selector string) []*corev1.Pod {
	return slices.DeleteFunc(s.Pods(selector), func(pod *corev1.Pod) bool { return !sandbox.IsReady(pod) })
}

// Behind returns the Ready pods that a Service selects.
func (s *State) Behind(service string) []*corev1.Pod {
	for _, object := range s.Objects("services") {
		if object.GetName() == service {
			return s.Ready(labels.Set(object.(*corev1.Service).Spec.Selector).String())
		}
	}
	return nil
}

// Route returns an HTTPRoute, or nil.
func (s *State) Route(name string) *unstructured.Unstructured {
	for _, object := range s.Objects(gateway.Routes().Resource) {
		if object.GetName() == name {
			return object.(*unstructured.Unstructured)
		}
	}
	return nil
}
