package hooks

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"stagger.dev/stagger/activities/replicated/driver"
)

// findLaggards says of each pod with the hook position why it is not in sync, or "". A system's own verdict may be seconds
// old, or allow a member to be far behind.
func findLaggards(ctx context.Context, pods driver.Pods) driver.Answers[string] {
	positions := driver.AskAll(ctx, pods, positionOf)
	var furthest uint64
	for _, position := range positions.Of {
		furthest = max(furthest, position)
	}
	return driver.AskAll(ctx, pods, func(ctx context.Context, pod driver.Pod) (string, error) {
		if err := positions.Errors[pod.Name]; err != nil || pod.Declared.Position == nil || positions.Of[pod.Name] == furthest {
			return "", err
		}
		reached, err := driver.Await(ctx, pod.MaxLag(), func() (bool, error) {
			position, err := positionOf(ctx, pod)
			return position >= furthest, err
		})
		if !reached {
			return driver.Lagging(pod), err
		}
		return "", nil
	})
}

func positionOf(ctx context.Context, pod driver.Pod) (uint64, error) {
	hook := pod.Declared.Position
	if hook == nil {
		return 0, nil
	}
	value, objection, err := fetch(ctx, pod, *hook.HTTP, names{pod: pod.Name})
	switch {
	case err != nil:
		return 0, err
	case objection != "":
		return 0, fmt.Errorf("the hook position: %s", objection)
	}
	position, err := strconv.ParseUint(value, 10, 64)
	if err != nil {
		return 0, errors.New("the hook position gives no whole number")
	}
	return position, nil
}
