package mongodb

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"stagger.dev/stagger/activities/replicated/driver"
	"stagger.dev/stagger/activities/replicated/quorum"
)

// The states of a member that is at work.
const (
	primaryState   = "PRIMARY"
	secondaryState = "SECONDARY"
	arbiterState   = "ARBITER"
)

// reading is what the members have said.
type reading struct {
	pods      driver.Pods
	greetings driver.Answers[greeting]
	// status, config and the versions are the witness's.
	status                 setStatus
	config                 setConfig
	version, compatibility string
	caughtUp               map[string]bool
}

// witness names the pod to ask about the whole set, or returns "". It is one that knows the most pods as members, since a pod
// that has lost its data may have begun a set of its own. Of those it is the primary, or else a secondary.
func (r *reading) witness() string {
	serving := slices.DeleteFunc(r.greetings.Names(), func(name string) bool {
		g := r.greetings.Of[name]
		return g.Set == "" || !g.serves()
	})
	if len(serving) == 0 {
		return ""
	}
	standing := func(name string) []int {
		own, known, leads := r.greetings.Of[name], 0, 0
		for _, other := range r.greetings.Of {
			if slices.Contains(own.Hosts, other.Me) {
				known++
			}
		}
		if own.Primary {
			leads = 1
		}
		return []int{known, leads}
	}
	return slices.MaxFunc(serving, func(a, b string) int { return slices.Compare(standing(a), standing(b)) })
}

func (g greeting) serves() bool { return g.Primary || g.Secondary }

// busy waits for exactly one primary.
func (r *reading) busy(data quorum.Group) string {
	primaries := slices.DeleteFunc(r.greetings.Names(), func(name string) bool { return !r.greetings.Of[name].Primary })
	switch {
	case len(primaries) > 1:
		return "MongoDB to have one primary; " + strings.Join(primaries, " and ") + " each take themselves for it"
	case !slices.Contains(data.InSync, data.Leader):
		return "MongoDB to have a primary"
	}
	return ""
}

// viewWithoutSet is for servers that stand alone, and for a set in which no member has data to serve.
func (r *reading) viewWithoutSet() quorum.View {
	view := quorum.View{Members: map[string]quorum.Member{}}
	for _, pod := range r.pods {
		if g := r.greetings.Of[pod.Name]; g.Primary {
			own := []string{pod.Name}
			view.Members[pod.Name] = quorum.Member{}
			view.Groups = append(view.Groups, quorum.Group{Name: "a server in no replica set", Members: own, InSync: own, Need: 1})
			continue
		}
		view.Members[pod.Name] = quorum.Member{NotBack: "is neither a primary nor a secondary"}
		view.Busy = "MongoDB to have a primary"
	}
	return view
}

func (r *reading) statusOf(host string) memberStatus {
	return r.findStatus(func(m memberStatus) bool { return m.Host == host })
}

func (r *reading) primary() memberStatus {
	return r.findStatus(func(m memberStatus) bool { return m.State == primaryState })
}

func (r *reading) findStatus(matches func(memberStatus) bool) memberStatus {
	if at := slices.IndexFunc(r.status.Members, matches); at >= 0 {
		return r.status.Members[at]
	}
	return memberStatus{}
}

// nameOf names a member by the pod that answers as its host. Failing that, a silent pod may have its address.
func (r *reading) nameOf(host string) (name string, hasPod bool) {
	for pod, g := range r.greetings.Of {
		if g.Me == host {
			return pod, true
		}
	}
	if pod := r.pods.At(host); r.greetings.Errors[pod] != nil {
		return pod, true
	}
	return driver.Podless(host), false
}

// view has two groups: the votes that elect a primary, and the voters with data that acknowledge a majority write.
func (r *reading) view() quorum.View {
	view := quorum.View{Members: map[string]quorum.Member{}, Format: r.compatibility}
	votes := quorum.Group{Name: "the vote"}
	data := quorum.Group{Name: "the majority that acknowledges writes", Succession: quorum.Never}
	byPriority := slices.SortedStableFunc(slices.Values(r.config.Members), func(a, b memberConfig) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, configured := range byPriority {
		name, hasPod := r.nameOf(configured.Host)
		member := r.member(configured, name, hasPod)
		inSync := member.NotBack == ""
		if configured.Votes > 0 {
			join(&votes, name, inSync)
		}
		// A delayed member counts toward the majority, and is too late to be part of it.
		if configured.votesWithData() && !configured.delayed() {
			join(&data, name, inSync)
		}
		switch {
		case configured.Host == r.primary().Host:
			data.Leader = name
		case configured.Priority > 0:
			data.Succession, data.Successors = quorum.ByHandOver, append(data.Successors, name)
			if inSync && configured.Priority > r.priorityOfPrimary() {
				member.NotBack = "has yet to take the lead back, as its higher priority makes it"
			}
		}
		if hasPod {
			view.Members[name] = member
		}
	}
	votes.Need = quorum.Majority(len(votes.Members))
	withData := slices.DeleteFunc(slices.Clone(byPriority), func(m memberConfig) bool { return !m.votesWithData() })
	data.Need, data.Ranked = min(votes.Need, len(withData)), r.oneFavourite(byPriority)
	view.Groups, view.Busy = []quorum.Group{votes, data}, r.busy(data)
	if len(byPriority) > 1 && byPriority[0].Priority > byPriority[1].Priority {
		view.Caveat = byPriority[0].Host + " has the highest priority, so it takes the lead back after its restart, which is a second move"
	}
	r.addOutsiders(view.Members)
	return view
}

func join(g *quorum.Group, member string, inSync bool) {
	g.Members = append(g.Members, member)
	if inSync {
		g.InSync = append(g.InSync, member)
	}
}

func (r *reading) priorityOfPrimary() float64 {
	for _, configured := range r.config.Members {
		if configured.Host == r.primary().Host {
			return configured.Priority
		}
	}
	return 0
}

// oneFavourite reports whether one secondary has a higher priority than all other secondaries.
func (r *reading) oneFavourite(byPriority []memberConfig) bool {
	others := slices.DeleteFunc(slices.Clone(byPriority), func(m memberConfig) bool { return m.Host == r.primary().Host })
	return len(others) > 1 && others[0].Priority > others[1].Priority
}

// member judges a member by what the witness says of it, and by what it says itself if it has a pod.
func (r *reading) member(configured memberConfig, name string, hasPod bool) quorum.Member {
	status := r.statusOf(configured.Host)
	member := quorum.Member{Version: r.version}
	own, answered := r.greetings.Of[name]
	switch {
	case hasPod && !answered:
		member.NotBack = driver.Silence(r.greetings.Errors[name])
	case !slices.Contains([]string{primaryState, secondaryState, arbiterState}, status.State):
		member.NotBack = "is in the state " + status.State
		member.Recovering = slices.Contains([]string{"STARTUP2", "RECOVERING", "ROLLBACK"}, status.State)
	case hasPod && !own.is(status.State):
		member.NotBack = "is changing its state"
	case status.State != secondaryState, configured.delayed():
	case hasPod && !r.caughtUp[name]:
		member.NotBack, member.Recovering = driver.Lagging(r.pods.Named(name)), true
	case !hasPod && r.behindPrimary(status) > r.pods[0].MaxLag()+r.heartbeat():
		member.NotBack = "lags"
	}
	return member
}

func (g greeting) is(state string) bool {
	return map[string]bool{primaryState: g.Primary, secondaryState: g.Secondary, arbiterState: g.Arbiter}[state]
}

func (r *reading) behindPrimary(status memberStatus) time.Duration {
	return time.Duration(int64(r.primary().Applied.At.T)-int64(status.Applied.At.T)) * time.Second
}

func (r *reading) heartbeat() time.Duration {
	return time.Duration(r.config.Settings.HeartbeatMillis) * time.Millisecond
}

// addOutsiders adds the pods that are none of the configured members.
func (r *reading) addOutsiders(members map[string]quorum.Member) {
	for _, pod := range r.pods {
		if _, placed := members[pod.Name]; placed {
			continue
		}
		members[pod.Name] = quorum.Member{NotBack: "is not a member of the same replica set as the others"}
		if err := r.greetings.Errors[pod.Name]; err != nil {
			members[pod.Name] = quorum.Member{NotBack: driver.Silence(err), Unidentified: true}
		}
	}
}
