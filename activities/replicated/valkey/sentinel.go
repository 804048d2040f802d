package valkey

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// This file makes a view of servers under Sentinel. Each primary has two groups: its servers, and its Sentinels. It does no I/O.

// watched is one primary, with all that is said of it.
type watched struct {
	name      string
	servers   servers
	sentinels driver.Answers[sentinel]
	// latest is the record with the highest epoch, to which all Sentinels will come round.
	latest watch
	// primary is the pod that latest names, or "".
	primary string
}

// allWatched lists the primaries that some Sentinel watches.
func allWatched(s servers, sentinels driver.Answers[sentinel]) (all []watched) {
	latest := map[string]watch{}
	for _, pod := range sentinels.Names() {
		for name, w := range sentinels.Of[pod].watches {
			known, found := latest[name]
			if !found || cmp.Or(cmp.Compare(w.primary.Epoch, known.primary.Epoch), countUp(w.peers)-countUp(known.peers)) > 0 {
				latest[name] = w
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		w := watched{name: name, servers: s, sentinels: sentinels, latest: latest[name]}
		for pod, one := range s.Of {
			if one.runID == w.latest.primary.RunID {
				w.primary = pod
			}
		}
		all = append(all, w)
	}
	return all
}

func sentinelView(s servers, sentinels driver.Answers[sentinel]) quorum.View {
	view := quorum.View{Members: map[string]quorum.Member{}}
	all := allWatched(s, sentinels)
	for _, w := range all {
		if w.primary != "" {
			view.Groups = append(view.Groups, w.addServers(view.Members))
		}
		view.Busy = cmp.Or(view.Busy, w.busy())
	}
	for _, pod := range s.Names() {
		if _, placed := view.Members[pod]; !placed {
			view.Members[pod] = quorum.Member{NotBack: "follows no primary that Sentinel names"}
			view.Busy = cmp.Or(view.Busy, "Sentinel to name the primary of "+pod)
		}
	}
	for _, w := range all {
		view.Groups = append(view.Groups, w.addSentinels(view.Members))
	}
	for _, pod := range s.pods {
		if _, placed := view.Members[pod.Name]; !placed {
			view.Members[pod.Name] = quorum.Member{NotBack: driver.Silence(s.Errors[pod.Name]), Unidentified: true}
			view.Busy = cmp.Or(view.Busy, waitForSilentSet(pod))
		}
	}
	return view
}

// waitForSilentSet waits for a pod of a set in which nothing answers. If it runs, it may have any role.
func waitForSilentSet(pod driver.Pod) string {
	if !pod.Running {
		return ""
	}
	return pod.Name + " to answer as a server or as a Sentinel"
}

// setMates lists the pods of each set that has one of some pods.
func setMates(pods driver.Pods, some []string) (mates []string) {
	for _, pod := range pods {
		if slices.ContainsFunc(some, func(name string) bool { return pods.Named(name).Set == pod.Set }) {
			mates = append(mates, pod.Name)
		}
	}
	return mates
}

// serverPods lists the pods that should have the primary's data. One that is down or astray is counted with its set.
func (w watched) serverPods() []string {
	known := slices.DeleteFunc(w.servers.Names(), func(pod string) bool {
		return pod != w.primary && withID(w.latest.replicas, w.servers.Of[pod].runID).RunID == ""
	})
	return slices.DeleteFunc(setMates(w.servers.pods, known), func(pod string) bool {
		return !slices.Contains(known, pod) && w.belongsToAnother(pod)
	})
}

// belongsToAnother reports whether some Sentinel has a pod's server under another name.
func (w watched) belongsToAnother(pod string) bool {
	runID := w.servers.Of[pod].runID
	for _, s := range w.sentinels.Of {
		for name, other := range s.watches {
			if name != w.name && withID(append([]instance{other.primary}, other.replicas...), runID).RunID != "" {
				return true
			}
		}
	}
	return false
}

// addServers judges the primary and its replicas, and returns their group.
func (w watched) addServers(members map[string]quorum.Member) quorum.Group {
	pods := w.serverPods()
	succession := quorum.Never
	for _, pod := range pods {
		member := w.servers.member(pod, w.primary)
		runID := w.servers.Of[pod].runID
		knownToAll := w.allSoundSentinels(func(_ string, own watch) bool { return withID(own.replicas, runID).up() })
		if member.NotBack == "" && pod != w.primary && !knownToAll {
			member.NotBack = "is not yet a healthy replica to every Sentinel"
		}
		members[pod] = member
		if listed := withID(w.latest.replicas, runID); pod != w.primary && (listed.RunID == "" || listed.Priority > 0) {
			succession = quorum.ByHandOver
		}
	}
	g := w.servers.dataGroup("the data of "+w.name, w.primary, pods, members)
	g.Succession, g.Successors, g.HalfMoved = succession, w.promotable(), w.halfMoved()
	if w.steerable() {
		return g
	}
	// Sentinel picks by itself. That is safe if it coordinates the failover, or if its choice is certain.
	g.Ranked = true
	if tied := len(g.Successors) > 1 && w.priorityOf(g.Successors[0]) == w.priorityOf(g.Successors[1]); tied && !w.coordinated() {
		g.Succession, g.Obstacle = quorum.Never, "can't be handed over without the command CONFIG, or else a different replica-priority for each replica"
	}
	return g
}

// promotable lists the replicas that Sentinel may promote, those with the best priority first.
func (w watched) promotable() []string {
	pods := slices.DeleteFunc(w.servers.Names(), func(pod string) bool { return w.priorityOf(pod) == 0 })
	slices.SortStableFunc(pods, func(a, b string) int { return w.priorityOf(a) - w.priorityOf(b) })
	return pods
}

func (w watched) priorityOf(pod string) int {
	return withID(w.latest.replicas, w.servers.Of[pod].runID).Priority
}

// steerable reports whether the replicas' priorities can be set.
func (w watched) steerable() bool {
	return !slices.ContainsFunc(w.promotable(), func(pod string) bool { return !w.servers.Of[pod].configurable })
}

// coordinated reports whether every Sentinel can have the primary wait for its successor.
func (w watched) coordinated() bool {
	return !slices.ContainsFunc(w.sentinels.Names(), func(pod string) bool { return !w.sentinels.Of[pod].coordinates })
}

// halfMoved reports whether the primary has become a replica of one of its own, which Sentinel doesn't know yet.
func (w watched) halfMoved() bool {
	old := w.servers.Of[w.primary]
	return old.replica && !old.failingOver && w.servers.primaryOf(old) != "" && !w.failingOver()
}

func (w watched) failingOver() bool {
	return slices.ContainsFunc(w.sentinels.Names(), func(pod string) bool {
		return w.sentinels.Of[pod].watches[w.name].primary.flagged("failover_in_progress")
	})
}

func (w watched) busy() string {
	switch primary := w.servers.Of[w.primary]; {
	case w.failingOver(), primary.failingOver:
		return "the failover of " + w.name + " to end"
	case w.primary == "":
		return fmt.Sprintf("the primary of %s, at %s, to answer in a pod of these sets", w.name, w.latest.primary.Host)
	case primary.replica:
		return fmt.Sprintf("Sentinel to find the primary of %s, which %s no longer is", w.name, w.primary)
	}
	return ""
}

// voters is how many Sentinels count for a majority. One that is gone does so until SENTINEL RESET.
func (w watched) voters() int {
	return max(len(w.latest.peers)+1, len(setMates(w.servers.pods, w.sentinels.Names())))
}

func (w watched) votesNeeded() int { return max(w.latest.primary.Quorum, quorum.Majority(w.voters())) }

// unsound says why a Sentinel could not lead a failover, or returns "".
func (w watched) unsound(pod string) string {
	s, answered := w.sentinels.Of[pod]
	own := s.watches[w.name]
	switch {
	case !answered:
		return "has a Sentinel that " + driver.Silence(w.sentinels.Errors[pod])
	case s.tilted:
		return "has a Sentinel in TILT mode"
	case own.primary.Name == "", own.primary.RunID != w.latest.primary.RunID:
		return "has a Sentinel that does not name the primary of " + w.name
	case countUp(own.peers)+1 < w.votesNeeded():
		return "has a Sentinel that sees too few others"
	}
	return ""
}

func (w watched) allSoundSentinels(holds func(pod string, own watch) bool) bool {
	return !slices.ContainsFunc(w.sentinels.Names(), func(pod string) bool {
		return w.unsound(pod) == "" && !holds(pod, w.sentinels.Of[pod].watches[w.name])
	})
}

// addSentinels judges the Sentinels, and returns their group.
func (w watched) addSentinels(members map[string]quorum.Member) quorum.Group {
	g := quorum.Group{Name: "the Sentinels of " + w.name, Need: w.votesNeeded(), Members: setMates(w.servers.pods, w.sentinels.Names())}
	for _, pod := range g.Members {
		own := w.sentinels.Of[pod]
		trouble := w.unsound(pod)
		knownToAll := w.allSoundSentinels(func(other string, its watch) bool { return other == pod || withID(its.peers, own.id).up() })
		if trouble == "" && !knownToAll {
			trouble = "has a Sentinel that not all others see"
		}
		if trouble == "" {
			g.InSync = append(g.InSync, pod)
		}
		member := members[pod]
		member.Version, member.NotBack = cmp.Or(member.Version, own.version), cmp.Or(member.NotBack, trouble)
		members[pod] = member
	}
	// The peers that are up beyond the number of pods can't be any pod's.
	pods := len(g.Members)
	for i := pods; i < w.voters(); i++ {
		name := driver.Podless(fmt.Sprintf("%d, a Sentinel with no pod,", i+1))
		g.Members = append(g.Members, name)
		if i <= countUp(w.latest.peers) {
			g.InSync = append(g.InSync, name)
		}
	}
	return g
}
