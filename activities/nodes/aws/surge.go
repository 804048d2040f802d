package aws

import (
	"context"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"stagger.dev/stagger/activities/nodes/pool"
)

// Surge implements pool.Surger. The journal has the size without the surge before the new size is written, so a
// repeated call finds the surge made, or writes the same size again.
func (p *Provider) Surge(ctx context.Context, scope pool.Scope, group string, surplus int) error {
	defer p.snapshots.invalidate(poolKey(scope))
	s, err := p.open(ctx, scope, group)
	if err != nil || s.surplus(s.journal) >= surplus {
		return err
	}
	var desired int
	now := time.Now()
	if err := s.enter(ctx, func(j *journal) { desired = s.noteSurge(j, surplus, now) }); err != nil {
		return err
	}
	input := autoscaling.UpdateAutoScalingGroupInput{DesiredCapacity: new(int32(desired))}
	if desired > s.maxSize() {
		input.MaxSize = input.DesiredCapacity
	}
	ctx, cancel := context.WithDeadline(ctx, now.Add(writeTimeout))
	defer cancel()
	return s.update(ctx, input)
}

// noteSurge enters a surge, and returns the desired capacity that it leads to.
func (g *asg) noteSurge(j *journal, surplus int, now time.Time) (desired int) {
	g.rebase(j)
	j.Surge, j.SurgedAt = surplus, now
	desired = j.Base + surplus
	if desired <= g.maxSize() {
		return desired
	}
	// A limit that an earlier surge has raised is not the one to go back to.
	if j.RaisedTo != g.maxSize() {
		j.MaxSize = g.maxSize()
	}
	j.RaisedTo = desired
	return desired
}

// surplus is how much of the desired capacity is still the surge's. An autoscaler may have changed the size since:
// what it added is not ours to take, and what it took, or what the minimum size now needs, we need not give back.
func (g *asg) surplus(j journal) int {
	return max(0, min(g.outstanding(j), g.desired-j.Base, g.desired-int(sdk.ToInt32(g.MinSize))))
}

// outstanding is how much of the surge has not been given back.
func (g *asg) outstanding(j journal) int {
	outstanding := j.Surge
	for id, asked := range j.Terminations {
		if asked.Shrink && !g.serves(id) {
			outstanding--
		}
	}
	if j.Spares != nil {
		outstanding = min(outstanding, len(slices.DeleteFunc(slices.Clone(j.Spares), func(id string) bool { return !g.serves(id) })))
	}
	return outstanding
}

// expected is the desired capacity that the group has if nobody else has changed it. It is zero before the first write.
func (g *asg) expected(j journal) int { return max(j.Size, j.Base+g.outstanding(j)) }

// rebase restates the journal's sizes from the live group.
func (g *asg) rebase(j *journal) {
	j.Surge = g.surplus(*j)
	j.Base, j.Spares = g.desired-j.Surge, nil
	for id := range j.Terminations {
		if !g.serves(id) {
			delete(j.Terminations, id)
		}
	}
}

// whyNoSurge says why the group can't surge, or returns "" if it can.
func (g *asg) whyNoSurge() string {
	switch {
	case len(g.AvailabilityZones) > 1:
		return "the group spans zones, and AWS would choose the zone of an added node"
	case g.weighted():
		return "its instances have weights"
	}
	return ""
}
