// Package fake plays Vitess inside the test process: tablets are entries in a table, while vtctld and the gates answer
// over real gRPC and HTTP on their pods' addresses. It scales to hundreds of shards, can be put in rare states, and
// notes whatever would have hurt a real Vitess cluster.
package fake

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"vitess.io/vitess/go/vt/proto/topodata"
	"vitess.io/vitess/go/vt/proto/vtctldata"

	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

// A Tablet is the state of one tablet. Tests change it through Edit.
type Tablet struct {
	vitess.Tablet
	Pod, Image, MySQL string
	// Hostname is empty while it is stopped.
	Hostname string
	Role     topodata.TabletType
	Term     time.Time
	// Source is the alias that it replicates from.
	Source string
	// Demoted marks a primary that has stopped taking writes.
	Demoted bool
	Lag     uint32
	// BackingUp is an online backup. For the other kind, set Role.
	BackingUp bool
	// Undiscovered keeps the gates on the tablet's previous address.
	Undiscovered bool
	// SlowShutdown says that innodb_fast_shutdown has been turned off.
	SlowShutdown bool
}

// A Reparent is a change of primary.
type Reparent struct {
	Shard, From, To string
	At              time.Time
}

// Vitess is one fake Vitess cluster.
type Vitess struct {
	layout vitess.Layout

	mu        sync.Mutex
	shards    map[string]*shard
	tablets   map[string]*Tablet
	workflows []*vtctldata.Workflow
	onStart   func(*Tablet)
	interrupt func(context.Context, Stage) error
	cooldown  time.Duration
	busy      int
	reparents []Reparent
	harm      []string
	calls     map[string]int
	traffic   Traffic
	faults    map[string][]Fault

	gatesAreSilent atomic.Bool
}

// Traffic is what has been asked of vtctld and of the gates' web ports.
type Traffic struct {
	VtctldCalls, GateCalls int
	// GateBytes is the size of the gates' answers.
	GateBytes int
}

type shard struct {
	primary string
	// former stays in the shard's record while a promoted tablet has not learned of its promotion.
	former string
	// failover is when the gates last stopped buffering for it.
	failover time.Time
	tablets  []*Tablet
}

// Start runs a fake as the pods of a namespace. The caller creates the layout's objects.
func Start(cluster *sandbox.Cluster, namespace string, layout vitess.Layout) *Vitess {
	v := &Vitess{
		layout: layout, shards: map[string]*shard{}, tablets: map[string]*Tablet{}, calls: map[string]int{}, faults: map[string][]Fault{},
	}
	cluster.Script(namespace, "", sandbox.Script{Runtime: v.Run})
	return v
}

// Run is the runtime of the Vitess cluster's pods.
func (v *Vitess) Run(ctx context.Context, c *sandbox.Container) error {
	ready := true
	switch vitess.Server(c.Pod).Name {
	case "vtctld":
		return v.runVtctld(ctx, c)
	case "vtgate":
		return v.runGate(ctx, c)
	case "vttablet":
		t := v.startTablet(c)
		defer v.stopTablet(t)
		// The pod of a tablet that starts with a restore never becomes Ready.
		v.Edit(t.Tablet, func(t *Tablet) { ready = t.Role != topodata.TabletType_RESTORE })
	}
	c.SetReady(ready)
	<-ctx.Done()
	return nil
}

func (v *Vitess) startTablet(c *sandbox.Container) *Tablet {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.register(vitess.TabletOf(c.Pod))
	s := v.shards[t.Shard]
	t.Pod, t.Image, t.Hostname, t.MySQL = c.Pod.Name, vitess.Server(c.Pod).Image, c.IP, "8.0.40"
	if _, tag, _ := strings.Cut(c.Pod.Spec.Containers[1].Image, ":"); strings.Contains(tag, ".") {
		t.MySQL = tag
	}
	t.Role, t.Source = topodata.TabletType(topodata.TabletType_value[strings.ToUpper(t.Type)]), s.primary
	t.Lag, t.BackingUp = 0, false
	if s.primary == t.Alias() {
		t.Role, t.Source, t.Demoted = topodata.TabletType_PRIMARY, "", true
	}
	if v.onStart != nil {
		v.onStart(t)
	}
	return t
}

func (v *Vitess) register(identity vitess.Tablet) *Tablet {
	if t := v.tablets[identity.Alias()]; t != nil {
		return t
	}
	if v.shards[identity.Shard] == nil {
		v.shards[identity.Shard] = &shard{}
	}
	t := &Tablet{Tablet: identity}
	v.tablets[t.Alias()] = t
	s := v.shards[identity.Shard]
	s.tablets = append(s.tablets, t)
	slices.SortFunc(s.tablets, func(a, b *Tablet) int { return cmp.Compare(a.Alias(), b.Alias()) })
	return t
}

// Elect gives each shard its first tablet as a primary whose term is long past. Call it once all pods are Ready.
func (v *Vitess) Elect() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range v.shards {
		s.promote(s.tablets[0], time.Now().Add(-time.Hour))
		s.repoint()
	}
}

// Failover makes a tablet the primary, as VTOrc would.
func (v *Vitess) Failover(alias string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.shards[v.tablets[alias].Shard]
	s.promote(v.tablets[alias], time.Now())
	s.repoint()
	s.failover = time.Now()
}

func (s *shard) promote(successor *Tablet, term time.Time) {
	for _, t := range s.tablets {
		if t.Role == topodata.TabletType_PRIMARY {
			t.Role, t.Term, t.Demoted = topodata.TabletType_REPLICA, time.Time{}, false
		}
	}
	s.primary = successor.Alias()
	successor.Role, successor.Term, successor.Source = topodata.TabletType_PRIMARY, term, ""
}

func (s *shard) recorded() string { return cmp.Or(s.former, s.primary) }

func (s *shard) repoint() {
	for _, t := range s.tablets {
		if t.Alias() != s.primary {
			t.Source = s.primary
		}
	}
}

// Tablets returns a shard's tablets by alias.
func (v *Vitess) Tablets(shard string) []Tablet {
	v.mu.Lock()
	defer v.mu.Unlock()
	var tablets []Tablet
	for _, t := range v.shards[shard].tablets {
		tablets = append(tablets, *t)
	}
	return tablets
}

// Edit changes a tablet, or adds a record that no pod runs.
func (v *Vitess) Edit(identity vitess.Tablet, edit func(*Tablet)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	edit(v.register(identity))
}

// OnStart edits each tablet that starts from now on.
func (v *Vitess) OnStart(edit func(*Tablet)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.onStart = edit
}

// SetWorkflow makes the keyspace the target of one VReplication workflow, whose stream has a state and a message.
func (v *Vitess) SetWorkflow(name, state, message string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.workflows = []*vtctldata.Workflow{{
		Name: name, WorkflowType: "MoveTables", Source: &vtctldata.Workflow_ReplicationLocation{Keyspace: "legacy"},
		ShardStreams: map[string]*vtctldata.Workflow_ShardStream{"-": {Streams: []*vtctldata.Workflow_Stream{{State: state, Message: message}}}},
	}}
}

// Reparents lists the planned reparents so far.
func (v *Vitess) Reparents() []Reparent {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.reparents)
}

// Calls counts the requests for a method of vtctld, such as "PlannedReparentShard".
func (v *Vitess) Calls(method string) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.calls[method]
}

// Traffic counts all requests so far.
func (v *Vitess) Traffic() Traffic {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.traffic
}

// Harm lists what would have failed queries, blocked writes or ruined a backup.
func (v *Vitess) Harm() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.harm)
}

func (v *Vitess) harmIf(harmful bool, format string, args ...any) {
	if harmful {
		v.harm = append(v.harm, fmt.Sprintf(format, args...))
	}
}

func (v *Vitess) stopTablet(t *Tablet) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.shards[t.Shard]
	acked := v.ackers(s) > 0
	t.Hostname = ""
	v.harmIf(t.Role == topodata.TabletType_PRIMARY, "the primary %s was stopped", t.Pod)
	v.harmIf(acked && v.ackers(s) == 0, "the last acker %s was stopped", t.Pod)
	v.harmIf(t.occupied(), "%s was stopped during a backup or a restore", t.Pod)
	v.harmIf(v.cuttingOver(), "%s was stopped during a traffic switch", t.Pod)
	for _, other := range s.tablets {
		outOfService := other.Hostname == "" || !other.serving(s)
		v.harmIf(other != t && t.serving(s) && outOfService, "%s was stopped while %s was out of service", t.Pod, other.Pod)
	}
}

func (t *Tablet) occupied() bool {
	return t.BackingUp || t.Role == topodata.TabletType_BACKUP || t.Role == topodata.TabletType_RESTORE
}

func (t *Tablet) serving(s *shard) bool {
	inLine := t.Alias() == s.primary || t.Source == s.primary
	return inLine && !t.Undiscovered && !t.Demoted && t.Lag < 30
}

func (v *Vitess) cuttingOver() bool {
	return len(v.workflows) > 0 && strings.Contains(v.workflows[0].ShardStreams["-"].Streams[0].Message, "cutover")
}

// acks reports whether a tablet acknowledges its primary's writes.
func (v *Vitess) acks(s *shard, t *Tablet) bool {
	primary, policy := v.tablets[s.primary], v.layout.Durability
	if primary == nil || policy == "none" {
		return false
	}
	replicates := t.Hostname != "" && t.Source == s.primary
	typeMayAck := t.Type == "replica" || strings.HasSuffix(policy, "rdonly_ack")
	cellMayAck := t.Cell != primary.Cell || !strings.HasPrefix(policy, "cross_cell")
	return replicates && typeMayAck && cellMayAck
}

func (v *Vitess) ackers(s *shard) uint32 {
	var count uint32
	for _, t := range s.tablets {
		if v.acks(s, t) {
			count++
		}
	}
	return count
}
