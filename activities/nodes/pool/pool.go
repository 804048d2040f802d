// Package pool is the interface between the nodePools tier and the providers of nodes.
package pool

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// A Provider knows which nodes of a pool are outdated, and how to replace one that has been drained.
type Provider interface {
	// Serves reports whether a pool of a plan is this provider's.
	Serves(pool plan.Pool) bool
	// Check lists, for the preflight, the problems that Read would not find, such as a missing permission.
	Check(ctx context.Context, scope Scope) ([]string, error)
	// Read describes the pool, as seen from the request's goal. It runs with every survey, so it must be cheap.
	Read(ctx context.Context, scope Scope) ([]Group, error)
	// Replace begins to replace a member. It decides from live state, and acts once however often it is called.
	Replace(ctx context.Context, scope Scope, order Order) error
}

// A Cleaner is a provider that leaves marks of its own.
type Cleaner interface {
	// Cleanup removes them, and describes those that are unsafe to remove.
	Cleanup(ctx context.Context, scope Scope) (left []string, err error)
}

// A Cloud is a provider whose groups Stagger configures and resizes. Each method may be repeated.
type Cloud interface {
	// Prepare makes the group's Change, and whatever else must be done before a member is replaced.
	Prepare(ctx context.Context, scope Scope, group string) error
	// Surge grows the group until it has this Surplus.
	Surge(ctx context.Context, scope Scope, group string, surplus int) error
	// Withdraw takes a member out of the group's load balancers, and Rejoin puts it back.
	Withdraw(ctx context.Context, scope Scope, order Order) error
	Rejoin(ctx context.Context, scope Scope, order Order) error
}

// An Order names the member to act on.
type Order struct {
	Group, Member string
	// Shrink gives back one of the group's Surplus, in place of asking for a replacement.
	Shrink bool
}

// A Group is the machines that share a budget. Most pools are one group.
type Group struct {
	// ID names the group in locks and in the rollback record: "nodepool/general".
	ID string
	// UID tells it from a group of the same name elsewhere, or a later one.
	UID string
	// Zone is set if the group can place a machine in no other.
	Zone    string
	Members []Member
	// Missing counts the machines that the provider wants and doesn't have.
	Missing int
	// Surplus counts the machines, present or missing, that a surge has added.
	Surplus int
	// Version is what members are to run.
	Version string
	// Earlier is what the provider would need for a rollback, if the rollout began now.
	Earlier rollout.Opaque

	// NoSurge says why the group can't surge.
	NoSurge string
	// InPlace says that a member's successor is the same node.
	InPlace bool
	// Elastic says that machines come and go with demand, so that none is owed for one that is replaced.
	Elastic bool
	// Autoscaled says that the cluster autoscaler may remove idle nodes.
	Autoscaled bool

	// Change is what Cloud.Prepare has yet to change. Unprepared says that it has other work, if a member is to go.
	Change     *rollout.Change
	Unprepared bool
	// Changed says that the group carries a change that Cloud.Prepare has made.
	Changed bool
	// MayResend is what to wait for before the members can be judged.
	MayResend string
	// Revert is the change that a rollback waits for somebody to make. Irreversible says why there can be no rollback.
	// Both are ignored until a member has been replaced.
	Revert, Irreversible string
	// Refusal says why the group must not be rolled, and what to do.
	Refusal string
	// Superseded says that the Refusal is for a change that came after the rollout began.
	Superseded bool
	Warnings   []string
	// Trouble is the provider's own reason why a machine is missing.
	Trouble string
	// Recheck is how often to read again what can't be watched.
	Recheck time.Duration
}

// A Member is one machine of a group.
type Member struct {
	// ID ends with the member: its successor has another.
	ID string
	// Node is nil unless the machine has joined the cluster.
	Node *corev1.Node
	// Zone is the provider's word, for when there is no Node.
	Zone string
	// Born is needed in Elastic groups only.
	Born     time.Time
	Outdated bool
	// Starting says that the provider doesn't count it as in service yet.
	Starting bool
	// Hold is what to wait for before it may be replaced.
	Hold    string
	Traffic Traffic
	// Asked is when Replace was called, if that call may have taken effect. Shrinks is that call's Order.Shrink.
	Asked   time.Time
	Shrinks bool
	// Leaving says that the provider is removing it.
	Leaving bool
	// Trouble is the provider's own reason why it has not joined, or not gone. Hopeless says that waiting won't help.
	Trouble  string
	Hopeless bool
}

// Traffic is a member's state in its group's load balancers. The zero value is to be in none.
type Traffic int

// The other states.
const (
	Serving Traffic = iota + 1
	Draining
)

// A Baseline is a group as the rollout found it.
type Baseline struct {
	UID string `json:"uid,omitempty"`
	// Outdated and Current are sorted IDs of members.
	Outdated []string       `json:"outdated,omitempty"`
	Current  []string       `json:"current,omitempty"`
	Earlier  rollout.Opaque `json:"earlier,omitempty"`
}

// Has reports whether the member was there before the rollout.
func (b *Baseline) Has(member string) bool {
	_, outdated := slices.BinarySearch(b.Outdated, member)
	_, current := slices.BinarySearch(b.Current, member)
	return outdated || current
}

// A Scope is one pool of a request.
type Scope struct {
	Request rollout.Request
	Cluster *kube.Cluster
	Pool    plan.Pool
	Nodes   Nodes
}

// Baseline returns a group's entry in the rollback record, or nil. It is shared, so never change it.
func (s Scope) Baseline(ctx context.Context, group string) (*Baseline, error) {
	baseline, _, err := s.baselines().Get(ctx, s.key(group))
	return baseline, err
}

// Record stores a group's baseline, unless it has one.
func (s Scope) Record(ctx context.Context, group string, baseline Baseline) error {
	slices.Sort(baseline.Outdated)
	slices.Sort(baseline.Current)
	_, err := s.baselines().Put(ctx, s.key(group), &baseline)
	return err
}

func (s Scope) baselines() kube.Entries[*Baseline] {
	return kube.EntriesOf[*Baseline](s.Cluster.Record(s.Request.Owner))
}

// key includes the action, so that a plan which replaces this one with another action visits every node again.
func (s Scope) key(group string) string {
	key := s.Request.Tier.Name + "/" + group
	if s.Pool.InPlace != nil {
		key += "/" + s.Pool.InPlace.Action
	}
	return key
}
