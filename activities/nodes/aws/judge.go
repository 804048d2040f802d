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
	members := g.members(scope, t, j)
	before := g.earlier(t)
	before.Served = g.services(members, t)
	g.demandHealth(members, before.Served, t, scope.Request.Goal.Undo)
	group := pool.Group{
		ID:           g.id,
		UID:          sdk.ToString(g.AutoScalingGroupARN),
		Mode:         pool.OneForOne,
		Members:      members,
		Version:      g.fingerprint(t),
		Missing:      g.missing(),
		Trouble:      g.whyShort(j),
		MayMerge:     g.weighted(),
		CanSurge:     g.whyNoSurge() == "",
		WhyNoSurge:   g.whyNoSurge(),
		Surplus:      g.surplus(j),
		Autoscaled:   autoscaled,
		Unprepared:   !prepared || g.mayRebalance(),
		Changed:      prepared && t.ours && g.launches() == t.source,
		Earlier:      rollout.Pack(before),
		Revert:       t.revert,
		Irreversible: t.irreversible,
		Refusal:      g.refusal(scope, t),
		Warnings:     g.warnings(scope, t, before.Served),
		Recheck:      readEvery,
	}
	if len(g.AvailabilityZones) == 1 {
		group.Zone = g.AvailabilityZones[0]
	}
	if g.mustChange(scope, t) {
		group.Change = &rollout.Change{Target: g.id, Before: versionYAML(g.spelled(), g.launches()), After: versionYAML(t.spelled, t.source)}
	}
	if prepared && !scope.Request.Goal.Undo && j.supersededBy(group, g.sources(t), now) {
		group.Refusal = fmt.Sprintf("the rollout began toward %s, but the group or its template has since been changed; "+
			"undo that and resume, or run the plan again with --replace", j.Target)
		group.Superseded = true
	}
	return group
}

// supersededBy reports whether somebody has changed the group or its template since the journal pinned the target.
// sources is the group's version without its images.
func (j journal) supersededBy(group pool.Group, sources string, now time.Time) bool {
	// Reads lag, so just after our own change they may still show the version before it.
	ownChangeShows := !j.PreparedAt.IsZero() && now.Sub(j.PreparedAt) > settleAfter
	changedBack := ownChangeShows && group.Change != nil
	pinnedWithoutImages := !j.PinsImages && j.Target == sources
	stillPinned := j.Target == group.Version || pinnedWithoutImages
	return !stillPinned || changedBack
}

// whyShort says why the group has fewer instances than it should, if that is known. Once an autoscaler has given up on
// an instance the group misses none, and a move still waits for it.
func (g *asg) whyShort(j journal) string {
	if g.missing() > 0 || g.desired >= g.expected(j) {
		return g.trouble
	}
	lowered := fmt.Sprintf("its desired capacity has been lowered from %d to %d", g.expected(j), g.desired)
	if g.trouble == "" {
		return lowered + ", as the cluster autoscaler does when an instance doesn't join"
	}
	return lowered + " after a launch failed: " + g.trouble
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
		member.Retired = retired(instance, member)
		if member.Starting || member.Node == nil {
			member.Trouble = g.stateOf(instance)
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
