package pool

// Mode says how the machines of a group succeed each other. The zero value is none, and Validate refuses it.
//
// The methods of Mode are all the ways in which the tier treats the modes differently:
//
//	                  OneForOne  InPlace  Elastic
//	KeepsNode         no         yes      no
//	RunsAction        no         yes      no
//	CountsUnjoined    yes        yes      no
//	FollowsDemand     no         no       yes
type Mode int

const (
	// OneForOne is a group of a set size, which launches another machine for each that is removed.
	OneForOne Mode = iota + 1
	// InPlace is a group whose nodes stay. A member's successor is the same node, once an action has changed it.
	InPlace
	// Elastic is a group whose machines come and go with demand, so that none is owed for one that is removed.
	Elastic
)

// KeepsNode reports whether a member's node is expected to outlive its replacement. The tier then waits for that node
// and uncordons it, where otherwise it waits for a new one.
func (m Mode) KeepsNode() bool { return m == InPlace }

// RunsAction reports whether Replace starts an action whose outcome the provider may never learn, so that Member.Asked
// may stay set for ever. A rollback or a cleanup then waits for it only so long.
func (m Mode) RunsAction() bool { return m == InPlace }

// CountsUnjoined reports whether a machine that has no node takes a place in the group. It then counts as down, and is
// replaced if it is outdated. In an elastic group, whoever asked for the machine also gives up on it.
func (m Mode) CountsUnjoined() bool { return m != Elastic }

// FollowsDemand reports whether machines are launched for other causes than the rollout, and in any zone. A new member
// then doesn't show that the rollout has changed the group, and a move waits only for those launched during its drain.
func (m Mode) FollowsDemand() bool { return m == Elastic }
