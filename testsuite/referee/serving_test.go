package referee_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/gateway"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestServingRulesCatchAPodThatGoesBeforeTheTrafficHasMoved(t *testing.T) {
	pod := func(name string, deleted bool) referee.Event {
		pod := sandbox.Pod(name, sandbox.Label("app", "web"))
		pod.UID, pod.Status.Conditions = types.UID(name), []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		return referee.Event{Resource: "pods", Object: pod, Deleted: deleted}
	}
	moved := time.Now()
	route := func(service string, generation, accepted int64) referee.Event {
		route := gateway.Route("web", service)
		route.SetGeneration(generation)
		route.Object["status"] = map[string]any{"parents": []any{map[string]any{
			"conditions": []any{map[string]any{"status": "True", "observedGeneration": accepted}},
		}}, "sandboxFollowedAt": moved.Format(time.RFC3339Nano)}
		return referee.Event{Resource: "httproutes", Object: route}
	}
	holds := func(rule referee.Rule, events ...referee.Event) bool {
		timeline := referee.Timeline{
			{Resource: "services", Object: gateway.Service("old")}, {Resource: "services", Object: gateway.Service("new")},
			pod("old", false), route("old", 1, 1),
		}
		for i := range timeline {
			timeline[i].Initial = true
		}
		for i, event := range events {
			event.Moment = referee.Moment(i + 1)
			timeline = append(timeline, event)
		}
		return timeline.Judge(rule).Passed()
	}
	grow, shift, accept, shrink := pod("new", false), route("new", 2, 1), route("new", 2, 2), pod("old", true)
	hasty := shrink
	hasty.Time, shrink.Time = moved.Add(-time.Millisecond), moved

	require.False(t, holds(referee.CapacityBeforeTraffic("web", 1), grow, shift, accept, hasty))
	require.True(t, holds(referee.CapacityBeforeTraffic("web", 1), grow, shift, accept, shrink))
	require.False(t, holds(referee.CapacityBeforeTraffic("web", 1), grow, shift, shrink, accept))
	require.False(t, holds(referee.CapacityBeforeTraffic("web", 1), shift, grow, accept, shrink))
	require.True(t, holds(referee.AtLeastReady("app=web", 1), grow, shrink))
	require.False(t, holds(referee.AtLeastReady("app=web", 1), shrink, grow))
}
