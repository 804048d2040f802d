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
		t.servesWrites = slices.ContainsFunc(gates, func(g Gate) bool { return g.Sights[t.Alias].Type == Primary && g.Sights[t.Alias].Serving })
		if t.Trouble = t.podTrouble(); t.Trouble == "" && t.Type.Serves() {
			t.Trouble = cmp.Or(t.mysqlTrouble(primary, maxLag), t.gateTrouble(gates, reading))
		}
	}
	return s
}

// pair takes a pod that no record points at for the new pod of a record that points nowhere.
func pair(reading Reading, pods []Pod) []Tablet {
	matched, unmatched := Match(reading.Records, pods)
	var tablets []Tablet
	for _, pod := range pods {
		record, ok := matched[pod.Name]
		if !ok && len(unmatched) > 0 {
			record, unmatched = unmatched[0], unmatched[1:]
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

func (t Tablet) follows(primary Tablet) bool {
	return t.Status.Replicating && (!primary.Status.Answered || t.Status.SourceUUID == primary.Status.ServerUUID)
}

// gateTrouble closes the gap between a pod being Ready and the gates finding its new address, which they look for once
// a minute by default.
func (t Tablet) gateTrouble(gates []Gate, reading Reading) string {
	for _, g := range gates {
		sight := g.Sights[t.Alias]
		switch {
		case !g.Answered:
			return fmt.Sprintf("the gate %s to answer on its web port", g.Pod)
		case !g.watches(t.Cell) || !g.routesTo(t.Type):
		case sight.Hostname != t.Hostname || sight.Type != t.Type || !sight.Connected,
			!sight.Serving && t.Status.Delay == 0 && (!reading.Resharding || g.servesFrom(reading.Records, t.Type)),
			t.Type == Primary && sight.Term.Unix() != t.Term.Unix():
			return fmt.Sprintf("the gate %s to see %s", g.Pod, t)
		}
	}
	return ""
}

func leaderless(gates []Gate, retired []string) string {
	var first string
	for _, g := range gates {
		for _, sight := range g.Sights {
			if sight.Type == Primary && (!sight.Connected || !sight.Serving) && !slices.Contains(retired, sight.Shard) && (first == "" || sight.Shard < first) {
				first = sight.Shard
			}
		}
	}
	return first
}

func (g Gate) contradicts(primary Tablet) bool {
	for _, sight := range g.Sights {
		if sight.Type == Primary && sight.Shard == primary.Shard.Shard && sight.Serving {
			return sight.Term.Unix() != primary.Term.Unix()
		}
	}
	return false
}

// servesFrom is false for a type whose traffic a Reshard has switched to other shards.
func (g Gate) servesFrom(records []Record, kind Type) bool {
	return slices.ContainsFunc(records, func(r Record) bool { return r.Type == kind && g.Sights[r.Alias].Serving })
}

func (g Gate) watches(cell string) bool { return len(g.Cells) == 0 || slices.Contains(g.Cells, cell) }

func (g Gate) routesTo(t Type) bool { return len(g.Types) == 0 || slices.Contains(g.Types, t) }

// ignores reports whether the gate is configured not to serve a shard.
func (g Gate) ignores(records []Record) bool {
	return g.Answered && !slices.ContainsFunc(records, func(r Record) bool {
		_, known := g.Sights[r.Alias]
		return known || !g.Filtered && g.watches(r.Cell)
	})
}

// Trouble says what keeps the shard from being healthy, or is empty.
func (s Shard) Trouble() string {
	// A replica that is down explains a primary without ackers, and not the other way round.
	for _, primary := range []bool{false, true} {
		if t, ok := s.find(func(t Tablet) bool { return t.Trouble != "" && !t.Pod.Skipped && (t.Type == Primary) == primary }); ok {
			return t.Trouble
		}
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
