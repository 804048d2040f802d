package chaos

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// A span is the moments after from, up to and including to.
type span struct{ from, to referee.Moment }

func (s span) covers(moment referee.Moment) bool { return s.from < moment && moment <= s.to }

// A removal is a request of Stagger's to evict or delete a pod, which the API server did not refuse.
type removal struct {
	pod     string
	evicted bool
	span
}

type removals []removal

// of returns the request that caused an event, if that is a disruption and Stagger's doing.
func (rs removals) of(event referee.Event) (removal, bool) {
	if pod := event.Disrupted(); pod != nil {
		if at := slices.IndexFunc(rs, func(r removal) bool { return r.pod == pod.Name && r.covers(event.Moment) }); at >= 0 {
			return rs[at], true
		}
	}
	return removal{}, false
}

// An outage is a place that is down.
type outage struct {
	// asked says that Stagger took a Ready pod out of it.
	asked bool
	// since counts, by workload, the Ready pods that Stagger has removed during it.
	since map[string]int
}

// withinBudget holds if Stagger never removed a Ready pod while that left its workload over the limit, or while a pod
// of another wave was down.
//
// No client can exclude a death between its last look and its eviction. But Stagger looks again, through a cache that
// shows its own last write, before each batch. So an outage that it did not cause is left out of the count for the
// one batch that may have raced with it: the next limit removals in each workload. After that it counts in full.
func withinBudget(t tier, limit int, removed removals) referee.Rule {
	name := fmt.Sprintf("%s keeps to one wave and %d down", t.name, limit)
	return referee.Rule{Name: name, Judge: func(timeline referee.Timeline) (string, error) {
		outages, relapsed, judged := map[string]*outage{}, relapses{}, 0
		for event, state := range timeline.Replay() {
			// A place that has never had a pod comes of scaling up, and counts from when its pod is created.
			down := slices.DeleteFunc(state.Down(t.selector()), func(o referee.Outage) bool { return o.Pod == "" })
			maps.DeleteFunc(outages, func(pod string, _ *outage) bool { return indexOf(down, pod) < 0 })
			request, asked := removed.of(event)
			asked = asked && relapsed.tookReadyPod(request, event)
			relapsed.note(event)
			for _, o := range down {
				if outages[o.Pod] == nil {
					outages[o.Pod] = &outage{asked: asked && o.Pod == request.pod, since: map[string]int{}}
				}
			}
			if at := indexOf(down, request.pod); asked && at >= 0 {
				if err := t.judgeRemoval(down[at], down, outages, limit); err != nil {
					return "", fmt.Errorf("at %d, %w", event.Moment, err)
				}
				judged++
			}
		}
		return fmt.Sprint(judged, " Ready pods were removed"), nil
	}}
}

// relapses are the pods that have been Ready and then not.
type relapses map[types.UID]bool

func (r relapses) note(event referee.Event) {
	before, isPod := event.Previous.(*corev1.Pod)
	if isPod && sandbox.IsReady(before) && !sandbox.IsReady(event.Object.(*corev1.Pod)) {
		r[before.UID] = true
	}
}

// tookReadyPod reports whether a removal counts against the budget. A repair does not: it is a delete of a pod that was seen
// broken, which may recover before the request lands.
func (r relapses) tookReadyPod(request removal, event referee.Event) bool {
	pod := event.Disrupted()
	mayBeRepair := !request.evicted && r[pod.UID]
	return sandbox.IsReady(pod) && !mayBeRepair
}

func indexOf(down []referee.Outage, pod string) int {
	return slices.IndexFunc(down, func(o referee.Outage) bool { return o.Pod == pod })
}

func (t tier) judgeRemoval(taken referee.Outage, down []referee.Outage, outages map[string]*outage, limit int) error {
	var own []string
	for _, other := range down {
		o := outages[other.Pod]
		o.since[taken.Workload]++
		if !o.asked && o.since[taken.Workload] <= limit {
			continue
		}
		inOtherZone := t.order == byZone && other.Zone != "" && other.Zone != taken.Zone
		inOtherWorkload := t.order == sequential && other.Workload != taken.Workload
		if inOtherZone || inOtherWorkload {
			return fmt.Errorf("%s was removed while %s was down in another wave", taken.Pod, other.Pod)
		}
		if other.Workload == taken.Workload {
			own = append(own, other.Pod)
		}
	}
	if len(own) > limit {
		return fmt.Errorf("removing %s left %v down", taken.Pod, own)
	}
	return nil
}
