package aws

import (
	"context"
	"fmt"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"stagger.dev/stagger/activities/nodes/pool"
)

// Cleanup implements pool.Cleaner. It undoes what the journals list, and nothing that somebody else has changed since.
// It also lists the instances that AWS has yet to let go of.
func (p *Provider) Cleanup(ctx context.Context, scope pool.Scope) (left []string, err error) {
	defer p.snapshots.invalidate(poolKey(scope))
	groups, err := p.observe(ctx, scope, func(string) journal { return journal{} })
	if err != nil {
		return nil, err
	}
	for _, g := range groups {
		own, err := p.cleanGroup(ctx, scope, g)
		if err != nil {
			return nil, err
		}
		left = append(left, own...)
	}
	return left, nil
}

func (p *Provider) cleanGroup(ctx context.Context, scope pool.Scope, g *asg) (left []string, err error) {
	live, stored, err := liveJournal(ctx, scope, g.id)
	if err != nil {
		return nil, err
	}
	baseline, err := scope.Baseline(ctx, g.id)
	if err != nil {
		return nil, err
	}
	if baseline != nil && baseline.UID != sdk.ToString(g.AutoScalingGroupARN) {
		return nil, nil
	}
	if baseline != nil {
		left = g.lingering()
	}
	if stored == nil {
		return left, nil
	}
	connected, err := p.connect(ctx, scope)
	if err != nil {
		return nil, err
	}
	unrestored, err := session{clients: connected, asg: g, scope: scope, journal: live}.restore(ctx, baseline)
	return append(left, unrestored...), err
}

// restore puts back the group's targets, processes and sizes. It deletes the journal, unless a surplus is left for the
// next rollout to give back.
func (s session) restore(ctx context.Context, baseline *pool.Baseline) (left []string, err error) {
	if err := s.settled(s.journal); err != nil {
		return nil, err
	}
	if err := s.rejoinAll(ctx); err != nil {
		return nil, err
	}
	if err := s.resumeRebalancing(ctx); err != nil {
		return nil, err
	}
	sizes := s.restoredSizes(s.journal)
	if err := s.resize(ctx, sizes); err != nil {
		return nil, err
	}
	if sizes.surplus > 0 {
		left = append(left, fmt.Sprintf("%s keeps %d more than its size, because every node of it is in use; "+
			"the next rollout that replaces a node of it gives that back, by the ConfigMap %s/%s",
			s.name, sizes.surplus, s.scope.Cluster.LockNamespace, journalName(s.id)))
		return left, s.enter(ctx, func(j *journal) { s.noteSpares(j, baseline, sizes.maxSize) })
	}
	if stillRaised := sizes.maxSize > s.journal.MaxSize && sizes.maxSize <= s.journal.RaisedTo; stillRaised {
		left = append(left, fmt.Sprintf("the maximum size of %s stays at %d, not %d, because the group has grown to that meanwhile",
			s.name, sizes.maxSize, s.journal.MaxSize))
	}
	return left, deleteJournal(ctx, s.scope, s.id)
}

// settled fails while a write may still be on its way. Without the journal, nothing would know to undo it.
func (g *asg) settled(j journal) error {
	for id, asked := range j.Terminations {
		if g.serves(id) && !asked.settledBy(g.readAt) {
			return fmt.Errorf("AWS doesn't show the termination of %s yet", id)
		}
	}
	if len(j.Terminations) == 0 && g.desired < j.Base+j.Surge && g.readAt.Sub(j.SurgedAt) < settleAfter {
		return fmt.Errorf("AWS doesn't show the surge of %s yet", g.name)
	}
	return nil
}

func (s session) rejoinAll(ctx context.Context) error {
	for _, id := range s.journal.Withdrawn {
		if !s.serves(id) {
			continue
		}
		if err := s.rejoin(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (s session) resumeRebalancing(ctx context.Context) error {
	if !s.journal.Suspended {
		return nil
	}
	input := autoscaling.ResumeProcessesInput{AutoScalingGroupName: &s.name, ScalingProcesses: []string{rebalance}}
	_, err := s.groups.ResumeProcesses(ctx, &input)
	return explain("ResumeProcesses", err)
}

// groupSizes is a group's desired capacity, how much of that is a surge's, and its limit.
type groupSizes struct{ desired, surplus, maxSize int }

// restoredSizes takes back what a surge asked for and AWS can't launch, and lowers the limit as far as the size allows.
// It never goes below the instances there are: AWS would pick the victims, and drain none.
func (g *asg) restoredSizes(j journal) groupSizes {
	sizes := groupSizes{desired: g.desired, surplus: g.surplus(j), maxSize: g.maxSize()}
	if g.trouble != "" {
		unmet := min(sizes.surplus, g.missing())
		sizes.surplus -= unmet
		sizes.desired -= unmet
	}
	// A limit that somebody else has set since is theirs.
	if sizes.maxSize == j.RaisedTo {
		sizes.maxSize = min(sizes.maxSize, max(j.MaxSize, sizes.desired))
	}
	return sizes
}

// resize writes those of the sizes that differ from the group's.
func (s session) resize(ctx context.Context, sizes groupSizes) error {
	var input autoscaling.UpdateAutoScalingGroupInput
	if sizes.desired != s.desired {
		input.DesiredCapacity = new(int32(sizes.desired))
	}
	if sizes.maxSize != s.maxSize() {
		input.MaxSize = new(int32(sizes.maxSize))
	}
	if input.DesiredCapacity == nil && input.MaxSize == nil {
		return nil
	}
	return s.update(ctx, input)
}

// noteSpares cuts the journal down to what the next rollout needs to give a surplus back. maxSize is the new limit.
func (g *asg) noteSpares(j *journal, baseline *pool.Baseline, maxSize int) {
	j.Run, j.Target = "", ""
	j.Size = 0
	j.PreparedAt = time.Time{}
	j.Suspended = false
	if baseline != nil {
		j.Spares = append(j.Spares, g.launchedSince(baseline)...)
	}
	if j.RaisedTo == g.maxSize() {
		j.RaisedTo = maxSize
	}
}
