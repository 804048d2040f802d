package aws

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	// callsAtOnce bounds the calls of one read. The quota is the account's, and its autoscalers need it too.
	callsAtOnce = 4
	// maxPages bounds a search through a group's history.
	maxPages = 10
)

// An observer adds to the groups of a pool all that a survey needs beyond what a write does.
type observer struct {
	*clients
	scope   pool.Scope
	lookups *lookups
}

// observe asks AWS about the groups of a pool.
func (p *Provider) observe(ctx context.Context, scope pool.Scope, journalOf func(id string) journal) ([]*asg, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	connected, err := p.connect(ctx, scope)
	if err != nil {
		return nil, err
	}
	groups, err := connected.describe(ctx, scope.Pool.AWS)
	if err != nil {
		return nil, err
	}
	o := observer{clients: connected, scope: scope, lookups: &p.lookups}
	if err := inParallel(len(groups), func(i int) error { return o.addHistory(ctx, groups[i], journalOf(groups[i].id)) }); err != nil {
		return nil, err
	}
	// The health of targets comes last, so that it is the freshest.
	if err := o.addTargetGroups(ctx, groups); err != nil {
		return nil, err
	}
	return groups, inParallel(len(groups), func(i int) error { return o.addTraffic(ctx, groups[i], journalOf(groups[i].id)) })
}

// inParallel makes a few calls at a time, and begins none after one has failed.
func inParallel(count int, call func(i int) error) error {
	var calls contain.Group
	calls.SetLimit(callsAtOnce)
	var failed atomic.Bool
	for i := range count {
		calls.Go(func() error {
			if failed.Load() {
				return nil
			}
			err := call(i)
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return calls.Wait()
}

// addHistory adds what AWS is doing to a group, or may do. Of a group at rest it mostly asks nothing.
func (o observer) addHistory(ctx context.Context, g *asg, j journal) (err error) {
	g.refresh, err = o.refreshOf(ctx, g)
	if err != nil {
		return err
	}
	if g.missing() > 0 || g.desired < g.expected(j) {
		g.trouble, err = o.launchFailure(ctx, g)
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(g.Instances, hooked) {
		g.hooks, err = o.hooksOf(ctx, g)
		if err != nil {
			return err
		}
	}
	// Only the preflight shows the policies.
	if j.Run != run(o.scope) && slices.ContainsFunc(g.Instances, g.mayReplace(o.scope, g.forward(o.scope.Pool.AWS.LaunchTemplateVersion))) {
		g.policies, err = o.policiesOf(ctx, g)
	}
	return err
}

// addTargetGroups reads each target group once, however many of the groups share it.
func (o observer) addTargetGroups(ctx context.Context, groups []*asg) error {
	var arns []string
	for _, g := range groups {
		arns = append(arns, g.TargetGroupARNs...)
	}
	arns = slices.Compact(slices.Sorted(slices.Values(arns)))
	listed := make([]targetGroup, len(arns))
	err := inParallel(len(arns), func(i int) (err error) {
		listed[i], err = o.readTargetGroup(ctx, arns[i])
		return err
	})
	for _, g := range groups {
		g.targetGroups = map[string]targetGroup{}
		for _, arn := range g.TargetGroupARNs {
			if found := listed[slices.Index(arns, arn)]; found != nil {
				g.targetGroups[arn] = found
			}
		}
	}
	return err
}

func (o observer) addTraffic(ctx context.Context, g *asg, j journal) (err error) {
	g.traffic = map[string]pool.Traffic{}
	for _, id := range j.Withdrawn {
		if !g.serves(id) {
			continue
		}
		g.traffic[id], err = o.trafficOf(ctx, g, id)
		if err != nil {
			return err
		}
	}
	return nil
}

// launchFailure returns why the latest launch that has ended failed, or "" if it didn't. AWS lists the activities in
// progress first, and may return fewer than it was asked for.
func (c *clients) launchFailure(ctx context.Context, g *asg) (string, error) {
	input := autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &g.name, MaxRecords: new(int32(batchSize))}
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(c.groups, &input)
	for n := 0; n < maxPages && pages.HasMorePages(); n++ {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", explain("DescribeScalingActivities", err)
		}
		for _, activity := range page.Activities {
			description, status := sdk.ToString(activity.Description), activity.StatusCode
			switch {
			case strings.HasPrefix(description, "Terminating"):
			case status == types.ScalingActivityStatusCodeFailed, status == types.ScalingActivityStatusCodeCancelled:
				return sdk.ToString(activity.StatusMessage), nil
			case status == types.ScalingActivityStatusCodeSuccessful && strings.HasPrefix(description, "Launching"):
				return "", nil
			}
		}
	}
	return "", nil
}
