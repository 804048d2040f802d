package aws

import (
	"context"
	"fmt"
	"hash/fnv"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"stagger.dev/stagger/activities/recent"
)

const (
	// refreshesEvery is how long an instance refresh may go unseen while it has touched no instance.
	refreshesEvery = time.Minute
	// wordingEvery is how long an answer serves that only words a message.
	wordingEvery = 10 * time.Minute
)

// lookups remembers the answers that take a call for each group, and seldom change. So a read that runs out of time
// leaves less to do for the next. The zero value is empty.
type lookups struct {
	refreshes recent.Answers[lookupKey, string]
	hooks     recent.Answers[lookupKey, hooks]
	policies  recent.Answers[lookupKey, policies]
}

// A lookupKey names a group in one run of a plan.
type lookupKey struct {
	run, cluster, group string
	// instances is a digest of their states, for an answer that is void once they change.
	instances uint64
}

// policies are the names of a group's scaling policies that are enabled, unless those may not be read.
type policies struct {
	names  []string
	denied bool
}

func (o observer) key(g *asg) lookupKey {
	return lookupKey{run: run(o.scope), cluster: o.scope.Request.Cluster.Name, group: g.id}
}

// refreshOf returns the ID of an instance refresh that is under way. It asks again as soon as an instance has changed.
func (o observer) refreshOf(ctx context.Context, g *asg) (string, error) {
	digest := fnv.New64a()
	for _, instance := range g.Instances {
		fmt.Fprint(digest, sdk.ToString(instance.InstanceId), instance.LifecycleState)
	}
	key := o.key(g)
	key.instances = digest.Sum64()
	refresh, err := o.lookups.refreshes.Get(key, refreshesEvery, func() (string, error) { return o.runningRefresh(ctx, g) })
	if refresh != "" {
		// Whoever cancels it and resumes the rollout must not be refused again.
		o.lookups.refreshes.Forget(key)
	}
	return refresh, err
}

// runningRefresh looks at the newest instance refresh only, since a group has one at a time.
func (c *clients) runningRefresh(ctx context.Context, g *asg) (string, error) {
	input := autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &g.name, MaxRecords: new(int32(1))}
	pages := autoscaling.NewDescribeInstanceRefreshesPaginator(c.groups, &input)
	for n := 0; n < maxPages && pages.HasMorePages(); n++ {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", explain("DescribeInstanceRefreshes", err)
		}
		if len(page.InstanceRefreshes) > 0 {
			return idIfRunning(page.InstanceRefreshes[0]), nil
		}
	}
	return "", nil
}

func idIfRunning(refresh types.InstanceRefresh) string {
	switch refresh.Status {
	case types.InstanceRefreshStatusPending, types.InstanceRefreshStatusInProgress, types.InstanceRefreshStatusCancelling,
		types.InstanceRefreshStatusRollbackInProgress, types.InstanceRefreshStatusBaking:
		return sdk.ToString(refresh.InstanceRefreshId)
	default:
		return ""
	}
}

// hooksOf names a group's lifecycle hooks. The permission for that is optional.
func (o observer) hooksOf(ctx context.Context, g *asg) (hooks, error) {
	return o.lookups.hooks.Get(o.key(g), wordingEvery, func() (found hooks, err error) {
		output, err := o.groups.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &g.name})
		if denied(err) {
			return found, nil
		}
		if err != nil {
			return found, explain("DescribeLifecycleHooks", err)
		}
		for _, hook := range output.LifecycleHooks {
			if name := sdk.ToString(hook.LifecycleHookName); sdk.ToString(hook.LifecycleTransition) == "autoscaling:EC2_INSTANCE_LAUNCHING" {
				found.launch = append(found.launch, name)
			} else {
				found.termination = append(found.termination, name)
			}
		}
		return found, nil
	})
}

// policiesOf names a group's scaling policies. The permission for that is optional.
func (o observer) policiesOf(ctx context.Context, g *asg) (policies, error) {
	return o.lookups.policies.Get(o.key(g), wordingEvery, func() (found policies, err error) {
		input := autoscaling.DescribePoliciesInput{AutoScalingGroupName: &g.name}
		for pages := autoscaling.NewDescribePoliciesPaginator(o.groups, &input); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if denied(err) {
				return policies{denied: true}, nil
			}
			if err != nil {
				return found, explain("DescribePolicies", err)
			}
			for _, policy := range page.ScalingPolicies {
				if policy.Enabled == nil || *policy.Enabled {
					found.names = append(found.names, sdk.ToString(policy.PolicyName))
				}
			}
		}
		return found, nil
	})
}
