package changes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

var web = Target{Group: "apps", Version: "v1", Resource: "deployments", Kind: "Deployment", Name: "web"}

func deployment(image string, replicas int64) *unstructured.Unstructured {
	type fields = map[string]any
	return &unstructured.Unstructured{Object: fields{
		"apiVersion": "apps/v1", "kind": "Deployment", "metadata": fields{"name": "web"},
		"spec": fields{"replicas": replicas, "template": fields{"spec": fields{"containers": []any{fields{"name": "app", "image": image}}}}},
	}}
}

// changeOf is the finished change of web from one image to another.
func changeOf(t *testing.T, from, to string) Entry {
	t.Helper()
	entry := finished(Change, true)
	var err error
	entry.Forward, err = between(web, deployment(from, 3), deployment(to, 3))
	require.NoError(t, err)
	entry.Back, err = between(web, deployment(to, 3), deployment(from, 3))
	require.NoError(t, err)
	return entry
}

func creation() Entry {
	entry := finished(Change, true)
	entry.Creates = true
	return entry
}

func TestWhichChangesMustBeAbsentAfterARollback(t *testing.T) {
	change, prepare := finished(Change, true), finished(Prepare, false)
	for behaviour, c := range map[string]struct {
		history History
		want    []int
	}{
		"none of an object that was never touched": {historyOf(), nil},
		"one that is yet to be undone":             {historyOf(prepare, change), []int{1}},
		"those of the last undo":                   {historyOf(change, change, undoOf(Change, 1, 0)), []int{1, 0}},
		"also once the strategy is restored":       {historyOf(prepare, change, undoOf(Change, 1), undoOf(Prepare, 0)), []int{1}},
		"none if another tier has written since":   {historyOf(change, undoOf(Change, 0), ofAnotherTier(change)), nil},
		"none that was only adopted":               {historyOf(finished(Adopt, false), undoOf(Adopt, 0)), nil},
		"not a creation that was undone":           {historyOf(creation(), undoOf(Change, 0)), nil},
	} {
		var indexes []int
		for _, entry := range c.history.toBeAbsent() {
			indexes = append(indexes, entry.Index)
		}
		assert.Equal(t, c.want, indexes, behaviour)
	}
}

func TestAnObjectCarriesAChangeOnlyWithTheValuesThatItWrote(t *testing.T) {
	one := []Entry{changeOf(t, "app:1", "app:2")}
	two := []Entry{changeOf(t, "app:2", "app:3"), one[0]}
	for behaviour, c := range map[string]struct {
		live    *unstructured.Unstructured
		changes []Entry
		want    bool
	}{
		"it has them":                        {deployment("app:2", 3), one, true},
		"it has them, and has been scaled":   {deployment("app:2", 9), one, true},
		"it has been restored":               {deployment("app:1", 3), one, false},
		"it has somebody else's":             {deployment("app:7", 3), one, false},
		"it is gone":                         {nil, one, false},
		"it has those of the last of two":    {deployment("app:3", 3), two, true},
		"it has been restored from both":     {deployment("app:1", 3), two, false},
		"it was created, and is still there": {deployment("app:1", 3), []Entry{creation()}, true},
	} {
		has, err := carries(c.live, c.changes)
		require.NoError(t, err, behaviour)
		assert.Equal(t, c.want, has, behaviour)
	}
}

func TestAnUndoKeepsTheReplicasAndNeverOverwritesSomebodyElsesTemplate(t *testing.T) {
	history := historyOf(changeOf(t, "app:1", "app:2"))
	undo, _ := history.NextUndo()

	restored, err := history.AfterUndo(undo, deployment("app:2", 9))
	require.NoError(t, err)
	assert.JSONEq(t, string(declared(deployment("app:1", 9))), string(declared(restored)))

	_, err = history.AfterUndo(undo, deployment("app:7", 3))
	require.ErrorContains(t, err, "a rollback would overwrite that")
}

func TestAnObjectThatHaltsARollbackIsNamedAsASkipTakesIt(t *testing.T) {
	several := plan.Tier{Workloads: &plan.Workloads{Namespaces: []string{"shop", "mail"}}}
	history := Histories{request: rollout.Request{Tier: several}}.Of(Target{Kind: "Deployment", Namespace: "shop", Name: "web"})
	require.Equal(t, "shop/deployment/web", history.unit())
}
