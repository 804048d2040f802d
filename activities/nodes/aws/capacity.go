package aws

import (
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// counts reports whether an instance is part of the group's capacity. One on standby or being detached is not.
func counts(instance types.Instance) bool {
	state := string(instance.LifecycleState)
	return state == "InService" || state == "Quarantined" || strings.HasPrefix(state, "Pending") || strings.Contains(state, "RootVolume")
}

// leaving reports whether the instance has left the group's capacity for good, and is still listed.
func leaving(instance types.Instance) bool {
	return strings.HasPrefix(string(instance.LifecycleState), "Terminating")
}

// serves reports whether the instance is there, and counts.
func (g *asg) serves(id string) bool {
	return slices.ContainsFunc(g.Instances, func(i types.Instance) bool { return sdk.ToString(i.InstanceId) == id && counts(i) })
}

func (g *asg) maxSize() int { return int(sdk.ToInt32(g.MaxSize)) }

// weight is how many units of the desired capacity an instance gives.
func weight(instance types.Instance) int {
	units, _ := strconv.Atoi(sdk.ToString(instance.WeightedCapacity))
	return max(1, units)
}

// weighted reports whether an instance of the group gives, or may give, more than one unit.
func (g *asg) weighted() bool {
	return slices.ContainsFunc(g.Instances, func(i types.Instance) bool { return weight(i) > 1 }) ||
		slices.ContainsFunc(g.overrides(), func(o types.LaunchTemplateOverrides) bool { return sdk.ToString(o.WeightedCapacity) > "1" })
}

// missing counts machines, where the desired capacity counts units. With weights it errs toward more.
func (g *asg) missing() int {
	short, lightest := g.desired, 0
	for _, instance := range g.Instances {
		if counts(instance) {
			short -= weight(instance)
			if lightest == 0 || weight(instance) < lightest {
				lightest = weight(instance)
			}
		}
	}
	lightest = max(1, lightest)
	return max(0, (short+lightest-1)/lightest)
}

func (g *asg) suspends(process string) bool {
	return slices.ContainsFunc(g.SuspendedProcesses, func(p types.SuspendedProcess) bool { return sdk.ToString(p.ProcessName) == process })
}

func (g *asg) tag(key string) (string, bool) {
	for _, tag := range g.Tags {
		if sdk.ToString(tag.Key) == key {
			return sdk.ToString(tag.Value), true
		}
	}
	return "", false
}
