package pool

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/rollout"
)

// A Group is the machines that share a budget. Most pools are one group.
//
// ID, Mode and Members are enough for a provider that only replaces machines. Every other field means "nothing of the
// kind" at its zero value. Validate checks the rules below that say "needs".
//
// The sizes are related. The group wants as many machines as its members that are not Leaving, plus Missing. Less its
// Surplus, that is the size which it has outside a rollout.
type Group struct {
	// ID names the group in locks and in the rollback record: "nodepool/general". It is needed.
	ID string
	// UID tells it from a group of the same name elsewhere, or a later one. If it changes, the rollout halts.
	UID string
	// Mode is needed.
	Mode    Mode
	Members []Member
	// Version is what members are to run. It enters the preview's revision, so it must change only when that does.
	Version string
	// Zone is set if the group can place a machine in no other.
	Zone string
	// Missing counts the machines that the provider wants and doesn't have. Trouble is its own reason why.
	Missing int
	Trouble string
	// MayMerge says that machines differ in size, so that one may take the place of several.
	MayMerge bool
	// Destination is needed in a mode that follows demand.
	Destination Destination

	// CanSurge needs a Surger and the mode OneForOne. WhyNoSurge is for a warning, and is read only without CanSurge.
	CanSurge   bool
	WhyNoSurge string
	// Surplus counts the machines, present or missing, that a surge has added. It needs a Surger, but may outlast CanSurge.
	Surplus int
	// Autoscaled says that the cluster autoscaler may remove idle nodes, such as those of a surge.
	Autoscaled bool

	// Change is what Prepare has yet to change, even if no member is outdated. Unprepared says that Prepare has other work,
	// which is done only if a member is to go. Each needs a Preparer.
	Change     *rollout.Change
	Unprepared bool
	// Changed says that the group carries a change that Prepare has made.
	Changed bool

	// Earlier is what the provider would need for a rollback, if the rollout began now. It is stored in the Baseline.
	Earlier rollout.Opaque
	// Revert is the change that a rollback waits for somebody to make. Irreversible says why there can be no rollback.
	// With either, a rollback replaces no member. Both are ignored until the rollout has brought a member about or removed one.
	Revert, Irreversible string

	// Refusal says why the group must not be rolled, and what to do. Drains are given up, and then the rollout halts.
	Refusal string
	// Superseded says that the Refusal is for a change that came after the rollout began.
	Superseded bool
	// WaitsFor is what to wait for before the members can be judged. Meanwhile the tier begins no move, and no member of
	// this group is replaced. A Refusal goes before it.
	WaitsFor string
	// Warnings are shown by the preflight.
	Warnings []string
	// Recheck is how often to read again what can't be watched.
	Recheck time.Duration
}

// A Destination is where the pods of a drained node find room, in a group that follows demand.
type Destination struct {
	// Selector matches the nodes that may take them. The tier narrows it to those that are up to date.
	Selector labels.Selector
	// Unserved lists the zones of outdated members in which no such node is to be had, and Advice says how to change that.
	Unserved []string
	Advice   string
	// OldNodesStay says that a drained node keeps its local volumes, so that their pods could never start again.
	OldNodesStay bool
}

// Serves reports whether the destination has, or can get, nodes in a zone.
func (d Destination) Serves(zone string) bool { return !slices.Contains(d.Unserved, zone) }

// A Member is one machine of a group.
//
// It is Starting, then in service, then Asked to go, then Leaving, and then no longer listed. Any of these may be left
// out, and a machine that somebody else removes is Leaving without having been Asked.
type Member struct {
	// ID is needed, and ends with the member: its successor has another, even on the same node.
	ID string
	// Node is nil unless the machine has joined the cluster. The mode InPlace needs it.
	Node *corev1.Node
	// Zone is the provider's word, for when there is no Node.
	Zone string
	// Outdated is judged against the request's goal. So in a rollback, it is true of the machines that have the change.
	Outdated bool
	// Starting says that the provider doesn't count it as in service yet. It is down then, even with a Ready node.
	Starting bool
	// BlockedBy is what to wait for before it may be replaced. It is neither cordoned nor replaced meanwhile.
	BlockedBy string
	// Traffic needs a Balancer.
	Traffic Traffic

	// Asked is when Replace was called, if that call may have taken effect. While it is set, Replace is not called again.
	// A provider whose members are Leaving as soon as Replace returns need not set it.
	Asked time.Time
	// Shrinks is that call's Order.Shrink.
	Shrinks bool
	// Leaving says that the provider is removing it. It no longer takes a place in the group.
	Leaving bool
	// Retired says that a Leaving member will never serve again, though its node may stay for long. Nothing waits for it
	// to go, and its node stays cordoned.
	Retired bool

	// Trouble is the provider's own reason why it has not joined, or not gone.
	Trouble string
	// Hopeless says that waiting won't help. It fails the move that waits for the member.
	Hopeless bool
	// Lost says that nobody will learn how its action ends. That fails the move too, but the action may yet take effect, so
	// the node stays cordoned.
	Lost bool
	// Recheck is how soon to read it again, even if nothing changes.
	Recheck time.Duration
}

// Traffic is a member's state in its group's load balancers. The zero value is to be in none.
type Traffic int

const (
	// Serving is a member that gets requests. It is withdrawn before its drain.
	Serving Traffic = iota + 1
	// Draining is a member that has been withdrawn and still has connections. It is not replaced until they end.
	Draining
)
