package locks

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"stagger.dev/stagger/rollout"
)

const (
	freezeLease      = "stagger-freeze"
	freezeAnnotation = "stagger.dev/freeze"
	maxReasonBytes   = 500
)

// Freeze keeps the rollouts of one cluster from starting moves.
type Freeze struct {
	Reason string `json:"reason,omitempty"`
	By     string `json:"by,omitempty"`
	// Except names rollouts that may go on.
	Except []string `json:"except,omitempty"`
	// Since is filled in when the freeze is set.
	Since time.Time `json:"since,omitzero"`
}

// freezeOf reads the freeze in a Lease, which may be nil. One that can't be read still stops everybody.
func freezeOf(l *lease) *Freeze {
	if l == nil {
		return nil
	}
	var freeze Freeze
	if json.Unmarshal([]byte(l.Annotations[freezeAnnotation]), &freeze) != nil {
		freeze = Freeze{}
	}
	freeze.Since = acquired(l)
	return &freeze
}

// Freeze freezes a cluster, in place of any earlier freeze, which it returns.
func (l *Locks) Freeze(ctx context.Context, cluster rollout.Cluster, freeze Freeze) (earlier *Freeze, err error) {
	freeze.Since = time.Time{}
	next := newLease(freezeLease, frozen)
	next.Annotations[freezeAnnotation] = string(rollout.Pack(freeze))
	return l.setFreeze(ctx, cluster, next)
}

// Unfreeze lifts a cluster's freeze and returns it, or nil if there was none.
func (l *Locks) Unfreeze(ctx context.Context, cluster rollout.Cluster) (*Freeze, error) {
	return l.setFreeze(ctx, cluster, nil)
}

func (l *Locks) setFreeze(ctx context.Context, cluster rollout.Cluster, next *lease) (earlier *Freeze, err error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return nil, err
	}
	err = s.change(ctx, freezeLease, nil, func(current *lease) (*lease, error) {
		earlier = freezeOf(current)
		return next.DeepCopy(), nil
	})
	return earlier, err
}

// FreezeWait describes the freeze that stops a rollout, if one does. It reads only, and from the cache.
func (l *Locks) FreezeWait(ctx context.Context, owner rollout.Owner, cluster rollout.Cluster) (waitsFor string, err error) {
	s, err := l.open(ctx, cluster)
	if err != nil {
		return "", err
	}
	cached, err := s.cache.Get(ctx, freezeLease)
	return freezeOf(cached).waitOf(owner.Name, cluster.Name), err
}

// waitOf says what a rollout waits for under a freeze, which may be nil. It gives "" if the rollout may go on.
func (f *Freeze) waitOf(name, cluster string) string {
	if f == nil || slices.Contains(f.Except, name) {
		return ""
	}
	waitsFor := "the end of the freeze on cluster " + cluster
	if f.By != "" {
		waitsFor += ", set by " + f.By
	}
	if f.Reason != "" {
		waitsFor += ": " + f.Reason
	}
	return rollout.Clip(rollout.Plain(waitsFor), maxReasonBytes)
}
