package referee

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

// A Moment is a revision of the cluster's etcd. It orders the events of one cluster; across clusters, use Event.Time.
type Moment int64

func momentOf(resourceVersion string) Moment {
	n, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return Moment(n)
}

func (m Moment) resourceVersion() string { return strconv.FormatInt(int64(m), 10) }

// An Event is one change to one object.
type Event struct {
	Moment Moment
	// Time is when the referee saw the change.
	Time time.Time
	// Resource is the plural in lower case, such as "pods".
	Resource string
	// Object is typed, such as *corev1.Pod, unless it is of a further resource. Previous is nil for a new object.
	Object, Previous metav1.Object
	Deleted          bool
	// Initial events only set the scene: rules don't judge them.
	Initial bool
}

// Disrupted returns the pod, as it was before, if this event is the start of its deletion or eviction.
func (e Event) Disrupted() *corev1.Pod {
	pod, ok := e.Previous.(*corev1.Pod)
	if !ok || e.Initial || pod.DeletionTimestamp != nil {
		return nil
	}
	if e.Deleted || e.Object.GetDeletionTimestamp() != nil {
		return pod
	}
	return nil
}

// Created returns the pod, if this event is its creation.
func (e Event) Created() *corev1.Pod {
	if pod, ok := e.Object.(*corev1.Pod); ok && !e.Initial && e.Previous == nil {
		return pod
	}
	return nil
}

// A Timeline is a cluster's events in the order in which they happened.
type Timeline []Event

// Until returns the timeline up to a moment.
func (t Timeline) Until(moment Moment) Timeline {
	return slices.DeleteFunc(slices.Clone(t), func(e Event) bool { return !e.Initial && e.Moment > moment })
}

// Since returns the timeline as if the referee had started at a moment.
func (t Timeline) Since(moment Moment) Timeline {
	since := slices.Clone(t)
	for i := range since {
		since[i].Initial = since[i].Initial || since[i].Moment <= moment
	}
	return since
}

// Replay yields each event that is not initial, with the state just after it. The state is reused.
func (t Timeline) Replay() iter.Seq2[Event, *State] {
	return func(yield func(Event, *State) bool) {
		state := newState()
		for _, event := range t {
			state.apply(event)
			if !event.Initial && !yield(event, state) {
				return
			}
		}
	}
}

// First returns the state at the start.
func (t Timeline) First() *State { return t.Until(0).Last() }

// Last returns the state at the end.
func (t Timeline) Last() *State {
	state := newState()
	for _, event := range t {
		state.apply(event)
	}
	return state
}

// Disrupted names the pods of a label selector that were deleted or evicted, in order.
func (t Timeline) Disrupted(selector string) []string {
	var names []string
	selects := parse(selector)
	for _, event := range t {
		if pod := event.Disrupted(); pod != nil && selects(pod.Labels) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// String lists the events that matter to a reader, one a line.
func (t Timeline) String() string {
	var text strings.Builder
	for event := range t.Replay() {
		if what := event.describe(); what != "" {
			fmt.Fprintf(&text, "%s  %6d  %s/%s %s\n", event.Time.Format("15:04:05.000"), event.Moment, event.Resource, event.Object.GetName(), what)
		}
	}
	return text.String()
}

func (e Event) describe() string {
	switch {
	case e.Deleted:
		return "is gone"
	case e.Previous == nil:
		return "is created"
	case e.Disrupted() != nil:
		return "is terminating"
	}
	switch now := e.Object.(type) {
	case *corev1.Pod:
		return flip(sandbox.IsReady(e.Previous.(*corev1.Pod)), sandbox.IsReady(now), "ready on "+now.Spec.NodeName)
	case *corev1.Node:
		return flip(e.Previous.(*corev1.Node).Spec.Unschedulable, now.Spec.Unschedulable, "cordoned")
	}
	if e.Previous.GetGeneration() != e.Object.GetGeneration() {
		return "is changed"
	}
	return ""
}

func flip(before, after bool, what string) string {
	switch {
	case before == after:
		return ""
	case after:
		return "is " + what
	default:
		return "is no longer " + what
	}
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}
