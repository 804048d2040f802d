package aws

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"stagger.dev/stagger/activities/nodes/pool"
)

func targets(id string) []types.TargetDescription { return []types.TargetDescription{{Id: &id}} }

// absent reports whether the target, or its target group, is not there to be changed.
func absent(err error) bool { return hasCode(err, "InvalidTarget", "TargetGroupNotFound") }

// A targetGroup has the registered targets of one, by their instances' IDs. An instance has one for each of its ports.
type targetGroup map[string][]types.TargetHealthDescription

// readTargetGroup lists a target group. One that has been deleted is nil.
func (c *clients) readTargetGroup(ctx context.Context, arn string) (targetGroup, error) {
	output, err := c.balancers.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &arn})
	if absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, explain("DescribeTargetHealth", err)
	}
	listed := targetGroup{}
	for _, description := range output.TargetHealthDescriptions {
		if description.Target != nil && description.TargetHealth != nil {
			id := sdk.ToString(description.Target.Id)
			listed[id] = append(listed[id], description)
		}
	}
	return listed, nil
}

// trafficOf returns the busiest state that a withdrawn instance has in any of the group's target groups.
func (c *clients) trafficOf(ctx context.Context, g *asg, id string) (traffic pool.Traffic, err error) {
	for _, arn := range g.TargetGroupARNs {
		own := busiest(g.targetGroups[arn][id])
		if own == pool.Serving {
			// The list also has the ports that others have registered, which a withdrawal leaves alone.
			own, err = c.defaultPortTraffic(ctx, arn, id)
		}
		if own == pool.Serving || err != nil {
			return own, err
		}
		traffic = cmp.Or(traffic, own)
	}
	return traffic, nil
}

func (c *clients) defaultPortTraffic(ctx context.Context, arn, id string) (pool.Traffic, error) {
	output, err := c.balancers.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: &arn, Targets: targets(id)})
	if absent(err) {
		return 0, nil
	}
	if err != nil {
		return 0, explain("DescribeTargetHealth", err)
	}
	return busiest(output.TargetHealthDescriptions), nil
}

func busiest(descriptions []types.TargetHealthDescription) (traffic pool.Traffic) {
	for _, description := range descriptions {
		switch health := description.TargetHealth; {
		case health == nil, health.State == types.TargetHealthStateEnumUnused:
		case health.State == types.TargetHealthStateEnumDraining, health.State == types.TargetHealthStateEnumUnhealthyDraining:
			traffic = pool.Draining
		default:
			return pool.Serving
		}
	}
	return traffic
}

// Withdraw implements pool.Balancer, for the target groups that are attached to the group.
func (p *Provider) Withdraw(ctx context.Context, scope pool.Scope, order pool.Order) error {
	defer p.snapshots.invalidate(poolKey(scope))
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
	defer p.snapshots.invalidate(poolKey(scope))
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
