package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestWhatIsAdmitted(t *testing.T) {
	three := func() []pool.Member { return members(old("1", "a"), old("2", "a"), old("3", "a")) }
	two := plan.NodePools{MaxUnavailable: amount(2)}
	undo := rollout.Goal{Undo: true}
	for name, c := range map[string]struct {
		scene
		want []string
	}{
		"a group is prepared before anything else":         {scene{members: three(), unprepared: true, untidy: true}, []string{"prepare/p"}},
		"a group with nothing to replace is not prepared":  {scene{members: members(current("1", "a")), unprepared: true}, nil},
		"a change is made even with nothing to replace":    {scene{group: pool.Group{Change: &rollout.Change{}}}, []string{"prepare/p"}},
		"outdated nodes are tainted before any is drained": {scene{members: three(), untidy: true}, []string{"tidy"}},
		"a group that can't surge loses one node":          {scene{members: three(), spec: plan.NodePools{MaxSurge: amount(2), MaxUnavailable: amount(0)}}, []string{"replace/1"}},
		"a percentage is of the wave": {
			scene{members: append(three(), old("4", "a"), old("5", "b"), old("6", "b")), spec: plan.NodePools{MaxUnavailable: &plan.Amount{Value: 50, Percent: true}}},
			[]string{"replace/1", "replace/2"},
		},
		"the pools of a zone go together": {
			scene{members: three(), others: []pool.Group{{ID: "q", Members: members(old("4", "a"), old("5", "b"))}}}, []string{"replace/1", "replace/4"},
		},
		"Sequential takes the plan's first pool, whatever its zone": {
			scene{members: members(old("2", "b")), others: []pool.Group{{ID: "a", Members: members(old("1", "a"))}}, spec: plan.NodePools{Order: plan.Sequential}},
			[]string{"replace/2"},
		},
		"Parallel takes every zone": {
			scene{members: members(old("1", "a"), old("2", "b")), spec: plan.NodePools{Order: plan.Parallel, MaxUnavailable: amount(2)}},
			[]string{"replace/1", "replace/2"},
		},
		"zoneOrder goes before the alphabet":        {scene{members: members(old("1", "a"), old("2", "b")), spec: plan.NodePools{ZoneOrder: []string{"b"}}}, []string{"replace/2"}},
		"a node with no zone goes last":             {scene{members: members(old("1", ""), old("2", "z"))}, []string{"replace/2"}},
		"nodes with no zone go one at a time":       {scene{members: members(old("1", ""), old("2", "")), spec: two}, []string{"replace/1"}},
		"a worker's node waits for the rest":        {scene{members: members(old("1", "a"), old("2", "a")), spec: two, worker: "1"}, []string{"replace/2"}},
		"a worker's node waits for those in flight": {scene{members: members(old("1", "a"), old("2", "a")), spec: two, worker: "1", flights: flights(replacing("2"))}, nil},
		"a worker's node goes before the next wave": {scene{members: members(old("1", "a"), old("2", "b")), worker: "1"}, []string{"replace/1"}},

		"a group that can surge grows first":     {scene{members: three(), group: pool.Group{CanSurge: true}}, []string{"surge/p"}},
		"a group that is short doesn't surge":    {scene{members: three(), group: pool.Group{CanSurge: true, Zone: "a", Missing: 1}}, nil},
		"a surge that is missing gives no room":  {scene{members: three(), group: pool.Group{CanSurge: true, Zone: "a", Surplus: 1, Missing: 1}}, nil},
		"a surge that is starting gives no room": {scene{members: append(three(), current("new", "a", broken)), group: pool.Group{CanSurge: true, Surplus: 1}}, nil},
		"a surge gives room as it becomes Ready": {
			scene{members: append(three(), current("new", "a")), group: pool.Group{CanSurge: true, Zone: "a", Surplus: 2, Missing: 1}, spec: plan.NodePools{MaxSurge: amount(2)}},
			[]string{"replace/1"},
		},
		"a surge that no outdated node gives back is drained": {
			scene{members: members(old("1", "a"), current("new", "a")), group: pool.Group{CanSurge: true, Surplus: 1}, skip: []string{"1"}}, []string{"replace/new"},
		},

		"a node that somebody else cordoned is not down": {scene{members: members(old("1", "a"), old("2", "b", theirCordon))}, []string{"replace/1"}},
		"a broken node goes first, out of turn":          {scene{members: members(old("1", "a"), old("2", "b", broken), old("3", "b"))}, []string{"replace/2"}},
		"repairs go a few at a time":                     {scene{members: members(old("1", "a", broken), old("2", "a", broken))}, []string{"replace/1"}},
		"a blip is waited for and reorders nothing":      {scene{members: members(old("1", "a"), old("2", "b", unreadyFor(time.Second)))}, nil},
		"a dead node that is up to date stops the rest":  {scene{members: members(old("1", "a"), current("2", "b", broken))}, nil},
		"a dead node that is skipped stops nothing":      {scene{members: members(old("1", "a"), current("2", "b", broken)), skip: []string{"2"}}, []string{"replace/1"}},
		"a node that is being removed stops other zones": {scene{members: members(old("1", "a"), old("2", "b", leaving))}, nil},
		"but not in an elastic group":                    {scene{members: members(old("1", "a"), old("2", "b", leaving)), group: pool.Group{Mode: pool.Elastic}}, []string{"replace/1"}},
		"an elastic group's unjoined machine is nothing": {scene{members: members(old("1", "a"), old("2", "b", unjoined)), group: pool.Group{Mode: pool.Elastic}}, []string{"replace/1"}},
		"another group's unjoined machine is repaired":   {scene{members: members(old("1", "a"), old("2", "b", unjoined))}, []string{"replace/2"}},
		"a blocked node is passed over":                  {scene{members: members(old("1", "a", blocked), old("2", "a"))}, []string{"replace/2"}},
		"a half-done node is taken up, and uses budget":  {scene{members: members(old("1", "a", drained, blocked), old("2", "a"))}, []string{"replace/1"}},
		"a node skipped in its drain is handed back":     {scene{members: members(old("1", "a", drained)), skip: []string{"1"}}, []string{"tidy"}},
		"a Deployment that no flight scales back is":     {scene{stopped: stoppedOn("1", true)}, []string{"tidy"}},
		"a replacement with no zone yet keeps the window sliding": {
			scene{members: members(current("new", "", unjoined), old("2", "a"), old("3", "a")), spec: two, flights: flights(replacing("1"))}, []string{"replace/2"},
		},
		"a machine that no flight accounts for may be in any zone": {scene{members: members(current("new", "", unjoined), old("2", "a")), spec: two}, nil},

		"a node past olderThan is replaced":    {scene{members: members(current("1", "a")), olderThan: time.Hour}, []string{"replace/1"}},
		"a node within olderThan stays":        {scene{members: members(current("1", "a")), olderThan: 48 * time.Hour}, nil},
		"a replacement is never too old":       {scene{members: members(current("new", "a")), olderThan: time.Hour}, nil},
		"nothing moves while a provider waits": {scene{members: three(), group: pool.Group{WaitsFor: "the controller"}}, nil},

		"a rollback replaces only the new nodes":        {scene{members: members(old("1", "a"), old("new", "a")), goal: undo}, []string{"replace/new"}},
		"a rollback waits for the revert":               {scene{members: members(old("new", "a")), group: pool.Group{Revert: "somebody"}, goal: undo}, nil},
		"a rollback leaves a group that it never began": {scene{members: members(old("new", "a")), goal: undo, unprepared: true}, nil},
		"a rollback leaves what demand has launched":    {scene{members: members(old("new", "a")), group: pool.Group{Mode: pool.Elastic}, goal: undo}, nil},
		"a rollback leaves a node whose action failed":  {scene{members: members(old("1", "a", drained, asked, failed)), group: pool.Group{Mode: pool.InPlace}, goal: undo}, nil},
	} {
		assert.Equal(t, c.want, idsOf(c.admitted()), name)
	}
}

func TestAMoveSaysWhatItDoesAndWhetherItDisrupts(t *testing.T) {
	for summary, c := range map[string]struct {
		scene
		disrupts bool
	}{
		"Replace 1 of pool p in zone a":       {scene{members: members(old("1", "a"))}, true},
		"Replace 1 of pool p":                 {scene{members: members(old("1", "", broken))}, false},
		"Run reboot on 1 of pool p in zone a": {scene{members: members(old("1", "a")), group: pool.Group{Mode: pool.InPlace, Version: "reboot"}}, true},
		"Add 2 nodes to pool p": {
			scene{members: members(old("1", "a"), old("2", "a")), group: pool.Group{CanSurge: true}, spec: plan.NodePools{MaxSurge: amount(5)}}, false,
		},
		"Remove the spare node new of pool p in zone a": {scene{members: members(current("new", "a")), group: pool.Group{CanSurge: true, Surplus: 1}}, true},
		"Point pool p at version 2":                     {scene{group: pool.Group{Version: "version 2", Change: &rollout.Change{}}}, false},
	} {
		moves := c.admitted()
		require.Len(t, moves, 1, summary)
		assert.Equal(t, summary, moves[0].Summary)
		assert.Equal(t, c.disrupts, moves[0].Disrupts, summary)
	}
}
