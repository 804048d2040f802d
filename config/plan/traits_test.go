package plan_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
)

// Stored rollouts replay by these answers. A row may be added, but never changed once it has been released.
func TestTheTraitsOfATier(t *testing.T) {
	const pod, node = 10 * time.Minute, 30 * time.Minute
	covered := map[plan.Kind]bool{}
	for name, test := range map[string]struct {
		fields string
		want   plan.Traits
	}{
		"new images are the ordinary case": {
			`workloads: {selector: a=b, images: {app: a}}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true},
		},
		"a restart always has work": {
			`workloads: {selector: a=b, restart: true}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, AlwaysPending: true},
		},
		"so has a patch that can't be repeated": {
			`workloads: {selector: a=b, patch: [{op: remove, path: /a}]}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, AlwaysPending: true},
		},
		"workloads may wait for somebody else's change": {
			`workloads: {selector: a=b, expect: {images: {app: a}}}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, Expects: true},
		},
		"and be withheld meanwhile": {
			`workloads: {selector: a=b, withhold: true}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, Withholds: true},
		},
		"as they are to be driven through a change that is not the plan's": {
			`workloads: {selector: a=b, strategy: OnDelete}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, Withholds: true},
		},
		"a canary takes shares": {
			`workloads: {selector: a=b, images: {app: a}, strategy: Canary}`, plan.Traits{UnitTimeout: pod, TakesShares: true},
		},
		"no other strategy does": {
			`workloads: {selector: a=b, strategy: Recreate}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true},
		},
		"manifests are configuration": {
			`workloads: {manifests: [` + object("ConfigMap", "a") + `]}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, HasConfiguration: true},
		},
		"nodes that are replaced get longer, and may not come back": {
			`nodePools: {pools: [{name: a, aws: {autoScalingGroup: a}}, {name: b, karpenter: {nodePool: b}},
				{name: c, clusterAPI: {machineDeployment: a/b}}]}`,
			plan.Traits{UnitTimeout: node, MayBeIrreversible: true},
		},
		"one pool that keeps its nodes always has work": {
			`nodePools: {pools: [{name: a, karpenter: {nodePool: a}}, {name: b, inPlace: {selector: a=b, action: reboot}}]}`,
			plan.Traits{UnitTimeout: node, MayBeIrreversible: true, AlwaysPending: true},
		},
		"Vitess keeps its marks, and may not come back": {
			`vitess: {vitessCluster: a}`, plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, KeepsMarksOnRenewal: true},
		},
		"Vitess may wait for somebody else's change": {
			`vitess: {vitessCluster: a, expect: {images: {vtgate: a}}}`,
			plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, KeepsMarksOnRenewal: true, Expects: true},
		},
		"a Vitess patch that can't be repeated always has work": {
			`vitess: {vitessCluster: a, patch: [{op: add, path: /a/-, value: 1}]}`,
			plan.Traits{UnitTimeout: pod, MayBeIrreversible: true, KeepsMarksOnRenewal: true, AlwaysPending: true},
		},
	} {
		tier := mustDecode(t, withTier(test.fields)).Tiers[0]
		assert.Equal(t, test.want, tier.Traits(), name)
		covered[tier.Kind()] = true
	}
	for _, kind := range plan.Kinds() {
		assert.True(t, covered[kind], "add a row for %s, once you have weighed each field of Traits", kind)
	}
}

func TestAPatchAlwaysHasWorkIfApplyingItAgainChangesSomething(t *testing.T) {
	for patch, want := range map[string]bool{
		`{"op": "remove", "path": "/a"}`:                                    false,
		`[{"op": "replace", "path": "/a/0"}]`:                               false,
		`[{"op": "test", "path": "/a/0"}]`:                                  false,
		`[{"op": "add", "path": "/a/0/image"}]`:                             false,
		`[{"op": "add", "path": "/labels/zone-1"}]`:                         false,
		`[{"op": "copy", "path": "/a"}]`:                                    false,
		`[{"op": "add", "path": "/a/-"}]`:                                   true,
		`[{"op": "add", "path": "/a/12"}]`:                                  true,
		`[{"op": "copy", "path": "/a/0"}]`:                                  true,
		`[{"op": "move", "path": "/a"}]`:                                    true,
		`[{"op": "replace", "path": "/a"}, {"op": "remove", "path": "/b"}]`: true,
	} {
		workloads := plan.Workloads{Patch: plan.Document(patch)}
		assert.Equal(t, want, workloads.Traits().AlwaysPending, patch)
	}
}

func TestATiersOwnTimeoutBeatsThatOfItsKind(t *testing.T) {
	tier := plan.Tier{NodePools: &plan.NodePools{}}
	assert.Equal(t, 30*time.Minute, tier.Timeout())
	tier.ProgressTimeout = plan.Duration(time.Second)
	assert.Equal(t, time.Second, tier.Timeout())
}

func TestAKindFromALaterVersionIsTakenForNoOther(t *testing.T) {
	var tier plan.Tier
	require.NoError(t, json.Unmarshal([]byte(`{"name": "db", "fromTheFuture": {}}`), &tier))
	assert.Empty(t, tier.Kind())
	assert.Equal(t, plan.Traits{UnitTimeout: 10 * time.Minute, MayBeIrreversible: true}, tier.Traits())
}

func TestALeanTierLosesItsManifestsAndLeavesTheOriginalAlone(t *testing.T) {
	tier := mustDecode(t, withManifests(object("ConfigMap", "a"))).Tiers[0]
	assert.Empty(t, tier.Lean().Workloads.Manifests)
	assert.Len(t, tier.Workloads.Manifests, 1)
}
