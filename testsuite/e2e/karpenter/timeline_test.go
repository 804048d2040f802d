//go:build realnodes && linux

package karpenter_test

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/referee"
)

// neverPending holds if the scheduler found a node for each new pod of web at its first try.
func neverPending() referee.Rule {
	return referee.Rule{Name: "no pod of " + web + " Pending for want of a node", Judge: func(timeline referee.Timeline) (string, error) {
		created := 0
		for event := range timeline.Replay() {
			pod, isPod := event.Object.(*corev1.Pod)
			if !isPod || pod.Labels["app"] != "web" {
				continue
			}
			if event.Created() != nil {
				created++
			}
			for _, condition := range pod.Status.Conditions {
				if condition.Reason == corev1.PodReasonUnschedulable {
					return "", fmt.Errorf("%s had no node: %s", pod.Name, condition.Message)
				}
			}
		}
		if created == 0 {
			return "", errors.New("no pod was created")
		}
		return fmt.Sprintf("%d new pods", created), nil
	}}
}

func cordoned(timeline referee.Timeline) (names []string) {
	for node := range timeline.Cordons() {
		names = append(names, node.Name)
	}
	return names
}

// departures returns the events at which the deletion of a node began.
func departures(timeline referee.Timeline) (events []referee.Event) {
	for event := range timeline.Replay() {
		before, isNode := event.Previous.(*corev1.Node)
		isGoing := event.Deleted || event.Object.GetDeletionTimestamp() != nil
		if isNode && before.DeletionTimestamp == nil && isGoing {
			events = append(events, event)
		}
	}
	return events
}

func firstPlaceholder() moment {
	return moment{"a placeholder", func(timeline referee.Timeline) bool {
		return slices.ContainsFunc(timeline, func(event referee.Event) bool {
			_, holdsRoom := event.Object.GetLabels()[placeholders]
			return holdsRoom
		})
	}}
}

func evictions(count int) moment {
	return moment{fmt.Sprint(count, " evictions"), func(timeline referee.Timeline) bool { return len(timeline.Disrupted(web)) >= count }}
}

func cordons(count int) moment {
	return moment{fmt.Sprint(count, " cordons"), func(timeline referee.Timeline) bool { return len(cordoned(timeline)) >= count }}
}

func deletions(count int) moment {
	return moment{fmt.Sprint(count, " deleted nodes"), func(timeline referee.Timeline) bool { return len(departures(timeline)) >= count }}
}
