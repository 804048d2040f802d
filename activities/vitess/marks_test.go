package vitess

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"stagger.dev/stagger/testsuite/property"
)

func TestRestoringADeploymentUndoesAnyMarks(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		own := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{
			Paused: rapid.Bool().Draw(t, "paused"), Replicas: new(rapid.Int32Range(0, 9).Draw(t, "replicas")),
		}}
		if rapid.Bool().Draw(t, "rolling") {
			quarter := new(intstr.FromString("25%"))
			own.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: quarter, MaxSurge: quarter}
		}
		marked := own.DeepCopy()
		edits := []func(*appsv1.Deployment){pause, resume, keepCapacity}
		for _, i := range rapid.SliceOf(rapid.IntRange(0, 2)).Draw(t, "edits") {
			edits[i](marked)
		}
		keepCapacity(marked)
		require.False(t, losesCapacity(marked.Spec.Strategy.RollingUpdate, *marked.Spec.Replicas))
		restore(marked)
		require.Equal(t, own.Spec, marked.Spec)
		require.Empty(t, marked.Annotations)
	})
}

func TestACleanupLeavesAMarkOnlyIfRemovingItCouldHarmGates(t *testing.T) {
	for name, c := range map[string]struct {
		before                    original
		paused, stale, mixedMySQL bool
		says                      string
	}{
		"gates that are up to date are resumed":         {paused: true},
		"gates that are behind stay paused":             {paused: true, stale: true, says: "stays paused"},
		"and so do gates between two MySQL images":      {paused: true, mixedMySQL: true, says: "stays paused"},
		"gates that their owner paused are so again":    {before: original{Paused: true}, stale: true},
		"gates in mid-roll keep the safe strategy":      {before: original{Strategy: &appsv1.DeploymentStrategy{}}, stale: true, says: "keeps maxUnavailable: 0"},
		"gates that have rolled get their own strategy": {before: original{Strategy: &appsv1.DeploymentStrategy{}}},
	} {
		gates := newComponent("vtgate", "cell one")
		gates.Object.SetLabels(map[string]string{componentLabel: "vtgate"})
		deploymentOf(gates).Spec.Paused, gates.Places[0].Updated = c.paused, !c.stale
		c.before.markOn(deploymentOf(gates))
		reason := whyMarkStays(gates, c.mixedMySQL)
		require.Equal(t, c.says == "", reason == "", name)
		require.Contains(t, reason, c.says, name)
	}
}

func TestMySQLIsMixedOnlyWhileAChangeOfItIsUnderWay(t *testing.T) {
	onMySQL := func(image string) *custom {
		return parse(t, "spec: {images: {mysqld: {mysql80Compatible: "+image+"}}}", nil)
	}
	h := hierarchy{shards: []*custom{onMySQL("old"), onMySQL("new")}}
	require.False(t, h.mixedMySQL())
	annotate(h.shards[0], scheduled)
	require.True(t, h.mixedMySQL())
	h.shards[1] = onMySQL("old")
	require.False(t, h.mixedMySQL())
}
