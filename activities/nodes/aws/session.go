package aws

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
)

const (
	// writeTimeout counts from a write's entry in the journal. An attempt that was frozen for longer sends nothing.
	writeTimeout = 10 * time.Second
	// settleAfter is when a read that doesn't show a write proves that it never happened: the timeout, and the lag of reads.
	settleAfter = writeTimeout + 10*time.Second
)

// A session is a group as read afresh for a write.
type session struct {
	*clients
	*asg
	scope pool.Scope
	// journal is as it was when the session began. enter doesn't change this copy.
	journal journal
}

// open reads a group's journal live, and then the group.
func (p *Provider) open(ctx context.Context, scope pool.Scope, id string) (session, error) {
	live, _, err := liveJournal(ctx, scope, id)
	if err != nil {
		return session{}, err
	}
	_, name, _ := strings.Cut(strings.TrimPrefix(id, idPrefix), "/")
	connected, err := p.connect(ctx, scope)
	if err != nil {
		return session{}, err
	}
	groups, err := connected.describe(ctx, &plan.AWSPool{AutoScalingGroup: name})
	if err != nil {
		return session{}, err
	}
	return session{clients: connected, asg: groups[0], scope: scope, journal: live}, nil
}

// enter changes the group's live journal.
func (s session) enter(ctx context.Context, edit func(*journal)) error {
	return enter(ctx, s.scope, s.id, edit)
}

// update changes the group, unless the session's read of it has grown too old to act on.
func (s session) update(ctx context.Context, input autoscaling.UpdateAutoScalingGroupInput) error {
	ctx, cancel := context.WithDeadline(ctx, s.readAt.Add(readTimeout+writeTimeout))
	defer cancel()
	input.AutoScalingGroupName = &s.name
	_, err := s.groups.UpdateAutoScalingGroup(ctx, &input)
	return explain("UpdateAutoScalingGroup", err)
}
