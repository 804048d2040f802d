package aws

import (
	"fmt"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

const rebalance = "AZRebalance"

// judge sets what AWS said against the goal and the journal, and describes the group to the tier.
func (g *asg) judge(scope pool.Scope, t target, j journal, now time.Time) pool.Group {
	_, autoscaled := g.tag("k8s.io/cluster-autoscaler/enabled")
	prepared := j.Run == run(scope)
	group := pool.Group{
		ID:           g.id,
		UID:          sdk.ToString(g.AutoScalingGroupARN),
		Mode:         pool.OneForOne,
		Members:      g.members(scope, t, j),
		Version:      g.fingerprint(t),
		Missing:      g.missing(),
		Trouble:      g.trouble,
		CanSurge:     g.whyNoSurge() == "",
		WhyNoSurge:   g.whyNoSurge(),
		Surplus:      g.surplus(j),
		Autoscaled:   autoscaled,
		Unprepared:   !prepared || g.mayRebalance(),
		Changed:      prepared && t.ours && g.launches() == t.source,
		Earlier:      rollout.Pack(g.earlier(t)),
		Revert:       t.revert,
		Irreversible: t.irreversible,
		Refusal:      g.refusal(scope, t),
		Warnings:     g.warnings(t),
		Recheck:      readEvery,
	}
	if len(g.AvailabilityZones) == 1 {
		group.Zone = g.AvailabilityZones[0]
	}
	if g.mustChange(scope, t) {
		group.Change = &rollout.Change{Target: g.id, Before: versionYAML(g.spelled(), g.launches()), After: versionYAML(t.spelled, t.source)}
	}
	if prepared && !scope.Request.Goal.Undo && j.supersededBy(group, now) {
		group.Refusal = fmt.Sprintf("the rollout began toward %s, but the group or its template has since been changed; "+
			"undo that and resume, or run the plan again with --replace", j.Target)
		group.Superseded = true
	}
	return group
}

// supersededBy reports whether somebody has changed the group or its template since the journal pinned the target.
func (j journal) supersededBy(group pool.Group, now time.Time) bool {
	// Reads lag, so just after our own change they may still show the version before it.
	ownChangeShows := !j.PreparedAt.IsZero() && now.Sub(j.PreparedAt) > settleAfter
	changedBack := ownChangeShows && group.Change != nil
	return j.Target != group.Version || changedBack
}

// mustChange reports whether Stagger has to give the group a version. On the way forward, another spelling of the right
// version will do. On the way back, the spelling is restored too.
func (g *asg) mustChange(scope pool.Scope, t target) bool {
	if !t.ours {
		return false
	}
	respelled := scope.Request.Goal.Undo && g.spelled() != t.spelled
	return g.launches() != t.source || respelled
}

// mayRebalance reports whether AWS might terminate an instance in any zone to even them out.
func (g *asg) mayRebalance() bool { return len(g.AvailabilityZones) > 1 && !g.suspends(rebalance) }

// withdraws reports whether Stagger takes an instance out of the target groups itself. It doesn't under load-balancer
// health checks, which may take a deregistered instance for unhealthy and terminate it in the middle of its drain. The
// termination then deregisters it, and waits.
func (g *asg) withdraws() bool {
	return len(g.TargetGroupARNs) > 0 && !strings.Contains(sdk.ToString(g.HealthCheckType), "ELB")
}

func versionYAML(spelled string, s source) string {
	return fmt.Sprintf("launchTemplate:\n  id: %s\n  version: %s # version %d\n", s.Template, spelled, s.Version)
}

// members describes the instances that count or are leaving.
func (g *asg) members(scope pool.Scope, t target, j journal) []pool.Member {
	nodes := map[string]*corev1.Node{}
	for providerID, node := range scope.Nodes.ByProviderID {
		nodes[nodeKey(providerID)] = node
	}
	var members []pool.Member
	for _, instance := range g.Instances {
		if !counts(instance) && !leaving(instance) {
			continue
		}
		id, state := sdk.ToString(instance.InstanceId), instance.LifecycleState
		member := pool.Member{
			ID:       id,
			Node:     nodes[id],
			Zone:     sdk.ToString(instance.AvailabilityZone),
			Outdated: g.outdated(instance, t),
			Leaving:  leaving(instance),
			Starting: state != types.LifecycleStateInService,
		}
		if member.Starting || member.Node == nil {
			member.Trouble = fmt.Sprintf("AWS reports it as %s and %s", state, sdk.ToString(instance.HealthStatus))
		}
		traffic, withdrawn := g.traffic[id]
		member.Traffic = traffic
		if !withdrawn && g.withdraws() {
			member.Traffic = pool.Serving
		}
		if asked, found := j.Terminations[id]; found && !asked.settledBy(g.readAt) {
			member.Asked, member.Shrinks = asked.At, asked.Shrink
		}
		members = append(members, member)
	}
	return members
}

// refusal says why the group must not be rolled, if it must not.
func (g *asg) refusal(scope pool.Scope, t target) string {
	nodeGroup, managed := g.tag("eks:nodegroup-name")
	counted := sdk.ToString(g.DesiredCapacityType)
	switch {
	case managed:
		return fmt.Sprintf("it belongs to the EKS managed node group %s, and EKS would undo changes to it; "+
			"update that with `aws eks update-nodegroup-version`", nodeGroup)
	case g.Status != nil:
		return "it is being deleted"
	case g.refresh != "":
		return fmt.Sprintf("the instance refresh %s is replacing its instances, in any zone; let it finish, or cancel it", g.refresh)
	case g.suspends("Launch"), g.suspends("Terminate"):
		return "its process Launch or Terminate is suspended, so no instance could be replaced; resume it"
	case counted != "" && counted != "units" && !g.weighted():
		return fmt.Sprintf("its capacity is counted in %s, and AWS doesn't say how much each instance gives", counted)
	case scope.Pool.AWS.LaunchTemplateVersion != "" && g.template() == nil:
		return "it has a launch configuration, not a launch template; remove launchTemplateVersion from the plan"
	case t.ours && t.source.Version > g.resolve(g.template(), "$Latest").Version:
		return fmt.Sprintf("there is no %s; the latest is %d", t.source, g.resolve(g.template(), "$Latest").Version)
	}
	return ""
}

func (g *asg) warnings(t target) []string {
	var warnings, standby []string
	for _, instance := range g.Instances {
		state := instance.LifecycleState
		onStandby := state == types.LifecycleStateStandby || state == types.LifecycleStateEnteringStandby
		if onStandby && g.outdated(instance, t) {
			standby = append(standby, sdk.ToString(instance.InstanceId))
		}
	}
	if len(standby) > 0 {
		warnings = append(warnings, "outdated instances on standby are left alone: "+rollout.Enumerate(standby, 5))
	}
	if sdk.ToInt32(g.WarmPoolSize) > 0 {
		warnings = append(warnings, "its warm pool is left alone; if an outdated instance comes from there, the rollout halts")
	}
	return warnings
}
