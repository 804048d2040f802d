package nodes

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

// A fakeGroup launches a machine for each that it loses, in the same zone.
type fakeGroup struct {
	pool.Group
	size int
	// toLaunch has the zone of each missing machine.
	toLaunch []string
}

// A fakeCloud is some groups, and as much of the engine as it takes to roll them.
type fakeCloud struct {
	t        *rapid.T
	spec     plan.NodePools
	groups   []*fakeGroup
	flights  []rollout.Flight
	wave     string
	launched int
	memo     memo
}

func drawCloud(t *rapid.T) *fakeCloud {
	cloud := &fakeCloud{t: t, spec: plan.NodePools{
		MaxSurge:       amount(rapid.IntRange(0, 2).Draw(t, "maxSurge")),
		MaxUnavailable: amount(rapid.IntRange(0, 3).Draw(t, "maxUnavailable")),
	}}
	zones := rapid.SampledFrom([]string{"a", "b", "c"})
	for _, id := range []string{"p", "q", "r"}[:rapid.IntRange(1, 3).Draw(t, "groups")] {
		g := &fakeGroup{Group: pool.Group{ID: id}, size: rapid.IntRange(1, 5).Draw(t, "size")}
		if rapid.Bool().Draw(t, "in one zone") {
			g.Zone = zones.Draw(t, "zone")
			g.CanSurge = rapid.Bool().Draw(t, "can surge")
		}
		for n := range g.size {
			zone := g.Zone
			if zone == "" {
				zone = zones.Draw(t, "zone")
			}
			g.Members = append(g.Members, old(fmt.Sprint(id, n), zone))
		}
		cloud.groups = append(cloud.groups, g)
	}
	return cloud
}

// pass is one turn of the engine: it surveys, starts the stages that are due, and admits moves.
func (c *fakeCloud) pass() (done bool) {
	unpacked, err := unpackFlights(c.flights)
	require.NoError(c.t, err)
	s := scene{spec: c.spec, flights: unpacked, memo: c.memo}
	for _, g := range c.groups {
		g.Missing = len(g.toLaunch)
		s.others = append(s.others, g.Group)
	}
	s.group, s.members, s.others = s.others[0], s.others[0].Members, s.others[1:]
	v := s.view()
	var progress []rollout.Progress
	for _, f := range unpacked {
		progress = append(progress, facts{}.progress(v, f))
	}
	v.land(progress)
	survey := v.survey(progress)
	c.memo = v.memo
	c.flights = rollout.StillFlying(c.flights, survey)
	admission := rollout.Admit(survey, c.flights, c.wave)
	c.wave = admission.Wave
	for i, f := range c.flights {
		own := survey.ProgressByID()[f.ID]
		require.Nil(c.t, own.Failure)
		if own.Next != nil {
			c.flights[i].Move = *own.Next
			c.start(*own.Next)
		}
	}
	for _, move := range admission.Moves {
		c.flights = append(c.flights, rollout.Flight{Move: move})
		c.start(move)
	}
	return survey.Done
}

// start carries out a stage of a move.
func (c *fakeCloud) start(move rollout.Move) {
	own := detailOf(c.t, &move)
	g := c.groups[slices.IndexFunc(c.groups, func(g *fakeGroup) bool { return g.ID == own.Group })]
	if own.Stage == surgeStage {
		require.LessOrEqual(c.t, own.Surplus, c.spec.MaxSurge.Value, "the surge is too large")
		for ; g.Surplus < own.Surplus; g.Surplus++ {
			g.toLaunch = append(g.toLaunch, g.Zone)
		}
		return
	}
	member := &g.Members[slices.IndexFunc(g.Members, func(m pool.Member) bool { return m.ID == own.Member })]
	if own.Stage == cordonStage {
		disrupts := inService(*member)
		if member.Node != nil {
			drained(member)
		}
		if disrupts {
			c.requireSafe(g, own.Zone)
		}
		return
	}
	require.Equal(c.t, replaceStage, own.Stage)
	require.False(c.t, member.Leaving, "%s is replaced twice", member.ID)
	require.True(c.t, member.Node == nil || member.Node.Spec.Unschedulable, "%s is replaced undrained", member.ID)
	member.Leaving = true
	if own.Shrink {
		g.Surplus--
	} else {
		g.toLaunch = append(g.toLaunch, own.Zone)
	}
}

func inService(m pool.Member) bool {
	return kube.NodeReady(m.Node) && !m.Node.Spec.Unschedulable && !m.Leaving
}

// requireSafe judges the cloud right after a healthy node of a group has been cordoned in a zone.
func (c *fakeCloud) requireSafe(disrupted *fakeGroup, zone string) {
	budget := c.spec.MaxUnavailable.Value
	if !disrupted.CanSurge || c.spec.MaxSurge.Value == 0 {
		budget = max(1, budget)
	}
	serving := slices.DeleteFunc(slices.Clone(disrupted.Members), func(m pool.Member) bool { return !inService(m) })
	require.GreaterOrEqual(c.t, len(serving), disrupted.size-budget, "group %s is over its budget", disrupted.ID)
	for _, g := range c.groups {
		for _, missingIn := range g.toLaunch {
			require.Equal(c.t, zone, missingIn, "group %s lacks a machine in a second zone", g.ID)
		}
		for _, m := range g.Members {
			require.True(c.t, inService(m) || m.Zone == zone || zoneLabel(m) == zone, "%s is down in a second zone", m.ID)
		}
	}
}

func zoneLabel(m pool.Member) string {
	if m.Node == nil {
		return ""
	}
	return m.Node.Labels[plan.DefaultZoneLabel]
}

// advance lets each machine of a group go, launch or join, if happens says so.
func (c *fakeCloud) advance(g *fakeGroup, happens func() bool) {
	g.Members = slices.DeleteFunc(g.Members, func(m pool.Member) bool { return m.Leaving && happens() })
	for i, m := range g.Members {
		if m.Node == nil && !m.Leaving && happens() {
			g.Members[i] = current(m.ID, m.Zone, justJoined)
		}
	}
	if len(g.toLaunch) > 0 && happens() {
		c.launched++
		g.Members = append(g.Members, pool.Member{ID: fmt.Sprint("new", c.launched), Zone: g.toLaunch[0]})
		g.toLaunch = g.toLaunch[1:]
	}
}

// mayBreak lets an outdated node die.
func (c *fakeCloud) mayBreak(g *fakeGroup) {
	victim := rapid.IntRange(0, 60).Draw(c.t, "victim") - 1
	if victim >= 0 && victim < len(g.Members) && g.Members[victim].Outdated {
		broken(&g.Members[victim])
	}
}

func TestARolloutKeepsToItsBudgetAndOneZoneAndEndsAtItsSize(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		cloud := drawCloud(t)
		for range rapid.IntRange(0, 40).Draw(t, "unruly passes") {
			for _, g := range cloud.groups {
				cloud.mayBreak(g)
				cloud.advance(g, func() bool { return rapid.Bool().Draw(t, "happens") })
			}
			cloud.pass()
		}
		for passes := 0; !cloud.pass(); passes++ {
			require.Less(t, passes, 200, "the rollout is stuck")
			for _, g := range cloud.groups {
				cloud.advance(g, func() bool { return true })
			}
		}
		for _, g := range cloud.groups {
			require.Len(t, g.Members, g.size)
			require.Zero(t, g.Surplus)
			require.False(t, slices.ContainsFunc(g.Members, func(m pool.Member) bool { return m.Outdated || !inService(m) }))
		}
	})
}
