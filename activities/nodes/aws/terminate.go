package aws

import (
	"context"
	"errors"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/smithy-go"

	"stagger.dev/stagger/activities/nodes/pool"
)

// Replace implements pool.Provider. A repeated request may lower the capacity twice, so the SDK never retries it, and
// it is sent again only after a read has shown that the last one came to nothing.
func (p *Provider) Replace(ctx context.Context, scope pool.Scope, order pool.Order) error {
	defer p.snapshots.invalidate(poolKey(scope))
	s, err := p.open(ctx, scope, order.Group)
	if err != nil || !s.serves(order.Member) {
		return err
	}
	claim := termination{At: time.Now(), Shrink: order.Shrink && s.surplus(s.journal) > 0}
	claimed := false
	err = s.enter(ctx, func(j *journal) { claimed = s.noteTermination(j, order.Member, claim) })
	if !claimed || err != nil {
		return err
	}
	return s.terminate(ctx, order.Member, claim)
}

// noteTermination enters the termination of an instance. It reports false, and enters nothing, while an earlier one of
// that instance may yet take effect.
func (g *asg) noteTermination(j *journal, id string, claim termination) (claimed bool) {
	if earlier, found := j.Terminations[id]; found && !earlier.settledBy(g.readAt) {
		return false
	}
	j.Size = max(j.Size, g.desired-g.surplus(*j))
	// Those that are over are dropped, unless the surplus is worked out from them.
	for other, asked := range j.Terminations {
		if !asked.Shrink && !g.serves(other) {
			delete(j.Terminations, other)
		}
	}
	if j.Terminations == nil {
		j.Terminations = map[string]termination{}
	}
	j.Terminations[id] = claim
	return true
}

// terminate sends a termination that has been entered, once. If AWS turns it down, it takes the entry back.
func (s session) terminate(ctx context.Context, id string, claim termination) error {
	const action = "TerminateInstanceInAutoScalingGroup"
	call, cancel := context.WithDeadline(ctx, claim.At.Add(writeTimeout))
	defer cancel()
	input := autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: &id, ShouldDecrementDesiredCapacity: &claim.Shrink}
	_, err := s.groups.TerminateInstanceInAutoScalingGroup(call, &input, func(o *autoscaling.Options) { o.Retryer = sdk.NopRetryer{} })
	if !turnedDown(err) {
		return explain(action, err)
	}
	releaseErr := s.enter(ctx, func(j *journal) { delete(j.Terminations, id) })
	// The instance has been terminated or detached since the read. Either way it is no longer the group's.
	if strings.Contains(err.Error(), "No managed instance found") {
		return releaseErr
	}
	return errors.Join(explain(action, err), releaseErr)
}

// turnedDown reports whether AWS has said that it did nothing.
func turnedDown(err error) bool {
	answer, answered := errors.AsType[smithy.APIError](err)
	if !answered {
		return false
	}
	return answer.ErrorFault() == smithy.FaultClient ||
		hasCode(err, "Throttling", "RequestLimitExceeded", "ResourceContention", "ValidationError", "AccessDenied", "ExpiredToken")
}
