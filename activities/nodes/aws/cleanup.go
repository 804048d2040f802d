package aws

import (
	"context"
	"fmt"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"stagger.dev/stagger/activities/nodes/pool"
)

// Cleanup implements pool.Cleaner. It undoes what the journals list, and nothing that somebody else has changed since.
func (p *Provider) Cleanup(ctx context.Context, scope pool.Scope) (left []string, err error) {
	defer p.wrote()
	groups, err := p.describe(ctx, scope, scope.Pool.AWS, func(string) journal { return journal{} })
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		j, stored, err := liveJournal(ctx, scope, g.id)
		if err != nil {
			return nil, err
		}
		baseline, err := scope.Baseline(ctx, g.id)
		if err != nil {
			return nil, err
		}
		if stored == nil || baseline != nil && baseline.UID != sdk.ToString(g.AutoScalingGroupARN) {
			continue
		}
		s := session{asg: g, scope: scope, journal: j}
		if s.clients, err = p.connect(ctx, scope); err != nil {
			return nil, err
		}
		own, err := s.restore(ctx, baseline)
		if err != nil {
			return nil, err
		}
		left = append(left, own...)
	}
	return left, nil
}

// settled fails while a write may still be on its way. Without the journal, nothing would know to undo it.
func (s session) settled() error {
	j := s.journal
	for id, asked := range j.Terminations {
		if s.serves(id) && !asked.settledBy(s.readAt) {
			return fmt.Errorf("AWS doesn't show the termination of %s yet", id)
		}
	}
	if len(j.Terminations) == 0 && s.desired < j.Base+j.Surge && s.readAt.Sub(j.SurgedAt) < settleAfter {
		return fmt.Errorf("AWS doesn't show the surge of %s yet", s.name)
	}
	return nil
}

// launchedSince lists the instances that the rollout has brought about.
func (s session) launchedSince(baseline *pool.Baseline) (ids []string) {
	for _, instance := range s.Instances {
		if id := sdk.ToString(instance.InstanceId); counts(instance) && !baseline.Has(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s session) restore(ctx context.Context, baseline *pool.Baseline) (left []string, err error) {
	if err := s.settled(); err != nil {
		return nil, err
	}
	for _, id := range slices.DeleteFunc(s.journal.Withdrawn, func(id string) bool { return !s.serves(id) }) {
		if err := s.rejoin(ctx, id); err != nil {
			return nil, err
		}
	}
	if s.journal.Suspended {
		if _, err := s.groups.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: &s.name, ScalingProcesses: []string{rebalance}}); err != nil {
			return nil, explain("ResumeProcesses", err)
		}
	}
	surplus, limit, err := s.resize(ctx)
	switch {
	case err != nil:
		return nil, err
	case surplus == 0 && limit > s.journal.MaxSize && s.journal.RaisedTo > 0 && limit <= s.journal.RaisedTo:
		left = append(left, fmt.Sprintf("the maximum size of %s stays at %d, not %d, because the group has grown to that meanwhile", s.name, limit, s.journal.MaxSize))
	case surplus > 0:
		left = append(left, fmt.Sprintf("%s keeps %d more than its size, because every node of it is in use; "+
			"the next rollout that replaces a node of it gives that back, by the ConfigMap %s/%s", s.name, surplus, s.scope.Cluster.LockNamespace, journalName(s.id)))
		return left, s.enter(ctx, func(j *journal) {
			j.Run, j.Target, j.PreparedAt, j.Suspended = "", "", time.Time{}, false
			if baseline != nil {
				j.Spares = append(j.Spares, s.launchedSince(baseline)...)
			}
			if j.RaisedTo == int(sdk.ToInt32(s.MaxSize)) {
				j.RaisedTo = limit
			}
		})
	}
	return left, deleteJournal(ctx, s.scope, s.id)
}

// resize takes back what a surge asked for and AWS can't launch, and lowers the limit as far as the size allows. It
// never goes below the instances there are: AWS would pick the victims, and drain none.
func (s session) resize(ctx context.Context) (surplus, limit int, err error) {
	var input autoscaling.UpdateAutoScalingGroupInput
	surplus, limit = s.surplus(s.journal), int(sdk.ToInt32(s.MaxSize))
	desired := s.desired
	if unmet := min(surplus, s.missing()); unmet > 0 && s.trouble != "" {
		surplus, desired = surplus-unmet, desired-unmet
		input.DesiredCapacity = new(int32(desired))
	}
	if lowest := max(s.journal.MaxSize, desired); limit == s.journal.RaisedTo && lowest < limit {
		limit, input.MaxSize = lowest, new(int32(lowest))
	}
	if input.DesiredCapacity == nil && input.MaxSize == nil {
		return surplus, limit, nil
	}
	return surplus, limit, s.update(ctx, input)
}
