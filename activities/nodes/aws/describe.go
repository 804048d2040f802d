package aws

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// An asg is what AWS said of one Auto Scaling group at one moment. It is never changed.
type asg struct {
	types.AutoScalingGroup
	id, name string
	desired  int
	// readAt is a time before AWS was asked.
	readAt time.Time
	// templates has the group's launch templates, by ID and by name.
	templates map[string]ec2types.LaunchTemplate
	// refresh is the ID of an instance refresh that is under way.
	refresh string
	// trouble is why the latest launch failed, if the group is short.
	trouble string
	// traffic has an entry for each instance that was withdrawn.
	traffic map[string]pool.Traffic
}

// find describes the groups of a pool.
func (c *clients) find(ctx context.Context, wanted *plan.AWSPool) ([]*asg, error) {
	var input autoscaling.DescribeAutoScalingGroupsInput
	if wanted.AutoScalingGroup != "" {
		input.AutoScalingGroupNames = []string{wanted.AutoScalingGroup}
	}
	for _, key := range slices.Sorted(maps.Keys(wanted.Tags)) {
		input.Filters = append(input.Filters, types.Filter{Name: new("tag:" + key), Values: []string{wanted.Tags[key]}})
	}
	var groups []*asg
	readAt := time.Now()
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(c.groups, &input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain("DescribeAutoScalingGroups", err)
		}
		for _, found := range page.AutoScalingGroups {
			name := sdk.ToString(found.AutoScalingGroupName)
			groups = append(groups, &asg{
				AutoScalingGroup: found,
				id:               idPrefix + c.region + "/" + name,
				name:             name,
				desired:          int(sdk.ToInt32(found.DesiredCapacity)),
				readAt:           readAt,
			})
		}
	}
	if len(groups) == 0 && wanted.AutoScalingGroup != "" {
		return nil, rollout.Fail("", "there is no Auto Scaling group %s in %s; check the name, the region and the account",
			wanted.AutoScalingGroup, c.region)
	}
	if len(groups) == 0 {
		return nil, rollout.Fail("", "no Auto Scaling group in %s has the tags %v; check them, the region and the account", c.region, wanted.Tags)
	}
	slices.SortFunc(groups, func(a, b *asg) int { return strings.Compare(a.name, b.name) })
	return groups, nil
}

// complete adds to a group what takes further requests.
func (c *clients) complete(ctx context.Context, g *asg, j journal) (err error) {
	g.templates = map[string]ec2types.LaunchTemplate{}
	for _, specification := range g.specifications() {
		if err := c.describeTemplate(ctx, g, specification); err != nil {
			return err
		}
	}
	g.refresh, err = c.runningRefresh(ctx, g)
	if err != nil {
		return err
	}
	if g.missing() > 0 {
		g.trouble, err = c.launchFailure(ctx, g)
		if err != nil {
			return err
		}
	}
	g.traffic = map[string]pool.Traffic{}
	for _, id := range j.Withdrawn {
		if !g.serves(id) {
			continue
		}
		g.traffic[id], err = c.trafficOf(ctx, g, id)
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *clients) describeTemplate(ctx context.Context, g *asg, specification *types.LaunchTemplateSpecification) error {
	key := templateKey(specification)
	if _, known := g.templates[key]; known {
		return nil
	}
	input := ec2.DescribeLaunchTemplatesInput{LaunchTemplateIds: []string{key}}
	if specification.LaunchTemplateId == nil {
		input = ec2.DescribeLaunchTemplatesInput{LaunchTemplateNames: []string{key}}
	}
	output, err := c.ec2.DescribeLaunchTemplates(ctx, &input)
	if err != nil {
		return explain("DescribeLaunchTemplates", err)
	}
	if len(output.LaunchTemplates) == 0 {
		return rollout.Fail("", "the launch template %s of %s does not exist", key, g.name)
	}
	found := output.LaunchTemplates[0]
	g.templates[sdk.ToString(found.LaunchTemplateId)] = found
	g.templates[sdk.ToString(found.LaunchTemplateName)] = found
	return nil
}

// runningRefresh returns the ID of an instance refresh that is under way. It looks at the newest only, since a group has
// one at a time.
func (c *clients) runningRefresh(ctx context.Context, g *asg) (string, error) {
	input := autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &g.name, MaxRecords: new(int32(1))}
	output, err := c.groups.DescribeInstanceRefreshes(ctx, &input)
	if err != nil || len(output.InstanceRefreshes) == 0 {
		return "", explain("DescribeInstanceRefreshes", err)
	}
	switch newest := output.InstanceRefreshes[0]; newest.Status {
	case types.InstanceRefreshStatusPending, types.InstanceRefreshStatusInProgress, types.InstanceRefreshStatusCancelling,
		types.InstanceRefreshStatusRollbackInProgress, types.InstanceRefreshStatusBaking:
		return sdk.ToString(newest.InstanceRefreshId), nil
	default:
		return "", nil
	}
}

// launchFailure returns why the latest launch failed, or "" if it didn't.
func (c *clients) launchFailure(ctx context.Context, g *asg) (string, error) {
	input := autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &g.name, MaxRecords: new(int32(10))}
	output, err := c.groups.DescribeScalingActivities(ctx, &input)
	if err != nil {
		return "", explain("DescribeScalingActivities", err)
	}
	for _, activity := range output.Activities {
		switch {
		case strings.HasPrefix(sdk.ToString(activity.Description), "Terminating"):
		case activity.StatusCode == types.ScalingActivityStatusCodeFailed, activity.StatusCode == types.ScalingActivityStatusCodeCancelled:
			return sdk.ToString(activity.StatusMessage), nil
		default:
			return "", nil
		}
	}
	return "", nil
}
