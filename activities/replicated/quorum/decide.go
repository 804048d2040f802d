package quorum

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Facts is all that the stop of a pod is decided by.
type Facts struct {
	View
	// Pods has the same names as Members.
	Pods map[string]Pod
	// AcceptOutage lets a pod go although one of its groups can never do without it.
	AcceptOutage bool
	// RollingBack says that the change may be what ails a member, so it is replaced and not waited for.
	RollingBack bool
}

// A Pod is what Kubernetes and the rollouts say of a member's pod.
type Pod struct {
	Zone  string
	Ready bool
	// Going says that it is missing or terminating, or that some rollout is about to stop it.
	Going bool
	// Outdated says that it is yet to be replaced, and Doomed that its node is yet to be drained.
	Outdated, Doomed bool
	HandOver         Attempt
	// TriedSuccessor is the pod to which the latest hand-over was to go.
	TriedSuccessor string
}

// Attempt is how far the latest hand-over from a pod has come.
type Attempt int

// The stages of an attempt.
const (
	NotAsked Attempt = iota
	// Asked says that the request may still take effect. Repeating it might move the lead twice.
	Asked
	// Lapsed says that the request has had its time.
	Lapsed
	// Noticed says that a member which needs notice has taken it.
	Noticed
)

// A Decision is what is next for a pod.
type Decision struct {
	Action Action
	// Reason is what a Wait waits for, or why a Refuse refuses.
	Reason string
	// Move is set for HandOver and Finish.
	Move Move
}

// An Action is the kind of a Decision.
type Action int

// The actions.
const (
	Stop Action = iota
	Wait
	// HandOver must come before the stop.
	HandOver
	// Finish completes a hand-over that has been cut off.
	Finish
	// Refuse says that no wait will make the stop safe.
	Refuse
)

// A Move takes the lead of a group from one pod to another. A notice has only From.
type Move struct{ Group, From, To string }

// Decide says what is next for a pod that is to be stopped.
func (f Facts) Decide(pod string) Decision {
	own := f.groupsOf(pod)
	for _, g := range own {
		if g.HalfMoved && g.Leader == pod && f.Pods[pod].HandOver != NotAsked {
			return Decision{Action: Finish, Move: Move{Group: g.Name, From: pod}}
		}
	}
	// While the lead moves, a group may look smaller than it is. So these waits come before any refusal.
	if waitsFor := cmp.Or(f.handOverUnderWay(), f.Busy); waitsFor != "" {
		return Decision{Action: Wait, Reason: waitsFor}
	}
	if reason := neverSafe(pod, own); reason != "" {
		if absentee := f.absentee(pod); absentee != "" {
			return Decision{Action: Wait, Reason: absentee + " to rejoin, since " + reason}
		}
		if !f.AcceptOutage {
			return Decision{Action: Refuse, Reason: reason}
		}
	}
	if waitsFor := cmp.Or(f.ownRecovery(pod), f.shortfall(pod, own), f.veto(pod)); waitsFor != "" {
		return Decision{Action: Wait, Reason: waitsFor}
	}
	for _, g := range own {
		if g.Leader == pod && g.Succession == ByHandOver {
			return f.handOver(g)
		}
	}
	if f.noticeIsDue(pod) {
		return Decision{Action: HandOver, Move: Move{From: pod}}
	}
	return Decision{Action: Stop}
}

// groupsOf lists the groups that a pod is in, or may be in.
func (f Facts) groupsOf(pod string) (groups []Group) {
	for _, g := range f.Groups {
		if g.has(pod) || f.mayBeUnnamedIn(g, pod) {
			groups = append(groups, g)
		}
	}
	return groups
}

// mayBeUnnamedIn reports whether a pod may be one of a group's members that are in sync and seem to have no pod.
func (f Facts) mayBeUnnamedIn(g Group, pod string) bool {
	return f.Members[pod].Unidentified && !g.has(pod) && slices.ContainsFunc(g.InSync, f.hasNoPod)
}

func (f Facts) hasNoPod(member string) bool {
	_, has := f.Pods[member]
	return !has
}

// neverSafe says why a group could not do without a pod even with all its members in sync, or returns "".
func neverSafe(pod string, own []Group) string {
	for _, g := range own {
		switch {
		case len(g.Members) == 1:
			return fmt.Sprintf("%s has %s as its only member", g.Name, g.Members[0])
		case len(g.Members) <= g.Need:
			return fmt.Sprintf("%s needs %d members in sync and has only %d, so none can stop", g.Name, g.Need, len(g.Members))
		case g.Leader == pod && g.Succession == Never:
			return g.Name + " " + cmp.Or(g.Obstacle, "has no member that may take the lead from "+pod)
		}
	}
	return ""
}

// absentee names another pod that is away, and in no group meanwhile. Some charts take a member out of its group for as
// long as its pod restarts.
func (f Facts) absentee(pod string) string {
	for _, name := range slices.Sorted(maps.Keys(f.Pods)) {
		away := f.Pods[name].Going || f.Members[name].NotBack != ""
		if name != pod && away && !slices.ContainsFunc(f.Groups, func(g Group) bool { return g.has(name) }) {
			return name
		}
	}
	return ""
}

// noticeIsDue reports whether a member has yet to take its notice. One that is out of order has no work to hand over, unless
// it is a notice that has put it so.
func (f Facts) noticeIsDue(pod string) bool {
	member, attempt := f.Members[pod], f.Pods[pod].HandOver
	outOfOrder := member.NotBack != "" && attempt == NotAsked
	return member.NeedsNotice && attempt != Noticed && !outOfOrder
}

// handOverUnderWay waits for any hand-over that has been asked for and doesn't show yet. It needs its successor.
func (f Facts) handOverUnderWay() string {
	for _, name := range slices.Sorted(maps.Keys(f.Pods)) {
		unsettled := f.Leads(name) || f.Members[name].NeedsNotice
		if f.Pods[name].HandOver == Asked && unsettled {
			return fmt.Sprintf("the hand-over from %s to take effect", name)
		}
	}
	return ""
}

// ownRecovery waits for a member that is behind and may be catching up. One that has handed over is behind for that reason.
func (f Facts) ownRecovery(pod string) string {
	member := f.Members[pod]
	mayCatchUp := f.Pods[pod].Ready || member.Recovering
	if member.NotBack == "" || !mayCatchUp || f.RollingBack || f.Pods[pod].HandOver != NotAsked {
		return ""
	}
	return fmt.Sprintf("%s to catch up; it %s", pod, member.NotBack)
}

// shortfall waits while some group would not work without a pod.
func (f Facts) shortfall(pod string, own []Group) string {
	for _, g := range own {
		if g.Leader != pod && f.Pods[g.Leader].Going {
			return fmt.Sprintf("%s to have a leader that stays; %s is being replaced", g.Name, g.Leader)
		}
		left := 0
		var absent []string
		for _, member := range g.Members {
			switch {
			case member == pod:
			case f.counts(g, member):
				left++
			default:
				absent = append(absent, member+" "+f.whyAbsent(member))
			}
		}
		if f.mayBeUnnamedIn(g, pod) {
			if g.Leader != "" && f.hasNoPod(g.Leader) {
				return fmt.Sprintf("%s to answer, since it may be the leader of %s", pod, g.Name)
			}
			left--
			absent = append(absent, pod+" does not say which member it is")
		}
		// Only an accepted outage gets here with a need that all the others can't meet.
		if need := min(g.Need, len(g.Members)-1); left < need {
			return fmt.Sprintf("%s to have %d in sync without %s: %s", g.Name, need, pod, strings.Join(absent, "; "))
		}
	}
	return ""
}

// counts reports whether a member is in sync, and will stay so.
func (f Facts) counts(g Group, member string) bool {
	return slices.Contains(g.InSync, member) && !f.leaving(member)
}

// leaving reports whether a pod is going, or has been given notice.
func (f Facts) leaving(pod string) bool {
	warned := f.Members[pod].NeedsNotice && f.Pods[pod].HandOver != NotAsked
	return f.Pods[pod].Going || warned
}

func (f Facts) whyAbsent(member string) string {
	if f.leaving(member) {
		return "is being replaced"
	}
	return cmp.Or(f.Members[member].NotBack, "is not in sync")
}

// veto is the system's own objection. A notice may itself cause one, as when it puts the member in maintenance.
func (f Facts) veto(pod string) string {
	if f.Pods[pod].HandOver == Noticed {
		return ""
	}
	return f.Members[pod].Veto
}

// handOver picks the successor that is least likely to have to hand over again, unless that has just been tried in vain.
func (f Facts) handOver(g Group) Decision {
	if len(g.Members) == 1 {
		return Decision{Action: Stop}
	}
	able := slices.DeleteFunc(slices.Clone(g.Successors), func(member string) bool {
		return member == g.Leader || f.hasNoPod(member) || !f.counts(g, member)
	})
	if len(able) == 0 {
		return Decision{Action: Wait, Reason: fmt.Sprintf("%s to have a member that can take the lead from %s", g.Name, g.Leader)}
	}
	if !g.Ranked {
		slices.SortStableFunc(able, func(a, b string) int { return compareSuccessors(f.Pods[a], f.Pods[b]) })
	}
	if len(able) > 1 && able[0] == f.Pods[g.Leader].TriedSuccessor && !g.Ranked {
		able = able[1:]
	}
	return Decision{Action: HandOver, Move: Move{Group: g.Name, From: g.Leader, To: able[0]}}
}

// compareSuccessors puts first a pod that stays. Of those that don't, one in the last zone stays longest.
func compareSuccessors(a, b Pod) int {
	switch {
	case a.stays() && b.stays():
		return 0
	case a.stays():
		return -1
	case b.stays():
		return 1
	}
	return cmp.Compare(b.Zone, a.Zone)
}

func (p Pod) stays() bool { return !p.Outdated && !p.Doomed }
