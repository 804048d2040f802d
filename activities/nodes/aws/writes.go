package aws

import (
	"context"
	"errors"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/smithy-go"

	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	// writeTimeout counts from a write's entry in the journal. An attempt that was frozen for longer sends nothing.
	writeTimeout = 10 * time.Second
	// settleAfter is when a read that doesn't show a write proves that it never happened: the timeout, and the lag of reads.
	settleAfter = writeTimeout + 10*time.Second
)

func (t termination) settledBy(readAt time.Time) bool { return readAt.Sub(t.At) > settleAfter }

// Prepare implements pool.Cloud. It pins the target, stops rebalancing, and gives the group the goal's version.
func (p *Provider) Prepare(ctx context.Context, scope pool.Scope, group string) error {
	defer p.wrote()
	s, err := p.open(ctx, scope, group)
	if err != nil {
		return err
	}
	t, err := targetOf(ctx, scope, s.asg)
	if err != nil {
		return err
	}
	err = s.enter(ctx, func(j *journal) {
		if j.Spares != nil {
			s.rebase(j)
		}
		if j.Run != run(scope) {
			j.Run, j.Target, j.PreparedAt = run(scope), s.fingerprint(t), time.Time{}
		}
		j.Suspended = j.Suspended || s.mayRebalance()
	})
	if err == nil && s.mayRebalance() {
		// With no list, this would suspend every process.
		_, err = s.groups.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &s.name, ScalingProcesses: []string{rebalance}})
		err = explain("SuspendProcesses", err)
	}
	if err == nil && s.mustChange(scope, t) {
		err = s.update(ctx, s.withVersion(t.spelled))
	}
	if err != nil || !s.journal.PreparedAt.IsZero() && s.journal.Run == run(scope) {
		return err
	}
	return s.enter(ctx, func(j *journal) { j.PreparedAt = time.Now() })
}

// withVersion sends a mixed-instances policy back whole, since a part of one may replace all of it. AWS describes a
// template by its ID and its name, but takes only one of the two.
func (g *asg) withVersion(version string) autoscaling.UpdateAutoScalingGroupInput {
	byID := func(s *types.LaunchTemplateSpecification, version *string) *types.LaunchTemplateSpecification {
		return &types.LaunchTemplateSpecification{LaunchTemplateId: g.templates[templateKey(s)].LaunchTemplateId, Version: version}
	}
	if g.LaunchTemplate != nil {
		return autoscaling.UpdateAutoScalingGroupInput{LaunchTemplate: byID(g.LaunchTemplate, &version)}
	}
	template := types.LaunchTemplate{LaunchTemplateSpecification: byID(g.template(), &version)}
	for _, override := range g.overrides() {
		if own := override.LaunchTemplateSpecification; own != nil {
			override.LaunchTemplateSpecification = byID(own, own.Version)
		}
		template.Overrides = append(template.Overrides, override)
	}
	return autoscaling.UpdateAutoScalingGroupInput{
		MixedInstancesPolicy: &types.MixedInstancesPolicy{LaunchTemplate: &template, InstancesDistribution: g.MixedInstancesPolicy.InstancesDistribution},
	}
}

func (s session) update(ctx context.Context, input autoscaling.UpdateAutoScalingGroupInput) error {
	ctx, cancel := context.WithDeadline(ctx, s.readAt.Add(readTimeout+writeTimeout))
	defer cancel()
	input.AutoScalingGroupName = &s.name
	_, err := s.groups.UpdateAutoScalingGroup(ctx, &input)
	return explain("UpdateAutoScalingGroup", err)
}

// Surge implements pool.Cloud. The journal holds the size without the surge before the new size is written, so a
// repeated call finds the surge made, or writes the same size again.
func (p *Provider) Surge(ctx context.Context, scope pool.Scope, group string, surplus int) error {
	defer p.wrote()
	s, err := p.open(ctx, scope, group)
	if err != nil || s.surplus(s.journal) >= surplus {
		return err
	}
	var desired int
	limit := int(sdk.ToInt32(s.MaxSize))
	now := time.Now()
	err = s.enter(ctx, func(j *journal) {
		s.rebase(j)
		j.Surge, j.SurgedAt, desired = surplus, now, j.Base+surplus
		if desired > limit {
			if j.RaisedTo != limit {
				j.MaxSize = limit
			}
			j.RaisedTo = desired
		}
	})
	if err != nil {
		return err
	}
	input := autoscaling.UpdateAutoScalingGroupInput{DesiredCapacity: new(int32(desired))}
	if desired > limit {
		input.MaxSize = input.DesiredCapacity
	}
	ctx, cancel := context.WithDeadline(ctx, now.Add(writeTimeout))
	defer cancel()
	return s.update(ctx, input)
}

// Replace implements pool.Provider. A repeated request may lower the capacity twice, so the SDK never retries it, and
// it is sent again only after a read has shown that the last one came to nothing.
func (p *Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	defer p.wrote()
	s, err := p.open(ctx, scope, order.Group)
	if err != nil || !s.serves(order.Member) {
		return err
	}
	claim := termination{At: time.Now(), Shrink: order.Shrink && s.surplus(s.journal) > 0}
	if claimed, err := s.claim(ctx, order.Member, claim); !claimed || err != nil {
		return err
	}
	call, cancel := context.WithDeadline(ctx, claim.At.Add(writeTimeout))
	defer cancel()
	input := autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: &order.Member, ShouldDecrementDesiredCapacity: &claim.Shrink}
	_, err = s.groups.TerminateInstanceInAutoScalingGroup(call, &input, func(o *autoscaling.Options) { o.Retryer = sdk.NopRetryer{} })
	if !turnedDown(err) {
		return explain("TerminateInstanceInAutoScalingGroup", err)
	}
	released := s.enter(ctx, func(j *journal) { delete(j.Terminations, order.Member) })
	// The instance has been terminated or detached since the read. Either way it is no longer the group's.
	if strings.Contains(err.Error(), "No managed instance found") {
		return released
	}
	return errors.Join(explain("TerminateInstanceInAutoScalingGroup", err), released)
}

func (s session) claim(ctx context.Context, id string, claim termination) (claimed bool, err error) {
	err = s.enter(ctx, func(j *journal) {
		earlier, found := j.Terminations[id]
		if claimed = !found || earlier.settledBy(s.readAt); !claimed {
			return
		}
		for other, asked := range j.Terminations {
			if !asked.Shrink && !s.serves(other) {
				delete(j.Terminations, other)
			}
		}
		if j.Terminations == nil {
			j.Terminations = map[string]termination{}
		}
		j.Terminations[id] = claim
	})
	return claimed, err
}

// turnedDown reports whether AWS has said that it did nothing.
func turnedDown(err error) bool {
	answer, answered := errors.AsType[smithy.APIError](err)
	return answered && (answer.ErrorFault() == smithy.FaultClient ||
		hasCode(err, "Throttling", "RequestLimitExceeded", "ResourceContention", "ValidationError", "AccessDenied", "ExpiredToken"))
}
