package migrate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/action"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
)

// nodes makes a node of each name, such as "old-a": its pool, and then its zone. A name that ends in "!" is retired.
func nodes(names ...string) pool.Nodes {
	var all []*corev1.Node
	for _, name := range names {
		name, retired := strings.CutSuffix(name, "!")
		parts := strings.Split(name, "-")
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": parts[0], corev1.LabelTopologyZone: parts[1]}}}
		if retired {
			node.Spec.Unschedulable, node.Annotations = true, map[string]string{pool.RetiredAnnotation: "{}"}
		}
		all = append(all, node)
	}
	return pool.IndexNodes(all...)
}

// A story is a migration that began with the nodes first, if there are any, and now has the nodes now.
type story struct {
	first, now                  pool.Nodes
	to                          string
	back, withAction, podsMoved bool
}

func (s story) migration(t *testing.T) migration {
	wanted := plan.MigratePool{From: "pool=old", To: "pool=new" + s.to}
	m, err := newMigration(wanted, s.now, s.back)
	require.NoError(t, err)
	m.podsMoved = s.podsMoved
	if s.withAction {
		m.action = &action.Action{}
	}
	if len(s.first.All) == 0 {
		return m
	}
	atFirst := story{now: s.first, to: s.to}.group(t)
	baseline := &pool.Baseline{Earlier: atFirst.Earlier}
	for _, member := range atFirst.Members {
		if member.Outdated {
			baseline.Outdated = append(baseline.Outdated, member.ID)
		}
	}
	require.NoError(t, m.recall(baseline))
	return m
}

func (s story) group(t *testing.T) pool.Group {
	m := s.migration(t)
	group := m.group(m.members(), time.Time{})
	require.NoError(t, pool.Validate(New(action.Set{}), group))
	return group
}

// due names the members that are to be drained.
func due(group pool.Group) (names []string) {
	for _, member := range group.Members {
		if member.Outdated && !member.Leaving {
			names = append(names, member.Node.Name)
		}
	}
	return names
}

func TestWhichNodesAreDrained(t *testing.T) {
	first := nodes("old-a", "old-b", "new-a", "new-b")
	for name, c := range map[string]struct {
		story
		want []string
	}{
		"those of the old pool that aren't retired":  {story{now: nodes("old-a!", "old-b", "new-a", "other-a")}, []string{"old-b"}},
		"an action removes the retired ones too":     {story{now: nodes("old-a!", "old-b"), withAction: true}, []string{"old-a", "old-b"}},
		"a rollback leaves an unused pool alone":     {story{first: first, now: first, back: true}, nil},
		"and drains one that has taken pods":         {story{first: first, now: first, back: true, podsMoved: true}, []string{"new-a", "new-b"}},
		"to its end, though those pods have gone on": {story{first: first, now: nodes("old-a", "old-b", "new-a!", "new-b"), back: true}, []string{"new-b"}},
	} {
		assert.Equal(t, c.want, due(c.group(t)), name)
	}
}

func TestTheActionIsForTheNodesThatTheRolloutBeganWithAndNeverForARollback(t *testing.T) {
	s := story{first: nodes("old-a"), now: nodes("old-a", "old-a-late", "new-a"), withAction: true}
	for name, want := range map[string]bool{"old-a": true, "old-a-late": false, "new-a": false} {
		assert.Equal(t, want, s.migration(t).actsOn(s.now.ByName[name]), name)
	}
	s.back = true
	assert.False(t, s.migration(t).actsOn(s.now.ByName["new-a"]))
}

func TestWhichZonesTheNewPoolServes(t *testing.T) {
	const inAB = ",topology.kubernetes.io/zone in (a,b)"
	for name, c := range map[string]struct {
		story
		unserved []string
	}{
		"those in which it has nodes":    {story{now: nodes("old-a", "old-b", "new-a")}, []string{"b"}},
		"any, if it grows from zero":     {story{now: nodes("old-a", "old-b")}, nil},
		"also once it has begun to grow": {story{first: nodes("old-a", "old-b"), now: nodes("old-a!", "old-b", "new-a")}, nil},
		"those that its selector names":  {story{now: nodes("old-a", "old-b", "old-c", "new-a"), to: inAB}, []string{"c"}},
	} {
		assert.Equal(t, c.unserved, c.group(t).Destination.Unserved, name)
	}
}

func TestARollbackUncordonsTheOldNodesWhileTheyExist(t *testing.T) {
	first := nodes("old-a", "old-a-2", "old-b")
	group := story{first: first, now: nodes("old-a!", "old-b", "new-a"), back: true}.group(t)
	assert.Empty(t, group.Irreversible)
	assert.Equal(t, "cordoned: [old-a]\n", group.Change.Before)

	group = story{first: first, now: nodes("old-b!", "new-a"), back: true}.group(t)
	assert.Contains(t, group.Irreversible, "the old nodes of zone a are gone")
	assert.Nil(t, group.Change)

	group = story{first: first, now: nodes("old-a", "old-b", "new-a"), back: true, withAction: true, podsMoved: true}.group(t)
	assert.Contains(t, group.Irreversible, "some of its old nodes are gone")
}

func TestANodeInBothPoolsIsRefused(t *testing.T) {
	m, err := newMigration(plan.MigratePool{From: "pool", To: "pool=new"}, nodes("old-a", "new-a"), false)
	require.NoError(t, err)
	assert.Contains(t, m.group(m.members(), time.Time{}).Refusal, "node new-a matches both")
}
