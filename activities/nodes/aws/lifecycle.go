package aws

import (
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// hooks are the names of a group's lifecycle hooks. There are none if they may not be read.
type hooks struct{ launch, termination []string }

// hooked reports whether a lifecycle hook holds the instance.
func hooked(instance types.Instance) bool {
	state := instance.LifecycleState
	return state == types.LifecycleStatePendingWait || state == types.LifecycleStateTerminatingWait
}

func retained(instance types.Instance) bool {
	return instance.LifecycleState == types.LifecycleStateTerminatingRetained
}

// lingers reports whether an instance that has left its load balancers may stay for hours, or for good.
func lingers(instance types.Instance) bool {
	return instance.LifecycleState == types.LifecycleStateTerminatingWait || retained(instance)
}

// retired reports whether nothing need wait for a leaving instance. One whose node still takes pods was terminated by
// somebody else. It is waited for, since its pods are about to go down, or else stay on an outdated node.
func retired(instance types.Instance, member pool.Member) bool {
	if retained(instance) && !member.Outdated {
		return true
	}
	pastItsHook := instance.LifecycleState == types.LifecycleStateTerminatingProceed
	takesPods := member.Node != nil && !member.Node.Spec.Unschedulable
	onlyLingers := lingers(instance) || pastItsHook
	return onlyLingers && !takesPods
}

// stateOf describes an instance's state, and what keeps it there.
func (g *asg) stateOf(instance types.Instance) string {
	state := instance.LifecycleState
	switch state {
	case types.LifecycleStatePendingWait:
		return fmt.Sprintf("AWS holds it in %s for %s", state, oneOf(g.hooks.launch))
	case types.LifecycleStateTerminatingWait:
		return fmt.Sprintf("AWS holds it in %s for %s", state, oneOf(g.hooks.termination))
	case types.LifecycleStateTerminatingRetained:
		return fmt.Sprintf("AWS keeps it in %s until somebody terminates it again", state)
	default:
		return fmt.Sprintf("AWS reports it as %s and %s", state, sdk.ToString(instance.HealthStatus))
	}
}

// oneOf names the hooks that may be holding an instance. AWS doesn't say which of them have been completed.
func oneOf(hooks []string) string {
	switch len(hooks) {
	case 0:
		return "a lifecycle hook"
	case 1:
		return "the lifecycle hook " + hooks[0]
	}
	return "one of the lifecycle hooks " + rollout.Enumerate(hooks, named)
}

// lingering describes, for a rollout's result, the instances that are terminated and still run.
func (g *asg) lingering() (left []string) {
	inState := func(state types.LifecycleState) []string {
		ids := g.idsWhere(func(i types.Instance) bool { return i.LifecycleState == state })
		return slices.Sorted(slices.Values(ids))
	}
	if held := inState(types.LifecycleStateTerminatingWait); len(held) > 0 {
		left = append(left, fmt.Sprintf("%s still has %s in Terminating:Wait, until %s is completed or times out: %s",
			g.name, rollout.Count(len(held), "instance"), oneOf(g.hooks.termination), rollout.Enumerate(held, named)))
	}
	if kept := inState(types.LifecycleStateTerminatingRetained); len(kept) > 0 {
		left = append(left, fmt.Sprintf("%s still has %s in Terminating:Retained, until you run "+
			"`aws autoscaling terminate-instance-in-auto-scaling-group` for each: %s",
			g.name, rollout.Count(len(kept), "instance"), rollout.Enumerate(kept, named)))
	}
	return left
}
