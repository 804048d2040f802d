package aws

import (
	"context"
	"slices"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"stagger.dev/stagger/activities/nodes/pool"
)

func targets(id string) []types.TargetDescription { return []types.TargetDescription{{Id: &id}} }

// absent reports whether the target, or its target group, is not there to be changed.
func absent(err error) bool { return hasCode(err, "InvalidTarget", "TargetGroupNotFound") }

// trafficOf returns the busiest state that an instance has in any of the group's target groups.
func (c *clients) trafficOf(ctx context.Context, g *asg, id string) (traffic pool.Traffic, err error) {
	for _, arn := range g.TargetGroupARNs {
		output, err := c.balancers.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &arn, Targets: targets(id)})
		if absent(err) {
			continue
		}
		if err != nil {
			return 0, explain("DescribeTargetHealth", err)
		}
		for _, description := range output.TargetHealthDescriptions {
			switch health := description.TargetHealth; {
			case health == nil, health.State == types.TargetHealthStateEnumUnused:
			case health.State == types.TargetHealthStateEnumDraining, health.State == types.TargetHealthStateEnumUnhealthyDraining:
				traffic = pool.Draining
			default:
				return pool.Serving, nil
			}
		}
	}
	return traffic, nil
}

// Withdraw implements pool.Balancer, for the target groups that are attached to the group.
func (p *Provider) Withdraw(ctx context.Context, scope pool.Scope, order pool.Order) error {
	defer p.snapshots.invalidate()
	s, err := p.open(ctx, scope, order.Group)
	if err != nil {
		return err
	}
	err = s.enter(ctx, func(j *journal) {
		others := slices.DeleteFunc(j.Withdrawn, func(id string) bool { return id == order.Member || !s.serves(id) })
		j.Withdrawn = slices.Concat(others, []string{order.Member})
	})
	if err != nil {
		return err
	}
	for _, arn := range s.TargetGroupARNs {
		_, err := s.balancers.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: &arn, Targets: targets(order.Member)})
		if err != nil && !absent(err) {
			return explain("DeregisterTargets", err)
		}
	}
	return nil
}

// Rejoin implements pool.Balancer.
func (p *Provider) Rejoin(ctx context.Context, scope pool.Scope, order pool.Order) error {
	defer p.snapshots.invalidate()
	s, err := p.open(ctx, scope, order.Group)
	if err != nil || !slices.Contains(s.journal.Withdrawn, order.Member) {
		return err
	}
	return s.rejoin(ctx, order.Member)
}

// rejoin registers an instance again. Its entry goes last, so that a call which is cut off is repeated.
func (s session) rejoin(ctx context.Context, id string) error {
	for _, arn := range s.TargetGroupARNs {
		_, err := s.balancers.RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: &arn, Targets: targets(id)})
		if err != nil && !absent(err) {
			return explain("RegisterTargets", err)
		}
	}
	return s.enter(ctx, func(j *journal) {
		j.Withdrawn = slices.DeleteFunc(j.Withdrawn, func(other string) bool { return other == id })
	})
}
