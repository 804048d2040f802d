package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// allRolled has replaced a unit of every tier, from v1 to v2.
func allRolled(state *rolloutState) {
	for _, at := range state.allTiers() {
		at.tier.Phase, at.tier.Cursor = rollout.Done, rollout.Cursor{Touched: true, Replaced: 1}
		at.tier.Changes = []rollout.TargetChange{{Targets: []string{"x"}, Fields: []rollout.FieldChange{{Field: "image", From: "v1", To: "v2"}}}}
	}
	state.Changed, state.Clusters[0].Locked, state.Clusters[1].Locked = true, true, true
	state.Route[0].Adds, state.Route[1].Adds = []string{"eu"}, []string{"us"}
}

func placesOf(tiers []rollout.TierUndo) (places []string) {
	for _, tier := range tiers {
		places = append(places, tier.Where())
	}
	return places
}

func TestThePreviewOfARollbackTellsWhatIsUndoneFromWhatIsLeft(t *testing.T) {
	usWeb := func(state *rolloutState) *tierRun { return state.Clusters[1].Tiers[1] }
	for behaviour, test := range map[string]struct {
		given        change
		toStep       string
		undone, left []string
	}{
		"the newest cluster and the last tier go first": {given: paused, undone: []string{"web in us", "db in us", "web in eu", "db in eu"}},
		"clusters of one step share their entries": {
			given: func(state *rolloutState) { state.Clusters[1].Step = 0 }, undone: []string{"web in us, eu", "db in us, eu"},
		},
		"what a command has only written stays without a command": {
			given: func(state *rolloutState) {
				state.Clusters[1].Commanded = true
				usWeb(state).Phase, usWeb(state).Cursor = rollout.Pending, rollout.Cursor{}
			},
			undone: []string{"db in us", "web in eu", "db in eu"}, left: []string{"web in us"},
		},
		"a tier that never began is not named": {
			given:  func(state *rolloutState) { *usWeb(state) = tierRun{Index: 1, Phase: rollout.Pending} },
			undone: []string{"db in us", "web in eu", "db in eu"},
		},
		"an irreversible tier keeps those before it": {
			given: func(state *rolloutState) { state.Plan.Tiers[1].Irreversible = true }, left: []string{"web in us", "db in us", "web in eu", "db in eu"},
		},
		"a pool with no earlier version is irreversible": {
			given:  func(state *rolloutState) { euDB(state).WayBack.None = "no earlier version" },
			undone: []string{"web in us", "db in us", "web in eu"}, left: []string{"db in eu"},
		},
		"a skipped cluster is left": {
			given:  func(state *rolloutState) { state.Clusters[1].Skipped = true },
			undone: []string{"web in eu", "db in eu"}, left: []string{"web in us", "db in us"},
		},
		"a rollback to a step spares the clusters of that step": {given: paused, toStep: "one", undone: []string{"web in us", "db in us"}},
	} {
		state := midRollout(allRolled, test.given)
		before := rollout.Pack(state.checkpoint)
		preview, err := previewUndo(state, &rollout.Control{ToStep: test.toStep}, false)
		require.NoError(t, err, behaviour)
		assert.Equal(t, test.undone, placesOf(preview.Undone), behaviour)
		assert.Equal(t, test.left, placesOf(preview.Left), behaviour)
		assert.JSONEq(t, string(before), string(rollout.Pack(state.checkpoint)), behaviour)
	}
}

func TestThePreviewOfARollbackGoesFromTheNewValueToTheOld(t *testing.T) {
	preview, err := previewUndo(midRollout(allRolled), nil, false)
	require.NoError(t, err)
	require.Equal(t, []string{"image: v2 → v1"}, preview.Undone[0].Changes[0].Lines())
}

func TestThePreviewPromisesNothingOfAPoolThatNoPreflightHasSeen(t *testing.T) {
	preview, err := previewUndo(midRollout(allRolled, func(state *rolloutState) { state.Plan.Tiers[1].NodePools = &plan.NodePools{} }), nil, false)
	require.NoError(t, err)
	require.Contains(t, preview.Undone[0].Remarks[0], "may stop here: nodes of Karpenter")
}

func TestTheRollbackOfATerminatedRolloutReachesItsSkippedClusters(t *testing.T) {
	preview, err := previewUndo(midRollout(allRolled, func(state *rolloutState) { state.Clusters[1].Skipped = true }), nil, true)
	require.NoError(t, err)
	require.Empty(t, preview.Left)
}

func TestATargetThatIsFinishedKeepsItsChangeAfterALaterPreflight(t *testing.T) {
	known, later := []rollout.TargetChange{{Targets: []string{"a", "b"}}}, []rollout.TargetChange{{Targets: []string{"b"}, Action: "later"}}
	require.Equal(t, []rollout.TargetChange{{Targets: []string{"a"}}, later[0]}, withLater(known, later))
}

func TestAHaltAwaitsNothingThatNobodyWatches(t *testing.T) {
	status := fullStatus(midRollout(atApproval, halted, func(state *rolloutState) {
		failed, flying := rollout.Move{Summary: "Replace db-0"}, rollout.Move{Summary: "Replace db-1"}
		euDB(state).Cursor.Flights = []rollout.Flight{{Move: failed, Failed: true}, {Move: flying}}
		euDB(state).View.InFlight = []rollout.MoveStatus{{Summary: failed.Summary}, {Summary: flying.Summary}}
		state.Clusters[1].Tiers[0].View.WaitsFor = "a budget"
	}))
	eu, us := status.Clusters[0].Tiers[0], status.Clusters[1].Tiers[0]
	assert.Empty(t, status.Holds)
	assert.Equal(t, []rollout.MoveStatus{{Summary: "Replace db-1"}}, eu.InFlight)
	assert.Empty(t, us.WaitsFor)
	assert.True(t, eu.Failed)
	assert.False(t, us.Failed)
}

func TestARollbackCountsOnlyTheUnitsThatItUndoes(t *testing.T) {
	begun := wavesToUndo([]rollout.Wave{{Name: "a", Units: 6, Done: 4}, {Name: "b", Units: 6, Done: 6}}, nil, nil)
	require.Equal(t, []rollout.Wave{{Name: "a", Units: 2}}, begun)

	shown := []rollout.WaveStatus{{Name: "a", Units: 2, Done: 1}}
	landed := []rollout.Move{{Wave: "a", Unit: "db-0"}, {Summary: "Restore the strategy"}}
	require.Equal(t, []rollout.Wave{{Name: "a", Units: 2, Done: 2}}, wavesToUndo([]rollout.Wave{{Name: "a", Units: 6, Done: 6}}, shown, landed))
	require.Equal(t, []rollout.Wave{{Name: "a", Units: 2, Done: 2}}, wavesToUndo(nil, shown, landed), "a wave that has left the survey")
}

func TestTheDetailsKeepTextFromAClusterFromBecomingMarkup(t *testing.T) {
	const markup = "[x](https://evil.example) <img src=x> `"
	state := midRollout(allRolled, halted, func(state *rolloutState) {
		state.Owner.Runner = rollout.Runner{By: markup, Reason: markup}
		state.Failures[0].Images, state.Failures[0].Node = []string{markup}, markup
		euDB(state).Changes[0].Fields[0].To, euDB(state).WayBack.Doubts = markup, []string{markup}
	})
	text := details(state, fullStatus(state))
	require.Contains(t, text, `\[x\](https\://evil.example)`)
	require.NotContains(t, text, "[x](")
	require.NotContains(t, text, " <img")
}
