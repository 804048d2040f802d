// Package quorum decides whether a pod of a replicated system may stop, and who should take over its lead. It does no I/O, and
// knows no particular system.
//
// Begin with View, which is what a system says of itself, and then Facts.Decide.
package quorum

import "slices"

// A View is what a replicated system says of itself at one moment.
type View struct {
	// Members has one entry for each pod that the system's sets want, by the pod's name.
	Members map[string]Member
	Groups  []Group
	// Busy is what the whole system must wait for, such as the end of a failover. It reads well after "waits for".
	Busy string
	// Format is the version of the stored data, which only ever rises. It is empty if the system doesn't tell.
	Format string
	// Caveat is what the plan should warn of.
	Caveat string
}

// A Member is the system's own process in one pod.
type Member struct {
	Version string
	// NotBack says why it is not at work, and reads well after the pod's name: "lags by more than 2s".
	NotBack string
	// Recovering says that it is catching up, which a restart would begin anew.
	Recovering bool
	// Unidentified says that nothing tells which member it is. It may be any that seems to have no pod.
	Unidentified bool
	// Veto says why the system itself would not let it stop. It reads well after "waits for".
	Veto string
	// NeedsNotice says that it must be asked to hand its work over before it stops, though it leads no group. Such a request
	// is a notice. It has no successor, and nothing but its answer shows that it has worked.
	NeedsNotice bool
}

// A Group is members that stand in for each other: a quorum, a shard, or the replicas of a partition. A member goes by its
// pod's name. One with no pod has a name with a space in it, which no pod can have.
type Group struct {
	// Name reads well as the subject of a sentence: "the quorum".
	Name            string
	Members, InSync []string
	// Need is how many members must be in sync for the group to work.
	Need int
	// Leader is empty in a group whose lead doesn't matter to the order.
	Leader     string
	Succession Succession
	// Obstacle says why the succession is Never, if that is not for want of members. It reads well after Name.
	Obstacle string
	// Successors could take the lead if they are in sync. The system likes the first best.
	Successors []string
	// Ranked says that a later successor would only pass the lead on to an earlier one.
	Ranked bool
	// HalfMoved says that a hand-over has been cut off, and leaves the group without a working leader until it is finished.
	HalfMoved bool
}

// Succession is how a group gets its next leader.
type Succession int

const (
	// ByHandOver has Stagger ask for it before the leader stops.
	ByHandOver Succession = iota
	// ByElection leaves it to the group, once the leader has stopped.
	ByElection
	// Never says that no other member may lead.
	Never
)

// Majority is the least number of so many voters that is more than half.
func Majority(voters int) int { return voters/2 + 1 }

// Copies is the Need of a primary with asynchronous replicas: a primary, and beside it a replica unless the one that stops
// is the only one.
func Copies(members int) int { return max(1, min(2, members-1)) }

// Leads reports whether a pod is the leader of any group.
func (v View) Leads(pod string) bool {
	return slices.ContainsFunc(v.Groups, func(g Group) bool { return g.Leader == pod })
}

func (g Group) has(member string) bool { return slices.Contains(g.Members, member) }
