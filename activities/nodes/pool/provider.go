// Package pool is the contract between the nodePools tier and the providers of nodes.
//
// Begin with Provider, which is all that a provider must implement, and with Group, which is what it reports. Mode says
// how the machines of a group succeed each other. Preparer, Surger, Balancer and Cleaner are optional.
//
// A new provider is a package beside this one, a field in plan.Pool and a line in worker/kinds.go. Package inplace is
// the smallest example. State each interface that it implements, as in `var _ pool.Surger = (*Provider)(nil)`, so that a
// misspelt method fails to compile. Whatever else is forgotten, Validate names in the preflight.
package pool

import (
	"context"

	"stagger.dev/stagger/config/plan"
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

// A Preparer is a provider that configures its groups. One that sets Group.Change or Group.Unprepared must be one.
type Preparer interface {
	// Prepare makes the group's Change, and does whatever else must come before a member is replaced. It may be repeated.
	Prepare(ctx context.Context, scope Scope, group string) error
}

// A Surger is a provider that can add machines ahead of a drain. One that sets Group.CanSurge must be one, and its
// Replace must heed Order.Shrink.
type Surger interface {
	// Surge grows the group until it has this Surplus. It may be repeated.
	Surge(ctx context.Context, scope Scope, group string, surplus int) error
}

// A Balancer is a provider whose groups have load balancers. One that sets Member.Traffic must be one.
type Balancer interface {
	// Withdraw takes a member out of the group's load balancers. It may be repeated.
	Withdraw(ctx context.Context, scope Scope, order Order) error
	// Rejoin puts a member back, if it was withdrawn. It may be repeated.
	Rejoin(ctx context.Context, scope Scope, order Order) error
}

// A Cleaner is a provider that leaves marks of its own.
type Cleaner interface {
	// Cleanup removes them, and describes those that are unsafe to remove. It may be repeated.
	Cleanup(ctx context.Context, scope Scope) (left []string, err error)
}

// An Order names the member to act on.
type Order struct {
	Group, Member string
	// Shrink gives back one of the group's Surplus, in place of asking for a replacement.
	Shrink bool
}
