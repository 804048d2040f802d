package shard

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Tablet is a record with its pod. One of the two is zero while a pod is missing or has not registered.
type Tablet struct {
	Record
	Pod    Pod
	Status Status
	// Trouble says what keeps the tablet from being healthy. It reads well after "waits for".
	Trouble string
	// promotable says that every gate that serves the shard would find the tablet as its primary.
	promotable bool
	// servesWrites says that a gate is served by the tablet as its primary.
	servesWrites bool
}

func (t Tablet) String() string { return cmp.Or(t.Pod.Name, "tablet "+t.Alias) }

func (t Tablet) is(other Tablet) bool { return t.Alias == other.Alias && t.Pod.Name == other.Pod.Name }

// Shard is a shard with the health of each tablet judged.
type Shard struct {
	Name       Name
	Durability Durability
	// Recorded is the primary according to the shard's own record, which a reparent compares with.
	Recorded string
	Cutover  string
	Tablets  []Tablet
	// Contradicted says that a gate is served by a primary of another term than vtctld knows. Pod names and addresses
	// repeat from cluster to cluster, but terms don't.
	Contradicted bool
	// leaderless names another shard of the keyspace whose primary does not serve a gate.
	leaderless string
}

// Assess judges a shard. A replica is healthy if its pod is available, it follows the primary within maxLag, and every
// gate that should send it queries does.
func Assess(reading Reading, pods []Pod, gates []Gate, maxLag time.Duration) Shard {
	s := Shard{
		Name: reading.Name, Durability: reading.Durability, Recorded: reading.Primary, Cutover: reading.Cutover,
		Tablets: pair(reading, pods),
	}
	gates = slices.DeleteFunc(slices.Clone(gates), func(g Gate) bool { return g.ignores(reading.Records) })
	s.leaderless = leaderless(gates, reading.Retired)
	primary := s.primary()
	s.Contradicted = slices.ContainsFunc(gates, func(g Gate) bool { return g.contradicts(primary) })
	for i := range s.Tablets {
		t := &s.Tablets[i]
		t.promotable = !slices.ContainsFunc(gates, func(g Gate) bool { return !g.watches(t.Cell) })
		t.servesWrites = slices.ContainsFunc(gates, func(g Gate) bool { return g.servesWritesFrom(t.Alias) })
		t.Trouble = t.podTrouble()
		if t.Trouble == "" && t.Type.Serves() {
			t.Trouble = cmp.Or(t.mysqlTrouble(primary, maxLag), t.gateTrouble(gates, reading))
		}
	}
	return s
}

// pair gives each pod its record. It takes a pod that no record points at for the new pod of a record that points
// nowhere.
func pair(reading Reading, pods []Pod) []Tablet {
	matched, unmatched := Match(reading.Records, pods)
	var tablets []Tablet
	for _, pod := range pods {
		record, ok := matched[pod.Name]
		if !ok && len(unmatched) > 0 {
			record = unmatched[0]
			unmatched = unmatched[1:]
		}
		tablets = append(tablets, Tablet{Record: record, Pod: pod, Status: reading.Statuses[record.Alias]})
	}
	for _, record := range unmatched {
		tablets = append(tablets, Tablet{Record: record, Status: reading.Statuses[record.Alias]})
	}
	slices.SortFunc(tablets, func(a, b Tablet) int { return cmp.Compare(a.String(), b.String()) })
	return tablets
}

func (t Tablet) podTrouble() string {
	switch {
	case t.Pod.Name == "":
		return fmt.Sprintf("%s to have a pod", t)
	case t.Pod.Down != "":
		return fmt.Sprintf("%s, which %s", t, t.Pod.Down)
	case !t.Pod.IsAt(t.Hostname):
		return fmt.Sprintf("%s to register as a tablet", t)
	}
	return ""
}

func (t Tablet) mysqlTrouble(primary Tablet, maxLag time.Duration) string {
	status := t.Status
	switch {
	case !status.Answered:
		return fmt.Sprintf("%s to answer vtctld", t)
	case status.DiskStalled:
		return fmt.Sprintf("the stalled disk of %s", t)
	case t.Type == Primary && status.ReadOnly:
		return fmt.Sprintf("the primary %s to accept writes", t)
	case t.Type == Primary && status.Ackers < status.AcksNeeded:
		return fmt.Sprintf("the primary %s to have a semi-sync acker", t)
	case t.Type == Primary:
		return ""
	case !t.follows(primary):
		return fmt.Sprintf("%s to replicate from the primary", t)
	case status.LagUnknown || status.Lag > maxLag:
		return fmt.Sprintf("%s to catch up", t)
	}
	return ""
}

// follows reports whether the tablet replicates, and from the primary if that can be told.
func (t Tablet) follows(primary Tablet) bool {
	fromAnother := primary.Status.Answered && t.Status.SourceUUID != primary.Status.ServerUUID
	return t.Status.Replicating && !fromAnother
}

// Trouble says what keeps the shard from being healthy, or is empty.
func (s Shard) Trouble() string {
	// A replica that is down explains a primary without ackers, and not the other way round.
	troubled := s.filter(func(t Tablet) bool { return t.Trouble != "" && !t.Pod.Skipped })
	if i := slices.IndexFunc(troubled, func(t Tablet) bool { return t.Type != Primary }); i >= 0 {
		return troubled[i].Trouble
	}
	if len(troubled) > 0 {
		return troubled[0].Trouble
	}
	if s.Recorded != s.primary().Alias || s.PrimaryFault() != "" {
		return fmt.Sprintf("shard %s to have one primary", s.Name)
	}
	return ""
}

// PrimaryFault says how the shard fails to have exactly one primary, or is empty.
func (s Shard) PrimaryFault() string {
	var primaries []string
	for _, t := range s.Tablets {
		if t.Type == Primary {
			primaries = append(primaries, t.Alias)
		}
	}
	switch len(primaries) {
	case 0:
		return "it has no primary: elect one with PlannedReparentShard or EmergencyReparentShard"
	case 1:
		return ""
	default:
		return fmt.Sprintf("the tablets %v all claim to be its primary: find the true one, and restart or delete the others", primaries)
	}
}

// Primary returns the primary with the latest term.
func (s Shard) Primary() (Tablet, bool) {
	primary := s.primary()
	return primary, primary.Type == Primary
}

func (s Shard) primary() Tablet {
	var primary Tablet
	for _, t := range s.Tablets {
		if t.Type == Primary && !t.Term.Before(primary.Term) {
			primary = t
		}
	}
	return primary
}

// OnPod returns the tablet of a pod.
func (s Shard) OnPod(name string) (Tablet, bool) {
	return s.find(func(t Tablet) bool { return t.Pod.Name == name })
}

func (s Shard) find(wanted func(Tablet) bool) (Tablet, bool) {
	if i := slices.IndexFunc(s.Tablets, wanted); i >= 0 {
		return s.Tablets[i], true
	}
	return Tablet{}, false
}

func (s Shard) filter(wanted func(Tablet) bool) []Tablet {
	return slices.DeleteFunc(slices.Clone(s.Tablets), func(t Tablet) bool { return !wanted(t) })
}

func (s Shard) count(wanted func(Tablet) bool) int { return len(s.filter(wanted)) }
