package plan

import (
	"strconv"
	"strings"

	"stagger.dev/stagger/config/strict"
)

func (n *NodePools) validate(at strict.Field, _ bool) {
	checkZones(at, n.Order, n.ZoneOrder, n.ZoneLabel)
	if isWrittenAsZero(n.MaxSurge) && isWrittenAsZero(n.MaxUnavailable) {
		at.Key("maxUnavailable").Refuse("can't be zero while maxSurge is, or no node could be replaced")
	}
	n.Drain.validate(at.Key("drain"))
	if len(n.Pools) == 0 {
		at.Key("pools").Refuse("needs at least one pool")
	}
	names, successors := unique{}, map[string]bool{}
	for i, pool := range n.Pools {
		at := at.Key("pools").Index(i)
		CheckName(at.Key("name"), withStandIns(pool.Name))
		names.add(at.Key("name"), pool.Name)
		pool.validate(at)
		if pool.Migrate == nil {
			continue
		}
		if successors[pool.Migrate.To] {
			at.Key("migrate").Key("to").Refuse("is another pool's too, and they would take each other's room; " +
				"make them one, with a selector such as `group in (a,b)` under from")
		}
		successors[pool.Migrate.To] = true
	}
}

func (p Pool) validate(at strict.Field) {
	checkPositive(at.Key("olderThan"), p.OlderThan)
	if p.OlderThan > 0 && p.keepsNodes() {
		at.Key("olderThan").Refuse("has no effect on an inPlace pool, whose nodes keep their age; remove it")
	}
	if p.OlderThan > 0 && p.Migrate != nil {
		at.Key("olderThan").Refuse("has no effect on a migration, which drains every node of the old pool; remove it")
	}
	providerFields.requireOne(at, p)
	for _, set := range providerFields.setIn(p) {
		set.option.validate(at.Key(set.key))
	}
}

func (a *AWSPool) validate(at strict.Field) {
	at.ExactlyOne(strict.If("autoScalingGroup", a.AutoScalingGroup != ""), strict.If("tags", len(a.Tags) > 0))
	version := at.Key("launchTemplateVersion")
	number, err := strconv.Atoi(withStandIns(a.LaunchTemplateVersion))
	isNumber := err == nil && number > 0
	if !version.Written() || isNumber {
		return
	}
	word, err := strict.OneOf(a.LaunchTemplateVersion, []string{"$Latest", "$Default"})
	if err != nil {
		version.Refuse("%s is not a version's number, and %v", strict.Quote(a.LaunchTemplateVersion), err)
		return
	}
	a.LaunchTemplateVersion = word
}

func (c *ClusterAPIPool) validate(at strict.Field) {
	at = at.Key("machineDeployment")
	namespace, name, found := strings.Cut(withStandIns(c.MachineDeployment), "/")
	if !found {
		at.Refuse("%s has no namespace; write it like fleet/workers", strict.Quote(c.MachineDeployment))
		return
	}
	checkNamespace(at, namespace)
	checkObjectName(at, name)
}

func (k *KarpenterPool) validate(at strict.Field) { checkObjectName(at.Key("nodePool"), k.NodePool) }

func (p *InPlacePool) validate(at strict.Field) {
	checkSelector(at.Key("selector"), p.Selector)
	CheckName(at.Key("action"), withStandIns(p.Action))
}

func (m *MigratePool) validate(at strict.Field) {
	checkSelector(at.Key("from"), m.From)
	checkSelector(at.Key("to"), m.To)
	if m.From != "" && m.From == m.To {
		at.Key("to").Refuse("is the same as from; it must select the new pool")
	}
	if at.Key("action").Written() {
		CheckName(at.Key("action"), withStandIns(m.Action))
	}
}
