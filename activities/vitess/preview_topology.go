package vitess

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// checkTopology compares what vtctld and the gates say with the cluster.
func (p *previewer) checkTopology(ctx context.Context) error {
	p.topology.beginDecision()
	if err := p.checkRecords(ctx); err != nil || len(p.Problems) > 0 {
		return err
	}
	all, err := p.assessor(p.snap.gatePods).assessAll(ctx, p.snap.groups, keyspaceMaxAge)
	if err != nil {
		return err
	}
	for i, a := range all {
		if a.silence != nil {
			p.Refuse("a gate does not answer on its port web, where Stagger reads which tablets it sees: %v", a.silence)
			return nil
		}
		checkShard(&p.Preview, p.snap.groups[i], a)
	}
	someAgree := slices.ContainsFunc(all, func(a assessment) bool { return !a.Contradicted })
	if len(all) > 0 && !someAgree {
		p.Refuse("%v", p.wrongVtctld("the gates here see other primaries than it does"))
	}
	checkGates(&p.Preview, p.tier, p.snap, all)
	return p.checkWorkflows(ctx)
}

// checkRecords refuses tablets that Stagger can neither see nor keep still, and tablets of a shard that the tier selects
// only in part.
func (p *previewer) checkRecords(ctx context.Context) error {
	records, err := p.topology.records(ctx, fresh)
	if err != nil {
		return err
	}
	foreign, anyMatched := foreignTablets(records, p.snap.groups)
	if !anyMatched {
		return p.noTabletRunsHere(records)
	}
	for _, record := range foreign {
		inCluster := record.Hostname != "" && p.runsInCluster(ctx, record)
		checkForeignTablet(&p.Preview, p.tier, record, p.snap.group(record.Shard) != nil, inCluster)
	}
	return nil
}

// foreignTablets returns the records that belong to none of the tier's pods. A pod that has no record is restarting, and
// accounts for one of its shard's.
func foreignTablets(records []shard.Record, groups []*group) (foreign []shard.Record, anyMatched bool) {
	var pods []shard.Pod
	restarting := map[shard.Name]int{}
	for _, g := range groups {
		pods = append(pods, g.pods...)
		restarting[g.name] = len(g.pods)
	}
	matched, unmatched := shard.Match(records, pods)
	for _, record := range matched {
		restarting[record.Shard]--
	}
	for _, record := range unmatched {
		if restarting[record.Shard] <= 0 {
			foreign = append(foreign, record)
		}
		restarting[record.Shard]--
	}
	return foreign, len(matched) > 0
}

// runsInCluster looks for a tablet's pod, in other namespaces too if it may.
func (p *previewer) runsInCluster(ctx context.Context, record shard.Record) bool {
	for _, namespace := range []string{p.namespace, ""} {
		pods, _ := p.cluster.Pods(namespace).List(ctx)
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return identify(pod).IsAt(record.Hostname) }) {
			return true
		}
	}
	return false
}

// checkForeignTablet judges a tablet that is not the tier's. ownShard says that the tier has others of its shard.
func checkForeignTablet(preview *rollout.Preview, t tier, record shard.Record, ownShard, inCluster bool) {
	stopped := record.Hostname == ""
	switch {
	case stopped && ownShard:
		preview.Refuse("tablet %s of shard %s is stopped and has no pod, and a reparent needs every tablet; "+
			"start it, or run: vtctldclient DeleteTablets %s", record.Alias, record.Shard, record.Alias)
	case stopped:
	case !inCluster:
		preview.Refuse("tablet %s of shard %s is at %s, which is no pod of cluster %s; "+
			"Stagger rolls only a topology that lies in one Kubernetes cluster", record.Alias, record.Shard, record.Hostname, t.Cluster.Name)
	case ownShard:
		preview.Refuse("tablet %s of shard %s is not among this tier's tablets, and a shard rolls only as a whole; widen the selector",
			record.Alias, record.Shard)
	default:
		preview.Warn("keyspace %s has tablets that this tier leaves alone", record.Shard.Keyspace)
	}
}

// checkShard says what would keep a shard from rolling, and what its roll would cost.
func checkShard(preview *rollout.Preview, g *group, a assessment) {
	if !g.hasOutdatedPods() {
		return
	}
	if fault := a.PrimaryFault(); fault != "" {
		preview.Refuse("shard %s: %s", g.name, fault)
		return
	}
	switch obstacle := a.Obstacle(); {
	case obstacle != "" && a.rules.AllowBlockedWrites:
		preview.Warn("shard %s: writes will stop while one of its tablets restarts, as allowBlockedWrites accepts", g.name)
	case obstacle != "":
		preview.Refuse("shard %s: %s", g.name, obstacle)
	}
	if trouble := a.Trouble(); trouble != "" {
		preview.Warn("shard %s is not healthy: it waits for %s", g.name, trouble)
	}
	for _, tablet := range a.Tablets {
		outOfService := tablet.Type == "DRAINED" || tablet.Type == "SPARE"
		if tablet.Pod.Outdated && outOfService {
			preview.Warn("%s is %s, and its restart may put it back into service", tablet, tablet.Type)
		}
	}
	if ofGates := a.gatesCooldown(); a.rules.Cooldown < ofGates {
		preview.Warn("bufferCooldown is shorter than the gates' own, %s, so they may not buffer a second reparent, as in a rollback", ofGates)
	}
	if cell := a.LoneReplica(); cell != "" {
		preview.Warn("shard %s: replica reads in cell %s will fail while its only replica there restarts", g.name, cell)
	}
}

// checkGates warns of gates that will fail queries during a reparent, or cut connections when they are rolled. It takes an
// assessment for each of the snapshot's shards.
func checkGates(preview *rollout.Preview, t tier, snap *snapshot, all []assessment) {
	configs := map[string]gate.Config{}
	var unbuffered, undrained, hurried []string
	for i, a := range all {
		maps.Copy(configs, a.gates)
		for pod, flags := range a.gates {
			if !flags.Buffers(a.Name) && snap.groups[i].hasOutdatedPods() {
				unbuffered = append(unbuffered, pod)
			}
		}
	}
	warnOfGates(preview, unbuffered, "queries will fail during reparents, as these gates don't buffer every shard (see --enable-buffer)")

	gatesWillRoll := t.spec.Expect != nil || slices.ContainsFunc(snap.gates, (*component).hasWork)
	if !gatesWillRoll {
		return
	}
	for _, pod := range snap.gatePods {
		flags, answered := configs[pod.Name]
		if !answered {
			continue
		}
		if !flags.Drains {
			undrained = append(undrained, pod.Name)
		}
		if grace := pod.Spec.TerminationGracePeriodSeconds; grace != nil && float64(*grace) <= flags.DrainTimeout.Seconds() {
			hurried = append(hurried, pod.Name)
		}
	}
	warnOfGates(preview, undrained, "connections will be cut as these gates stop (see --mysql-server-drain-onterm)")
	warnOfGates(preview, hurried,
		"these gates may be killed before they have drained; raise terminationGracePeriodSeconds above --onterm-timeout")
}

func warnOfGates(preview *rollout.Preview, pods []string, text string) {
	if len(pods) > 0 {
		slices.Sort(pods)
		preview.Warn("%s: %s", text, rollout.Enumerate(slices.Compact(pods), 3))
	}
}

func (p *previewer) checkWorkflows(ctx context.Context) error {
	client, err := p.topology.session.vtctld()
	if err != nil {
		return err
	}
	workflows, err := client.Workflows(ctx)
	if err != nil {
		p.Warn("not every VReplication workflow could be listed: %v", err)
	}
	for _, workflow := range workflows {
		if workflow.Running || workflow.CuttingOver {
			p.Warn("the %s workflow %s is running; restarts interrupt its streams, so don't switch its traffic during the rollout",
				workflow.Type, workflow.Name)
		}
	}
	return nil
}
