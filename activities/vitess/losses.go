package vitess

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/vitess/gate"
	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// This file has the preflight's rules for what clients would lose in a roll that goes as planned. Each loss is refused unless the
// plan accepts it. The file does no I/O.

const (
	// operatorsBuffer is how long vitess-operator has the gates buffer, and the least that Stagger takes for enough.
	operatorsBuffer = 10 * time.Second
	// usualGrace is vttablet's default for --shutdown-grace-period, for which a demotion waits for open transactions.
	usualGrace = 3 * time.Second
)

// A loss is harm to clients that a plan may accept.
type loss struct {
	harm, remedy string
	// field is the one that accepts it, and accepted its value.
	field    string
	accepted bool
}

// lossChecker reports losses to a preview.
type lossChecker struct {
	preview *rollout.Preview
	tier    tier
	// remedies words the changes to the gates.
	remedies gateRemedies
}

func (c lossChecker) report(l loss) {
	if l.accepted {
		c.preview.Warn("%s, as %s accepts", l.harm, l.field)
		return
	}
	var place string
	switch {
	case c.tier.Tier.NodePools != nil:
		place = " under drain.vitess"
	case c.tier.Tier.Workloads != nil:
		place = " in a vitess tier"
	}
	if problem := fmt.Sprintf("%s; accept that with %s: true%s, or %s", l.harm, l.field, place, l.remedy); !slices.Contains(c.preview.Problems, problem) {
		c.preview.Refuse("%s", problem)
	}
}

// checkBuffers reports the gates that would fail a shard's queries while it is reparented away from a pod.
func (c lossChecker) checkBuffers(a assessment, primary *corev1.Pod) {
	needed := bufferNeeded(primary)
	short := gatesWhere(a.gates, func(flags gate.Config) bool {
		return flags.Serves(a.Name.Keyspace) && (!flags.Buffers(a.Name) || flags.BufferTime < needed)
	})
	if len(short) > 0 {
		c.report(loss{
			harm: fmt.Sprintf("queries may fail during reparents, since these gates don't buffer every shard for %s: %s",
				needed, rollout.Enumerate(short, 3)),
			remedy: c.remedies.buffer(needed), field: "allowUnbufferedReparents", accepted: c.tier.spec.AllowUnbufferedReparents,
		})
	}
}

// bufferNeeded is how long the gates must buffer for the reparent of a primary. One that waits longer than usual for its open
// transactions needs that much more.
func bufferNeeded(primary *corev1.Pod) time.Duration {
	grace := gate.Duration(commandLine(primary.Spec.Containers, "vttablet"), "shutdown-grace-period", usualGrace)
	return operatorsBuffer + max(0, grace-usualGrace)
}

// checkDrains reports the gates that would cut their clients' connections as they stop. It takes the flags of the gates that
// will stop, by their pods' names.
func (c lossChecker) checkDrains(stopping map[string]gate.Config) {
	if abrupt := gatesWhere(stopping, func(flags gate.Config) bool { return !flags.Drains }); len(abrupt) > 0 {
		c.report(loss{
			harm:   "gates that don't drain will cut their clients' connections as they stop: " + rollout.Enumerate(abrupt, 3),
			remedy: c.remedies.drain(), field: "allowCutConnections", accepted: c.tier.spec.AllowCutConnections,
		})
	}
}

// gatesWhere returns the sorted names of the gates whose flags meet a condition.
func gatesWhere(gates map[string]gate.Config, condition func(gate.Config) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(gates)), func(pod string) bool { return !condition(gates[pod]) })
}

// checkReaders reports a restart that would leave some gate with no tablet of a type to read from.
func (c lossChecker) checkReaders(a assessment, regions shard.Regions) {
	for _, pod := range slices.Sorted(maps.Keys(a.gates)) {
		flags := a.gates[pod]
		if !flags.Serves(a.Name.Keyspace) {
			continue
		}
		readsFrom := func(cell string) bool { return flags.Watches(cell) && regions.Join(flags.Cell, cell) }
		if kind := a.LoneReader(readsFrom, flags.Types); kind != "" {
			c.report(loss{
				harm:   fmt.Sprintf("shard %s: its %s reads in cell %s will fail while the only such tablet restarts", a.Name, kind, flags.Cell),
				remedy: "add a tablet", field: "allowFailedReplicaReads", accepted: c.tier.spec.AllowFailedReplicaReads,
			})
		}
	}
}
