package vitess

import (
	"context"
	"errors"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/rollout"
)

// maxAttempts bounds the stages of one reparent. Each may interrupt writes, so a shard must not be made to flap.
const maxAttempts = 4

// followReparent judges a reparent from the shard alone, since its answer may have been lost with the worker.
func (s *surveyor) followReparent(ctx context.Context, f *followed, g *group) error {
	a, err := s.assess(ctx, g, s.in.gatePods, lately)
	if err != nil {
		return err
	}
	primary, _ := a.Primary()
	next := f.detail
	next.Attempt++
	switch {
	case f.Answered || !a.HalfReparented() && primary.Alias != f.From:
		if f.doneUnless(a.Trouble()); f.ForEarlierGoal {
			f.done()
		}
		f.progress.Failure = s.primaryFailure(a)
	case a.HalfReparented() && next.Attempt < 2*maxAttempts:
		next.Act = actMend
		f.progress.WaitsFor, f.progress.Next = "an interrupted reparent to be finished", stage(f.Move, next)
	case next.Attempt >= maxAttempts && !f.ForEarlierGoal:
		f.progress.Failure = rollout.Fail("shard "+g.name.String(), "%d attempts to reparent it to %s came to nothing; "+
			"run PlannedReparentShard by hand, then resume", maxAttempts, f.To)
	default:
		// The attempt may yet be running, or may have made the gates buffer and so have begun their cooldown.
		since := s.session.lasted(fmt.Sprint("attempt ", s.Owner.ID, f.ID, f.Attempt), true)
		s.noteDisturbance(g.name, time.Now().Add(-since))
		a.rules.Disturbed = time.Now().Add(-since)
		switch decision := a.next(); {
		case f.ForEarlierGoal || decision.Action == shard.Nothing || decision.Action == shard.Repair || decision.Action == shard.Restart:
			f.done()
		case decision.Action == shard.Reparent:
			next.Act, next.To = actReparent, decision.Successor.Alias
			f.progress.WaitsFor, f.progress.Next = "another attempt", stage(f.Move, next)
		default:
			f.progress.WaitsFor = decision.Reason
		}
	}
	return nil
}

func (t *tier) noteDisturbance(name shard.Name, at time.Time) { t.session.disturbed.Put(name, at, at) }

// startReparent reparents if the shard, read afresh, still calls for this very reparent. It can't happen twice: vtctld
// compares the primary with From under the shard's lock.
func (t *tier) startReparent(ctx context.Context, in *installation, move rollout.Move, d detail) (rollout.Outcome, error) {
	g := in.group(d.Shard)
	a, err := t.assess(ctx, g, in.gatePods, 0)
	if err != nil {
		return declined("vtctld to answer: " + err.Error())
	}
	decision := a.next()
	switch {
	case d.Act == actMend && a.HalfReparented():
		err = t.mend(ctx, g, in, a.Shard, d.From, d.To)
	case d.Act == actReparent && decision.Action == shard.Reparent && decision.Tablet.Alias == d.From && decision.Successor.Alias == d.To:
		err = t.reparent(ctx, g, in, d.From, d.To)
	default:
		return declined(reasonOf(decision, d.Shard))
	}
	if refusal, refused := errors.AsType[*vtctld.Refusal](err); refused {
		return rollout.Outcome{}, rollout.Fail("shard "+d.Shard.String(), "%v; see to that, then resume", refusal)
	}
	d.Answered = err == nil && (d.Act == actReparent || !a.StillLedBy(d.From))
	return rollout.Outcome{Move: stage(move, d)}, err
}

// reparent looks at the shard after a refusal, which may come after the promotion, or leave the primary demoted.
func (t *tier) reparent(ctx context.Context, g *group, in *installation, from, to string) error {
	err := t.promote(ctx, g.name, from, to)
	a, refused := t.afterRefusal(ctx, g, in, err)
	switch {
	case !refused, a.StillLedBy(from):
		return err
	case a.HalfReparented():
		return t.mend(ctx, g, in, a.Shard, from, to)
	default:
		return nil
	}
}

// mend repeats an interrupted reparent, which is how Vitess repairs one. A primary that takes writes stays, be it the old
// one or VTOrc's choice: moving it would be a new reparent, which nothing has checked.
func (t *tier) mend(ctx context.Context, g *group, in *installation, s shard.Shard, from, to string) error {
	// A promotion that is merely under way reaches the shard's record in a moment.
	for patience := time.Now().Add(2 * time.Second); s.HalfPromoted(to) && time.Now().Before(patience); {
		time.Sleep(recheck)
		a, err := t.assess(ctx, g, in.gatePods, 0)
		if err != nil {
			return err
		}
		s = a.Shard
	}
	how := (*vtctld.Client).Reparent
	if s.HalfPromoted(to) {
		how = func(c *vtctld.Client, ctx context.Context, name shard.Name, expected, primary string) error {
			return c.Repromote(ctx, name, expected, primary, s.Delayed())
		}
	} else if primary, ok := s.Primary(); ok && (primary.Alias != from || !primary.Status.ReadOnly) {
		to = primary.Alias
	}
	t.restartReplicas(ctx, s)
	err := t.promoteBy(ctx, how, s.Name, s.Recorded, to)
	if a, unread := t.assess(ctx, g, in.gatePods, 0); unread == nil {
		t.restartReplicas(ctx, a.Shard)
	}
	// The shard's record trails a promotion, and may have caught up by itself.
	if a, refused := t.afterRefusal(ctx, g, in, err); refused && !a.HalfReparented() {
		return nil
	}
	return err
}

// restartReplicas starts those that the interruption caught between stopping and starting, which every later reparent
// leaves stopped. All were replicating when it began. One that won't start shows in the shard's health.
func (t *tier) restartReplicas(ctx context.Context, s shard.Shard) {
	client, err := t.session.vtctld()
	for _, tablet := range s.Tablets {
		if err == nil && tablet.Type.Serves() && tablet.Type != shard.Primary && tablet.Status.Answered && !tablet.Status.Replicating {
			_ = client.StartReplication(ctx, tablet.Alias)
		}
	}
}

// afterRefusal reads the shard anew if vtctld refused a reparent. It reports false if it didn't, or can't be read.
func (t *tier) afterRefusal(ctx context.Context, g *group, in *installation, err error) (assessment, bool) {
	if _, refused := errors.AsType[*vtctld.Refusal](err); !refused {
		return assessment{}, false
	}
	a, err := t.assess(ctx, g, in.gatePods, 0)
	return a, err == nil
}

func (t *tier) promote(ctx context.Context, name shard.Name, expected, successor string) error {
	return t.promoteBy(ctx, (*vtctld.Client).Reparent, name, expected, successor)
}

type promotion func(c *vtctld.Client, ctx context.Context, name shard.Name, expected, primary string) error

func (t *tier) promoteBy(ctx context.Context, how promotion, name shard.Name, expected, successor string) error {
	client, err := t.session.vtctld()
	if err != nil {
		return err
	}
	defer func() {
		t.session.readings.Forget(name)
		t.noteDisturbance(name, time.Now())
	}()
	return how(client, ctx, name, expected, successor)
}

func reasonOf(decision shard.Decision, name shard.Name) string {
	if decision.Reason == "" || decision.Action == shard.Halt {
		return "shard " + name.String() + " to settle"
	}
	return decision.Reason
}
