package changes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/property"
)

func historyOf(entries ...Entry) History {
	for i := range entries {
		entries[i].Index = i
	}
	return History{Target: web, Entries: entries}
}

func begun(purpose Purpose) Entry { return Entry{Operation: Operation{Target: web, Purpose: purpose}} }

func finished(purpose Purpose, rolls bool) Entry {
	entry := begun(purpose)
	entry.Rolls = rolls
	entry.Receipt = &Receipt{}
	return entry
}

func undoOf(undone Purpose, indexes ...int) Entry {
	entry := finished(Undo, true)
	entry.Undone = undone
	entry.Undoes = indexes
	return entry
}

func ofAnotherTier(entry Entry) Entry {
	entry.Tier = "another"
	return entry
}

func TestWhatAnObjectIsDueOnTheWayForward(t *testing.T) {
	due := func(purpose Purpose, index int) *Operation {
		return &Operation{Target: web, Purpose: purpose, Index: index}
	}
	differs, pending, both := Seen{EditDiffers: true}, Seen{Pending: true}, Seen{EditDiffers: true, Pending: true}
	for behaviour, c := range map[string]struct {
		history History
		seen    Seen
		want    *Operation
	}{
		"nothing, if it has the change and so do its pods":      {historyOf(), Seen{}, nil},
		"the edit, if that differs":                             {historyOf(), differs, due(Change, 0)},
		"the edit before an adoption":                           {historyOf(), both, due(Change, 0)},
		"the adoption of somebody else's change":                {historyOf(), pending, due(Adopt, 0)},
		"an edit that was cut off, though it shows":             {historyOf(begun(Change)), pending, due(Change, 0)},
		"an adoption that was cut off":                          {historyOf(begun(Adopt)), Seen{}, due(Adopt, 0)},
		"nothing after its own change":                          {historyOf(finished(Change, true)), both, nil},
		"an adoption after a change that left the template":     {historyOf(finished(Change, false)), both, due(Adopt, 1)},
		"no second adoption":                                    {historyOf(finished(Adopt, false)), pending, nil},
		"the edit again once it has been undone":                {historyOf(finished(Change, true), undoOf(Change, 0)), differs, due(Change, 2)},
		"its own edit after another tier's":                     {historyOf(ofAnotherTier(finished(Change, true))), differs, due(Change, 1)},
		"nothing for an edit that another tier left unfinished": {historyOf(ofAnotherTier(begun(Change))), Seen{}, nil},
	} {
		assert.Equal(t, c.want, c.history.DueForward(c.seen), behaviour)
	}
}

func TestWhatAnObjectIsDueInARollback(t *testing.T) {
	changed, reverted := deployment("app:2", 3), deployment("app:1", 3)
	reverted.SetGeneration(2)
	adoption := finished(Adopt, false)
	adoption.Receipt = &Receipt{Generation: 1, Fingerprint: Fingerprint(changed)}
	for behaviour, c := range map[string]struct {
		history       History
		live          *unstructured.Unstructured
		stillExpected bool
		undone        Purpose
		awaits        bool
	}{
		"nothing if it was never touched":             {history: historyOf(), live: changed},
		"nothing once it is undone":                   {history: historyOf(finished(Change, true), undoOf(Change, 0)), live: reverted},
		"its own change is undone at once":            {history: historyOf(finished(Change, true)), live: changed, stillExpected: true, undone: Change},
		"an adopted change awaits its revert":         {history: historyOf(adoption), live: changed, awaits: true},
		"an edit that is still as expected is none":   {history: historyOf(adoption), live: reverted, stillExpected: true, awaits: true},
		"the revert is noted":                         {history: historyOf(adoption), live: reverted, undone: Adopt},
		"an adoption that was cut off awaits nothing": {history: historyOf(begun(Adopt)), live: changed, undone: Adopt},
	} {
		t.Run(behaviour, func(t *testing.T) {
			operation, awaits := c.history.DueBack(c.live, c.stillExpected)

			assert.Equal(t, c.awaits, awaits)
			if c.undone == "" {
				assert.Nil(t, operation)
				return
			}
			require.NotNil(t, operation)
			assert.Equal(t, c.undone, operation.Undone)
			assert.Equal(t, c.undone == Change, operation.Rewrites())
		})
	}
}

func TestWhichPodsMustBeReplaced(t *testing.T) {
	current, behind := PodVersion{Current: true, Revision: "new"}, PodVersion{Revision: "old"}
	for behaviour, c := range map[string]struct {
		pod          PodVersion
		undo, toCome bool
		kept         []string
		want         bool
	}{
		"one that lacks the goal's template":             {pod: behind, want: true},
		"not one that has it":                            {pod: current},
		"every pod, before the change is made":           {pod: current, toCome: true, want: true},
		"one with the change, before that is undone":     {pod: current, undo: true, toCome: true, want: true},
		"not one that never got the change":              {pod: behind, undo: true, toCome: true},
		"one with the change, after that is undone":      {pod: behind, undo: true, want: true},
		"not one that was behind before the rollout":     {pod: behind, undo: true, kept: []string{"old"}},
		"a pod with no revision is never taken for that": {undo: true, kept: []string{""}, want: true},
	} {
		assert.Equal(t, c.want, MustReplace(c.pod, rollout.Goal{Undo: c.undo}, c.toCome, c.kept), behaviour)
	}
}

func TestHoweverOftenARolloutTurnsARollbackUndoesEachEntryOnce(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		h := historyOf()
		for _, event := range rapid.SliceOfN(rapid.SampledFrom([]Purpose{Change, Prepare, Adopt, Undo, "replace"}), 0, 12).Draw(t, "events") {
			switch undo, left := h.NextUndo(); {
			case event == "replace":
				h.began = h.began.Add(1)
			case event == Undo && left:
				h = take(h, undo)
			case event != Undo && h.Made(event) == nil:
				h = take(h, h.Next(event))
			}
		}

		h, _ = undoAll(h)

		undos := map[int]int{}
		for _, entry := range h.Entries {
			for _, index := range entry.Undoes {
				undos[index]++
			}
		}
		for _, entry := range h.Entries {
			if entry.Purpose != Undo {
				require.Equal(t, 1, undos[entry.Index], "entry %d", entry.Index)
			}
		}
		require.NotNil(t, h.DueForward(Seen{EditDiffers: true}))
	})
}
