package rollout_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func fleet() []rollout.Cluster {
	return []rollout.Cluster{
		{Name: "eu-1", Labels: map[string]string{"region": "eu"}},
		{Name: "eu-2", Labels: map[string]string{"region": "eu"}},
		{Name: "us-1", Labels: map[string]string{"region": "us"}},
	}
}

func TestStepsOnlyWidenAndNeverMoveAClusterBackwards(t *testing.T) {
	half, tenth := plan.Shares{Incumbent: 50, Contender: 50}, plan.Shares{Incumbent: 100, Contender: 10}
	tiers := []plan.Tier{{}, {Workloads: &plan.Workloads{Strategy: plan.Canary}}, {}}
	route, _, problems := rollout.Chart([]plan.Step{
		{ExtendTo: []string{"eu-2"}, Capacity: &half},
		{ExtendTo: []string{"region=eu"}, Capacity: &tenth},
		{},
		{ExtendTo: []string{"us-1"}, Capacity: &tenth},
	}, tiers, fleet())
	require.Empty(t, problems)
	require.Equal(t, []string{"eu-1"}, route[1].Adds)

	undo, full := rollout.Goal{Undo: true}, rollout.Goal{}
	require.Equal(t, []rollout.Goal{undo, undo, undo}, route.Goals(-1, "eu-2", tiers))
	require.Equal(t, []rollout.Goal{undo, undo, undo}, route.Goals(0, "eu-1", tiers))
	require.Equal(t, []rollout.Goal{full, {Capacity: half}, undo}, route.Goals(1, "eu-2", tiers))
	require.Equal(t, []rollout.Goal{full, {Capacity: tenth}, undo}, route.Goals(1, "eu-1", tiers))
	require.Equal(t, []rollout.Goal{full, full, full}, route.Goals(3, "eu-1", tiers))
	require.Equal(t, []rollout.Goal{full, {Capacity: tenth}, undo}, route.Goals(3, "us-1", tiers))
}

func TestATiersClustersNarrowIt(t *testing.T) {
	_, itineraries, problems := rollout.Chart([]plan.Step{{ExtendTo: []string{"us-1", "eu-1"}}},
		[]plan.Tier{{Clusters: []string{"region=eu"}}, {}}, fleet())
	require.Empty(t, problems)
	require.Equal(t, []rollout.Itinerary{{Cluster: fleet()[2], Tiers: []int{1}}, {Cluster: fleet()[0], Tiers: []int{0, 1}}}, itineraries)
}

func TestNamesThatMatchNothingAreRefused(t *testing.T) {
	_, _, problems := rollout.Chart([]plan.Step{{ExtendTo: []string{"eu-3", "region=asia"}}}, []plan.Tier{{}}, fleet())
	require.Equal(t, []string{
		`steps[0].extendTo[0]: "eu-3" matches no cluster; the settings have eu-1, eu-2, us-1`,
		`steps[0].extendTo[1]: "region=asia" matches no cluster; the settings have eu-1, eu-2, us-1`,
	}, problems)

	_, _, problems = rollout.Chart([]plan.Step{{ExtendTo: []string{"eu-1"}}}, []plan.Tier{{Clusters: []string{"us-1"}}}, fleet())
	require.Equal(t, []string{"tiers[0].clusters: no step reaches any of these clusters, so the tier would never roll"}, problems)
}

func TestAMisspeltClusterOfALargeFleetGetsASuggestion(t *testing.T) {
	known := []rollout.Cluster{{Name: "prod-eu"}}
	for i := range 20 {
		known = append(known, rollout.Cluster{Name: fmt.Sprint("edge-", i)})
	}
	_, err := rollout.MatchClusters("prod-ue", known)
	require.EqualError(t, err, `"prod-ue" matches no cluster; did you mean "prod-eu"?`)
}
