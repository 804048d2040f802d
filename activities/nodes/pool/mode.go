package pool

// Mode says how the machines of a group succeed each other. The zero value is none, and Validate refuses it.
//
// The methods of Mode are all the ways in which the tier treats the modes differently:
//
//	                OneForOne  InPlace  Elastic  Migration
//	KeepsNode       no         yes      no       no
//	RunsAction      no         yes      no       yes
//	FollowsDemand   no         no       yes      yes
//	SpansTwoPools   no         no       no       yes
type Mode int

const (
	// OneForOne is a group of a set size, which launches another machine for each that is removed.
	OneForOne Mode = iota + 1
	// InPlace is a group whose nodes stay. A member's successor is the same node, once an action has changed it.
	InPlace
	// Elastic is a group whose machines come and go with demand, so that none is owed for one that is removed.
	Elastic
	// Migration is a pool together with its successor. The members of the first are outdated, and those of the second are not.
	Migration
)

// KeepsNode reports whether a member's node is expected to outlive its replacement. The tier then waits for that node
// and uncordons it, where otherwise it waits for a new one.
func (m Mode) KeepsNode() bool { return m == InPlace }

// RunsAction reports whether Replace may start an action whose outcome the provider never learns, so that Member.Asked
// stays set for ever. A rollback or a cleanup then waits for it only so long.
func (m Mode) RunsAction() bool { return m == InPlace || m == Migration }

// FollowsDemand reports whether machines are launched for pods that are pending, whoever's they are, and not for the
// machines that go. The tier then reserves room for a node's pods before it drains the node, and waits for no replacement
// afterwards. A machine that is starting or leaving takes no place, and whoever asked for one also gives up on it.
func (m Mode) FollowsDemand() bool { return m == Elastic || m == Migration }

// SpansTwoPools reports whether the up-to-date members are a pool of their own. They are the rollout's to answer for even
// if they were there before it, and an outdated member that joins shows nothing about them.
func (m Mode) SpansTwoPools() bool { return m == Migration }
