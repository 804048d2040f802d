package workloads

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const (
	beforeStopTimeout = 30 * time.Second
	beforeStopRetry   = 500 * time.Millisecond
)

// beforeStop gives pods the tier's POST, until each has answered with a success. A pod that is not ready gets one try,
// which may fail: it must not stand in the way of its own repair.
func (t *tier) beforeStop(ctx context.Context, pods ...*corev1.Pod) *rollout.Failure {
	hook := t.spec.BeforeStop
	if hook == nil {
		return nil
	}
	timeout := cmp.Or(hook.Timeout, plan.Duration(beforeStopTimeout))
	ctx, cancel := context.WithTimeout(ctx, time.Duration(timeout))
	defer cancel()
	failures := make([]*rollout.Failure, len(pods))
	var posting sync.WaitGroup
	for i, pod := range pods {
		posting.Go(func() {
			if !kube.Judge(pod, 0, t.now).Serving {
				_ = t.post(ctx, pod)
			} else if err := t.postUntilAccepted(ctx, pod); err != nil {
				failures[i] = rollout.Fail("pod/"+pod.Name, "was not stopped, because beforeStop did not succeed within %s: %v", timeout, err)
			}
		})
	}
	posting.Wait()
	return cmp.Or(failures...)
}

func (t *tier) postUntilAccepted(ctx context.Context, pod *corev1.Pod) (last error) {
	for {
		err := t.post(ctx, pod)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(beforeStopRetry):
		}
	}
}

// post can reach nothing but the pod: it uses no proxy and follows no redirect. The answer's body is not reported.
func (t *tier) post(ctx context.Context, pod *corev1.Pod) error {
	hook := t.spec.BeforeStop
	path := cmp.Or(hook.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(hook.Port))+path, nil)
	if err != nil {
		return err
	}
	transport := http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return t.cluster.DialPod(ctx, pod, hook.Port) },
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("POST %s on port %d: %w", path, hook.Port, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("POST %s on port %d was answered with status %d", path, hook.Port, response.StatusCode)
	}
	return nil
}

// recount says why an eviction that was admitted a while ago would now break the budget, or "".
func (k *Kind) recount(ctx context.Context, request rollout.Request, move rollout.Move, d detail) (string, error) {
	request.Flights = append(slices.Clone(request.Flights), rollout.Flight{Move: move})
	s, err := k.survey(ctx, request, false)
	if err != nil {
		return "", err
	}
	for _, w := range s.waves.all {
		if w.Name != move.Wave && w.Down != "" {
			return w.recovery(), nil
		}
	}
	if m := s.members[d.Target.Key()]; m != nil && m.overspent {
		return "room in the budget of " + m.name, nil
	}
	return "", nil
}
