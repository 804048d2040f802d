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

func leaving(instance types.Instance) bool {
	return strings.HasPrefix(string(instance.LifecycleState), "Terminating") && instance.LifecycleState != types.LifecycleStateTerminatingRetained
}

// serves reports whether the instance is there, and counts.
func (g *asg) serves(id string) bool {
	return slices.ContainsFunc(g.Instances, func(i types.Instance) bool { return sdk.ToString(i.InstanceId) == id && counts(i) })
}

func weight(instance types.Instance) int {
	units, _ := strconv.Atoi(sdk.ToString(instance.WeightedCapacity))
	return max(1, units)
}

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

// surplus is how much of the desired capacity is still the surge's. An autoscaler may have changed the size since:
// what it added is not ours to take, and what it took, or what the minimum size now needs, we need not give back.
func (g *asg) surplus(j journal) int {
	outstanding := j.Surge
	for id, asked := range j.Terminations {
		if asked.Shrink && !g.serves(id) {
			outstanding--
		}
	}
	if j.Spares != nil {
		outstanding = min(outstanding, len(slices.DeleteFunc(slices.Clone(j.Spares), func(id string) bool { return !g.serves(id) })))
	}
	return max(0, min(outstanding, g.desired-j.Base, g.desired-int(sdk.ToInt32(g.MinSize))))
}

// rebase restates the journal's sizes from the live group.
func (g *asg) rebase(j *journal) {
	j.Surge = g.surplus(*j)
	j.Base, j.Spares = g.desired-j.Surge, nil
	for id := range j.Terminations {
		if !g.serves(id) {
			delete(j.Terminations, id)
		}
	}
}

func (g *asg) noSurge() string {
	switch {
	case len(g.AvailabilityZones) > 1:
		return "the group spans zones, and AWS would choose the zone of an added node"
	case g.weighted():
		return "its instances have weights"
	}
	return ""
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
