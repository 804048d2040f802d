package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
)

func TestExpandFillsNamesAndLeavesTheRestAndTheOriginalAlone(t *testing.T) {
	fill := strings.NewReplacer("NAME", "eu-1", "ROLE", "data")
	mark := strings.NewReplacer("NAME", "${cluster}", "ROLE", "${labels.example.com/Role}")
	for _, fields := range []string{
		`workloads: {namespace: "NAME", names: ["sts/db-ROLE"], images: {app: "NAME.example.com/app"}}`,
		`workloads: {selector: "a=NAME,b=ROLE", patch: {a: "${cluster}"}}, after: [{check: {prometheus: m, query: "${cluster}", max: 1}}]`,
		`workloads: {namespace: "NAME", manifests: [{apiVersion: v1, kind: A, metadata: {name: "${cluster}"}}]}`,
		`nodePools: {zoneOrder: ["NAMEa"], pools: [{name: a, aws: {tags: {"k8s.io/cluster/NAME": "ROLE"}, launchTemplateVersion: $Latest}}]}`,
		`vitess: {tablets: {selector: "cell=NAME"}}`,
	} {
		tier := mustDecode(t, withTier(mark.Replace(fields))).Tiers[0]
		got, err := tier.Expand("eu-1", map[string]string{"example.com/Role": "data"})
		require.NoError(t, err)
		assert.Equal(t, mustDecode(t, withTier(fill.Replace(fields))).Tiers[0], got)
		assert.Equal(t, mustDecode(t, withTier(mark.Replace(fields))).Tiers[0], tier)
	}
}

func TestExpandRefusesAValueThatWouldChangeTheMeaning(t *testing.T) {
	tier := mustDecode(t, withTier(`workloads: {namespace: "${labels.team}", selector: "a=${cluster}"}`)).Tiers[0]
	_, err := tier.Expand("eu-1", nil)
	require.ErrorContains(t, err, `tier web: cluster eu-1 has no label "team"`)
	_, err = tier.Expand("eu-1", map[string]string{"team": ""})
	require.ErrorContains(t, err, `${labels.team} of cluster eu-1: "" can't stand`)
	_, err = tier.Expand("eu,b", map[string]string{"team": "shop"})
	require.ErrorContains(t, err, `"eu,b" can't stand`)
}

func TestATermIsANameUnlessItHasAnOperator(t *testing.T) {
	for term, want := range map[string]bool{
		"eu-1": true, "eu": false, "region": false,
		"region=eu": true, "region!=eu": false, "region in (eu, us)": true, "region=eu,role=data": false, "!role": true,
	} {
		got, err := plan.MatchesCluster(term, "eu-1", map[string]string{"region": "eu"})
		require.NoError(t, err)
		assert.Equal(t, want, got, term)
	}
}
