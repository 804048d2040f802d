package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withTier(tier string) []byte {
	return []byte("apiVersion: stagger/v1\nname: shop\ntiers: [{name: db, " + tier + "}]\n")
}

func runWithCommand(t *testing.T, tier, command string) (Plan, error) {
	t.Helper()
	plain, err := Decode(withTier(tier))
	require.NoError(t, err)
	text, err := plain.WithCommand(command)
	require.NoError(t, err)
	return Decode(text)
}

func TestACommandWithholdsEveryTierThatDoesNotOnlyWatchAndIsPartOfThePlan(t *testing.T) {
	withheld, err := runWithCommand(t, "workloads: {selector: app=db}", "helm 1")
	require.NoError(t, err)
	assert.True(t, withheld.Tiers[0].Traits().Withholds)

	watched, err := runWithCommand(t, "workloads: {selector: a=b, strategy: Watch}}, {name: web, workloads: {selector: a=c}", "helm 1")
	require.NoError(t, err)
	assert.False(t, watched.Tiers[0].Traits().Withholds)
	_, err = runWithCommand(t, "workloads: {selector: a=b, strategy: Watch}", "helm 1")
	require.ErrorContains(t, err, "has no workloads to withhold")

	another, err := runWithCommand(t, "workloads: {selector: app=db}", "helm 2")
	require.NoError(t, err)
	assert.NotEqual(t, withheld.Digest(), another.Digest())
}

func TestATierThatMakesItsOwnChangeTakesNoCommandAndNoWithholding(t *testing.T) {
	_, err := runWithCommand(t, "workloads: {selector: app=db, restart: true}", "helm 1")
	require.ErrorContains(t, err, "tiers[0].workloads: makes a change of its own")

	_, err = Decode(withTier("workloads: {selector: app=db, images: {app: app:2}, withhold: true}"))
	require.ErrorContains(t, err, "withhold: is for a change that something else makes")

	_, err = Decode(withTier("workloads: {selector: app=db, strategy: Watch, withhold: true}"))
	require.ErrorContains(t, err, "can't be combined with strategy Watch")
}
