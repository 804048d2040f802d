package aws

import (
	"fmt"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// named is how many instances, hooks or policies a message names.
const named = 5

const useMigrate = "create a successor for it, and move its pods there with the provider `migrate` (docs/providers/migrate.md)"

// refusal says why the group must not be rolled, if it must not.
func (g *asg) refusal(scope pool.Scope, t target) string {
	nodeGroup, managed := g.tag("eks:nodegroup-name")
	counted := sdk.ToString(g.DesiredCapacityType)
	switch {
	case managed:
		return fmt.Sprintf("it belongs to the EKS managed node group %s, and EKS would undo changes to it; %s", nodeGroup, useMigrate)
	case g.Operator != nil:
		return fmt.Sprintf("it is managed by %s, and AWS lets nobody else change it; %s", sdk.ToString(g.Operator.Principal), useMigrate)
	case g.Status != nil:
		return "it is being deleted"
	case g.refresh != "":
		return fmt.Sprintf("the instance refresh %s is replacing its instances, in any zone; let it finish, or cancel it", g.refresh)
	case g.suspends("Launch"), g.suspends("Terminate"):
		return "its process Launch or Terminate is suspended, so no instance could be replaced; resume it"
	case g.suspends("AddToLoadBalancer") && g.balanced():
		return "its process AddToLoadBalancer is suspended, so no new instance would get requests; resume it"
	case counted != "" && counted != "units" && !g.weighted():
		return fmt.Sprintf("its capacity is counted in %s, and AWS doesn't say how much each instance gives", counted)
	case scope.Pool.AWS.LaunchTemplateVersion != "" && g.template() == nil:
		return "it has a launch configuration, not a launch template; remove launchTemplateVersion from the plan"
	case t.ours && t.source.Version > g.resolve(g.template(), "$Latest").Version:
		return fmt.Sprintf("there is no %s; the latest is %d", t.source, g.resolve(g.template(), "$Latest").Version)
	}
	return ""
}

// balanced reports whether a load balancer of any kind is attached to the group.
func (g *asg) balanced() bool {
	return len(g.TargetGroupARNs)+len(g.LoadBalancerNames)+len(g.TrafficSources) > 0
}

// mayReplace reports whether the rollout may replace an instance. Only the tier knows which are too old.
func (g *asg) mayReplace(scope pool.Scope, t target) func(types.Instance) bool {
	return func(instance types.Instance) bool {
		wanted := g.outdated(instance, t) || scope.Pool.OlderThan > 0
		return wanted && counts(instance)
	}
}

// idsWhere lists the instances that match.
func (g *asg) idsWhere(matches func(types.Instance) bool) (ids []string) {
	for _, instance := range g.Instances {
		if matches(instance) {
			ids = append(ids, sdk.ToString(instance.InstanceId))
		}
	}
	return ids
}

func (g *asg) warnings(scope pool.Scope, t target, served []service) (warnings []string) {
	standby := g.idsWhere(func(instance types.Instance) bool {
		state := instance.LifecycleState
		onStandby := state == types.LifecycleStateStandby || state == types.LifecycleStateEnteringStandby
		return onStandby && g.outdated(instance, t)
	})
	if len(standby) > 0 {
		warnings = append(warnings, "outdated instances on standby are left alone: "+rollout.Enumerate(standby, named))
	}
	if sdk.ToInt32(g.WarmPoolSize) > 0 {
		warnings = append(warnings, "its warm pool is left alone; if an outdated instance comes from there, the rollout halts")
	}
	mayReplace := g.mayReplace(scope, t)
	if !slices.ContainsFunc(g.Instances, mayReplace) {
		return warnings
	}
	protected := g.idsWhere(func(i types.Instance) bool { return mayReplace(i) && sdk.ToBool(i.ProtectedFromScaleIn) })
	if len(protected) > 0 {
		warnings = append(warnings, "protection from scale-in doesn't keep an instance from being replaced: "+rollout.Enumerate(protected, named))
	}
	return slices.Concat(warnings, g.ownTerminations(), partlyServed(served, t))
}

// ownTerminations warns of each setting under which AWS terminates instances itself.
func (g *asg) ownTerminations() (warnings []string) {
	const effect = "AWS may terminate instances meanwhile, in any zone and undrained"
	if seconds := sdk.ToInt32(g.MaxInstanceLifetime); seconds > 0 {
		lifetime := time.Duration(seconds) * time.Second
		warnings = append(warnings, fmt.Sprintf("under its maximum instance lifetime of %.0f hours, %s", lifetime.Hours(), effect))
	}
	if sdk.ToBool(g.CapacityRebalance) {
		warnings = append(warnings, "under Capacity Rebalancing, "+effect)
	}
	switch {
	case g.suspends("AlarmNotification"):
		// No policy runs.
	case g.policies.denied:
		warnings = append(warnings, "its scaling policies, which may take a surge back, can't be read without autoscaling:DescribePolicies")
	case len(g.policies.names) > 0:
		warnings = append(warnings, fmt.Sprintf("under its scaling policies (%s), %s; suspend AlarmNotification for the rollout",
			rollout.Enumerate(g.policies.names, named), effect))
	}
	return warnings
}
