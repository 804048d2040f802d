package referee_test

import (
	"testing"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestTheVitessRulesCatchAGateOrATabletOutOfTurn(t *testing.T) {
	t.Parallel()
	shard := func(name string) []sandbox.Option {
		return []sandbox.Option{sandbox.OnDelete(), sandbox.Label("app", "tablet"), sandbox.Label("shard", name)}
	}
	m := newMatch(t, sandbox.StatefulSet("left", 2, shard("left")...), sandbox.StatefulSet("right", 2, shard("right")...),
		sandbox.StatefulSet("gate", 1, sandbox.OnDelete()))
	apart, oneDown := referee.RolledBefore("app=tablet", "app=gate"), referee.OneDownPerShard("app=tablet", "shard")
	m.replace("left-0", "right-0", "gate-0")
	m.Require(t, apart, oneDown, referee.AtMostShardsAtOnce("app=tablet", "shard", 2))
	m.broken(referee.AtMostShardsAtOnce("app=tablet", "shard", 1), "taking right-0 down made it 2")
	m.broken(referee.KeepsCapacity("app=gate"), "0 of 1 were Ready")

	m.Script(m.ns, "", sandbox.Script{HoldStop: true})
	m.delete("left-1", "left-0")
	m.broken(apart, "while left-0 was outdated or down")
	m.broken(oneDown, "left 2 tablets of its shard down")

	m.ReleaseAll(m.ns)
	m.settle()
	m.broken(apart, "while left-0 was outdated or down")
}
