package vitess

import (
	"context"
	"maps"
	"slices"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// checkTopology holds what vtctld and the gates say against the cluster.
func (p *previewer) checkTopology(ctx context.Context) error {
	p.deciding = time.Now()
	if err := p.checkRecords(ctx); err != nil || len(p.Problems) > 0 {
		return err
	}
	all, err := p.assessAll(ctx, p.in.groups, p.in.gatePods, seldom)
	if err != nil {
		return err
	}
	unbuffered, configs := map[string]bool{}, map[string]gate.Config{}
	for i, a := range all {
		if a.silence != nil {
			p.Refuse("a gate does not answer on its port web, where Stagger reads which tablets it sees: %v", a.silence)
			return nil
		}
		p.checkShard(p.in.groups[i], a)
		for pod, config := range a.gates {
			unbuffered[pod] = unbuffered[pod] || !config.Buffers(a.Name) && slices.ContainsFunc(p.in.groups[i].pods, isOutdated)
			configs[pod] = config
		}
	}
	if len(all) > 0 && !slices.ContainsFunc(all, func(a assessment) bool { return !a.Contradicted }) {
		p.Refuse("%v", p.foreignVtctld("the gates here see other primaries than it does"))
	}
	p.warnOfGates(unbuffered, "queries will fail during reparents, as these gates don't buffer every shard (see --enable-buffer)")
	p.checkStops(configs)
	return p.checkWorkflows(ctx)
}

func (p *previewer) warnOfGates(gates map[string]bool, text string) {
	if maps.DeleteFunc(gates, func(_ string, at bool) bool { return !at }); len(gates) > 0 {
		p.Warn("%s: %s", text, rollout.Enumerate(slices.Sorted(maps.Keys(gates)), 3))
	}
}

// checkRecords refuses tablets that Stagger can neither see nor keep still, and tablets of a shard that the tier selects
// only in part.
func (p *previewer) checkRecords(ctx context.Context) error {
	records, err := p.readRecords(ctx, 0)
	if err != nil {
		return err
	}
	var own []shard.Pod
	restarting := map[shard.Name]int{}
	for _, g := range p.in.groups {
		own = append(own, g.pods...)
		restarting[g.name] = len(g.pods)
	}
	matched, strangers := shard.Match(records, own)
	if len(matched) == 0 {
		return p.foreignVtctld("none of its %s runs in a pod of this tier", rollout.Count(len(records), "tablet"))
	}
	for _, record := range matched {
		restarting[record.Shard]--
	}
	for _, record := range strangers {
		if restarting[record.Shard]--; restarting[record.Shard] < 0 {
			p.checkStranger(ctx, record)
		}
	}
	return nil
}

func (p *previewer) checkStranger(ctx context.Context, record shard.Record) {
	ours := p.in.group(record.Shard) != nil
	switch {
	case record.Hostname == "" && ours:
		p.Refuse("tablet %s of shard %s is stopped and has no pod, and a reparent needs every tablet; start it, or run: vtctldclient DeleteTablets %s",
			record.Alias, record.Shard, record.Alias)
	case record.Hostname == "":
	case !p.runsHere(ctx, record):
		p.Refuse("tablet %s of shard %s is at %s, which is no pod of cluster %s; Stagger rolls only a topology that lies in one Kubernetes cluster",
			record.Alias, record.Shard, record.Hostname, p.Cluster.Name)
	case ours:
		p.Refuse("tablet %s of shard %s is not among this tier's tablets, and a shard rolls only as a whole; widen the selector", record.Alias, record.Shard)
	default:
		p.Warn("keyspace %s has tablets that this tier leaves alone", record.Shard.Keyspace)
	}
}

// runsHere looks in other namespaces too, if it may.
func (p *previewer) runsHere(ctx context.Context, record shard.Record) bool {
	for _, namespace := range []string{p.namespace, ""} {
		pods, _ := p.cluster.Pods(namespace).List(ctx)
		for _, pod := range pods {
			if p.describe(pod.Name, pod, kube.Health{}).IsAt(record.Hostname) {
				return true
			}
		}
	}
	return false
}

func (p *previewer) checkShard(g *group, a assessment) {
	if !slices.ContainsFunc(g.pods, isOutdated) {
		return
	}
	if fault := a.PrimaryFault(); fault != "" {
		p.Refuse("shard %s: %s", g.name, fault)
		return
	}
	switch obstacle := a.Obstacle(); {
	case obstacle != "" && p.spec.AllowBlockedWrites:
		p.Warn("shard %s: writes will stop while one of its tablets restarts, as allowBlockedWrites accepts", g.name)
	case obstacle != "":
		p.Refuse("shard %s: %s", g.name, obstacle)
	}
	if trouble := a.Trouble(); trouble != "" {
		p.Warn("shard %s is not healthy: it waits for %s", g.name, trouble)
	}
	for _, tablet := range a.Tablets {
		if tablet.Pod.Outdated && (tablet.Type == "DRAINED" || tablet.Type == "SPARE") {
			p.Warn("%s is %s, and its restart may put it back into service", tablet, tablet.Type)
		}
	}
	if gates := a.gatesCooldown(g.name); a.rules.Cooldown < gates {
		p.Warn("bufferCooldown is shorter than the gates' own, %s, so they may not buffer a second reparent, as in a rollback", gates)
	}
	if lone := a.LoneReplica(); lone != "" {
		p.Warn("shard %s: replica reads in cell %s will fail while its only replica there restarts", g.name, lone)
	}
}

func (p *previewer) checkWorkflows(ctx context.Context) error {
	client, err := p.session.vtctld()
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
