package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// These are the rows in the comment of census.
func TestAGroupKeepsItsCountOfPlacesThroughASurge(t *testing.T) {
	rest := func(more ...pool.Member) []pool.Member {
		return append(more, old("2", "a"), old("3", "a"), current("new1", "a"))
	}
	for name, c := range map[string]struct {
		members                 []pool.Member
		missing, extra, awaited int
	}{
		"the old node is being drained": {rest(old("1", "a", drained)), 0, 1, 0},
		"the old node is gone":          {rest(), 1, 1, 0},
		"its replacement is starting":   {rest(current("new2", "", unjoined)), 0, 2, 1},
	} {
		v := scene{members: c.members, group: pool.Group{Surplus: 1, Missing: c.missing}, flights: flights(replacing("1"))}.view()
		assert.Equal(t, c.extra, v.groups[0].census().extra(), name)
		assert.Equal(t, c.awaited, v.groups[0].census().awaited(), name)
		assert.Equal(t, []rollout.Wave{{Name: "zone a", Units: 3, Outdated: 2, Down: "1 is being replaced"}}, v.waves(), name)
	}
}

func TestHowAWaveIsCounted(t *testing.T) {
	inPlace := pool.Group{Mode: pool.InPlace}
	for name, c := range map[string]struct {
		scene
		want rollout.Wave
	}{
		"a node back from its reboot is counted once, if it sorts first": {
			scene{members: members(current("1", "a", rebooted), current("2", "a")), group: inPlace, flights: flights(replacing("1"))},
			rollout.Wave{Units: 2, Done: 1, Down: "1 is being replaced"},
		},
		"a node back from its reboot is counted once, if it sorts last": {
			scene{members: members(current("2", "a", rebooted), current("new", "a")), group: inPlace, flights: flights(replacing("2"))},
			rollout.Wave{Units: 2, Done: 1, Down: "2 is being replaced"},
		},
		"a node that gave back the surge shares its place with the surge's": {
			scene{members: members(current("new", "a")), flights: flights(replacing("1", shrinking))}, rollout.Wave{Units: 1, Down: "1 is being replaced"},
		},
		"a broken outdated node": {scene{members: members(old("1", "a", broken))}, rollout.Wave{Units: 1, Outdated: 1, Broken: 1, Down: "1 is not ready"}},
		"a blip is not broken":   {scene{members: members(old("1", "a", unreadyFor(time.Second)))}, rollout.Wave{Units: 1, Outdated: 1, Down: "1 is not ready"}},
		"a node left half done":  {scene{members: members(old("1", "a", drained))}, rollout.Wave{Units: 1, Outdated: 1, Broken: 1, Down: "1 is being replaced"}},
		"a node being removed":   {scene{members: members(old("1", "a", leaving))}, rollout.Wave{Down: "1 is being removed"}},
		"a skipped node":         {scene{members: members(old("1", "a", broken), current("2", "a")), skip: []string{"1"}}, rollout.Wave{Units: 1, Done: 1}},
		"a missing machine":      {scene{group: pool.Group{Zone: "a", Missing: 1, Trouble: "no capacity"}}, rollout.Wave{Down: "pool p lacks 1 machine: no capacity"}},
	} {
		c.want.Name = "zone a"
		assert.Equal(t, []rollout.Wave{c.want}, c.view().waves(), name)
	}
}
