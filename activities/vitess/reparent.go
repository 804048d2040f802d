package vitess

import (
	"context"
	"errors"
	"fmt"
	"time"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/activities/vitess/vtctld"
)

// promotionGrace is how long a promotion that is merely under way may take to reach the shard's record.
const promotionGrace = 2 * time.Second

// reparenter moves the primary of one shard, and finishes such a move if it was cut off.
type reparenter struct {
	group    *group
	assessor assessor
	session  *session
}

func (r reparenter) assess(ctx context.Context) (assessment, error) {
	return r.assessor.assess(ctx, r.group, fresh)
}

// reparent moves the primary. It can't happen twice: vtctld compares the primary with from under the shard's lock. After a
// refusal it looks at the shard, since a refusal may come after the promotion, or leave the primary demoted.
func (r reparenter) reparent(ctx context.Context, from, to string) error {
	err := r.promote(ctx, vtctld.Promotion{Expected: from, Primary: to})
	after, refused := r.afterRefusal(ctx, err)
	switch {
	case !refused, after.StillLedBy(from):
		return err
	case after.HalfReparented():
		return r.mend(ctx, after, from, to)
	default:
		return nil
	}
}

// reinstate makes a primary writable again, and moves nothing.
func (r reparenter) reinstate(ctx context.Context, primary string) error {
	return r.promote(ctx, vtctld.Promotion{Expected: primary, Primary: primary})
}

// mend repeats an interrupted reparent, which is how Vitess repairs one.
func (r reparenter) mend(ctx context.Context, s shard.Shard, from, to string) error {
	for deadline := time.Now().Add(promotionGrace); s.HalfPromoted(to) && time.Now().Before(deadline); {
		time.Sleep(pollInterval)
		a, err := r.assess(ctx)
		if err != nil {
			return err
		}
		s = a.Shard
	}
	r.restartReplicas(ctx, s)
	err := r.promote(ctx, mendingPromotion(s, from, to))
	if a, unread := r.assess(ctx); unread == nil {
		r.restartReplicas(ctx, a.Shard)
	}
	// The shard's record trails a promotion, and may have caught up by itself.
	if after, refused := r.afterRefusal(ctx, err); refused && !after.HalfReparented() {
		return nil
	}
	return err
}

// mendingPromotion returns the call that finishes a reparent from one tablet to another. A primary that takes writes stays, be
// it the old one or VTOrc's choice: moving it would be a new reparent, which nothing has checked.
func mendingPromotion(s shard.Shard, from, to string) vtctld.Promotion {
	if s.HalfPromoted(to) {
		return vtctld.Promotion{Expected: s.Recorded, Primary: to, Emergency: true, Delayed: s.Delayed()}
	}
	primary, found := s.Primary()
	onlyDemoted := primary.Alias == from && primary.Status.ReadOnly
	if found && !onlyDemoted {
		return vtctld.Promotion{Expected: s.Recorded, Primary: primary.Alias}
	}
	return vtctld.Promotion{Expected: s.Recorded, Primary: to}
}

// promote starts the shard's cooldown whatever comes of the call.
func (r reparenter) promote(ctx context.Context, p vtctld.Promotion) error {
	p.Shard = r.group.name
	defer func() {
		r.session.readings.Forget(p.Shard)
		r.session.noteDisturbance(p.Shard, time.Now())
	}()
	return r.session.promote(ctx, p)
}

// restartReplicas starts those that the interruption caught between stopping and starting, which every later reparent
// leaves stopped. All were replicating when it began. One that won't start shows in the shard's health.
func (r reparenter) restartReplicas(ctx context.Context, s shard.Shard) {
	client, err := r.session.vtctld()
	if err != nil {
		return
	}
	for _, alias := range s.Stopped() {
		_ = client.StartReplication(ctx, alias)
	}
}

// afterRefusal reads the shard anew if vtctld refused a reparent. It reports false if it didn't, or can't be read.
func (r reparenter) afterRefusal(ctx context.Context, err error) (shard.Shard, bool) {
	if _, refused := errors.AsType[*vtctld.Refusal](err); !refused {
		return shard.Shard{}, false
	}
	a, err := r.assess(ctx)
	return a.Shard, err == nil
}

// haltOnRefusal turns vtctld's refusal of a reparent into a failure, since blind retries make a shard flap.
func haltOnRefusal(name shard.Name, err error) error {
	if refusal, refused := errors.AsType[*vtctld.Refusal](err); refused {
		return shardFailure(name, "%v; see to that, then resume", refusal)
	}
	return err
}

// unmended describes, for the leftovers of a cleanup, a reparent that could not be finished.
func unmended(name shard.Name, successor string, err error) string {
	return fmt.Sprintf("shard %s may not take writes (%v); if so, run: vtctldclient PlannedReparentShard --new-primary %s %[1]s",
		name, err, successor)
}
