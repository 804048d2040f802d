package vitess

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// silentGate describes a gate that could not be asked. That is an outage to wait out, since the gate or the way to it may be back soon.
func silentGate(cause error) error {
	return fmt.Errorf("a gate does not answer on its port web, where Stagger reads its flags and which tablets it sees: %w", cause)
}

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
			return silentGate(a.silence)
		}
		checkShard(&p.Preview, p.snap.groups[i], a)
		refuseOlderMySQL(&p.Preview, a, p.snap.tabletPods, p.goal.imageOf)
	}
	someAgree := slices.ContainsFunc(all, func(a assessment) bool { return !a.Contradicted })
	if len(all) > 0 && !someAgree {
		return p.wrongVtctld("the gates here see other primaries than it does")
	}
	if err := p.checkLosses(ctx, all); err != nil {
		return err
	}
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
}

// checkLosses refuses what the roll would cost the clients. It takes an assessment for each of the snapshot's shards.
func (p *previewer) checkLosses(ctx context.Context, all []assessment) error {
	regions, err := p.topology.regions(ctx)
	if err != nil {
		return err
	}
	remedies := gateRemedies{tier: p.tier, spec: p.goal.spec, major: majorOfGates(p.snap.gatePods)}
	losses := lossChecker{preview: &p.Preview, tier: p.tier, remedies: remedies}
	gates := map[string]gate.Config{}
	var reparents bool
	for _, a := range all {
		maps.Copy(gates, a.gates)
		losses.checkReaders(a, regions)
		primary, _ := a.Primary()
		if pod := p.snap.tabletPods[primary.Pod.Name]; pod != nil && primary.Pod.Outdated {
			reparents = true
			losses.checkBuffers(a, pod)
		}
	}
	if gatesWillRoll(p.tier, p.snap, p.goal.imageOf) {
		losses.checkDrains(gates)
		warnOfShortGrace(&p.Preview, p.snap.gatePods, gates)
	}
	if !reparents {
		return nil
	}
	return p.checkReparents(ctx, &p.Preview)
}

// gatesWillRoll reports whether the change reaches the gates. The operator tells them the version in the tag of MySQL's image.
func gatesWillRoll(t tier, snap *snapshot, imageOf imageGoal) bool {
	getsNewImage := func(pod *corev1.Pod, server string) bool {
		container, goal := containerNamed(pod.Spec.Containers, server), imageOf(pod, server)
		return container != nil && goal != "" && goal != container.Image
	}
	for _, pod := range snap.tabletPods {
		if t.hasOperator() && getsNewImage(pod, "mysqld") && seriesOfImage(imageOf(pod, "mysqld")).Exact() {
			return true
		}
	}
	return slices.ContainsFunc(snap.gates, (*component).hasWork) ||
		slices.ContainsFunc(snap.gatePods, func(pod *corev1.Pod) bool { return getsNewImage(pod, "vtgate") })
}

// warnOfShortGrace names the gates that will be killed before their own time to drain is over.
func warnOfShortGrace(preview *rollout.Preview, pods []*corev1.Pod, gates map[string]gate.Config) {
	var hurried []string
	for _, pod := range pods {
		grace, flags := pod.Spec.TerminationGracePeriodSeconds, gates[pod.Name]
		if flags.Drains && grace != nil && float64(*grace) <= flags.DrainTimeout.Seconds() {
			hurried = append(hurried, pod.Name)
		}
	}
	if len(hurried) > 0 {
		slices.Sort(hurried)
		preview.Warn("these gates may be killed before they have drained; raise terminationGracePeriodSeconds above --onterm-timeout: %s",
			rollout.Enumerate(hurried, 3))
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
