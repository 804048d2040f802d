package pool_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// minimal has only what every provider must.
type minimal struct{ pool.Provider }

type complete struct {
	pool.Provider
	pool.Preparer
	pool.Balancer
}

func (complete) Surge(context.Context, pool.Scope, string, int) error { return nil }

func TestAGroupNeedsOnlyAnIDAModeAndWhatItsModeReads(t *testing.T) {
	for mode, member := range map[pool.Mode]pool.Member{
		pool.OneForOne: {ID: "m"},
		pool.InPlace:   {ID: "m", Node: &corev1.Node{}},
		pool.Elastic:   {ID: "m"},
	} {
		group := pool.Group{ID: "g", Mode: mode, Members: []pool.Member{member}, Destination: pool.Destination{Selector: labels.Everything()}}
		assert.NoError(t, pool.Validate(minimal{}, group))
	}
}

func TestWhatAProviderHasForgottenIsNamedAndNotRetried(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*pool.Group)
		says string
		// fitsComplete says that a provider with every interface may report this.
		fitsComplete bool
	}{
		"no ID":                {func(g *pool.Group) { g.ID = "" }, "a group with no ID", false},
		"no mode":              {func(g *pool.Group) { g.Mode = 0 }, "no Mode", false},
		"no member ID":         {func(g *pool.Group) { g.Members[0].ID = "" }, "a member with no ID", false},
		"in place, no node":    {func(g *pool.Group) { g.Mode = pool.InPlace }, "no Node", false},
		"elastic, no room":     {func(g *pool.Group) { g.Mode = pool.Elastic }, "no Destination", false},
		"a change":             {func(g *pool.Group) { g.Change = &rollout.Change{} }, "no pool.Preparer", true},
		"other preparation":    {func(g *pool.Group) { g.Unprepared = true }, "no pool.Preparer", true},
		"a surge":              {func(g *pool.Group) { g.CanSurge = true }, "no pool.Surger", true},
		"a surplus":            {func(g *pool.Group) { g.Surplus = 1 }, "no pool.Surger", true},
		"a load balancer":      {func(g *pool.Group) { g.Members[0].Traffic = pool.Serving }, "no pool.Balancer", true},
		"an elastic one grows": {func(g *pool.Group) { *g = pool.Group{ID: "g", Mode: pool.Elastic, CanSurge: true} }, "surges", false},
	} {
		group := pool.Group{ID: "g", Mode: pool.OneForOne, Members: []pool.Member{{ID: "m"}}}
		c.edit(&group)
		if failure := kube.Permanent(pool.Validate(minimal{}, group)); assert.NotNil(t, failure, name) {
			assert.Contains(t, failure.Cause, c.says, name)
			assert.Contains(t, failure.Cause, "pool_test.minimal", name)
		}
		assert.Equal(t, c.fitsComplete, pool.Validate(complete{}, group) == nil, name)
	}
}
