package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// reading takes words such as "eu/db=2". One that ends in "." is done, and any other is pending.
func reading(text string) (all rollout.Reading) {
	for word := range strings.FieldsSeq(text) {
		word, done := strings.CutSuffix(word, ".")
		parts := strings.FieldsFunc(word, func(r rune) bool { return r == '/' || r == '=' })
		all = append(all, rollout.Revision{Cluster: parts[0], Tier: parts[1], Digest: parts[2], Pending: !done, Done: done})
	}
	return all
}

func TestOnlyAnEditToWhatFailedGetsPastItsBar(t *testing.T) {
	began := reading("eu/db=2 eu/web=2 eu/api=1. us/db=2 us/web=2 us/api=1.")
	inTier, inCluster := rollout.Failure{Cluster: "eu", Tier: "db"}, rollout.Failure{Cluster: "eu"}
	for name, c := range map[string]struct {
		failure rollout.Failure
		now     string
		barred  bool
	}{
		"another tier is edited":              {inTier, "eu/db=2 eu/web=3", true},
		"the tier is edited":                  {inTier, "eu/db=3 eu/web=2", false},
		"another cluster still has it":        {inTier, "eu/db=3 us/db=2", true},
		"it has been rolled by hand":          {inTier, "eu/db=2. eu/web=3", false},
		"a tier has only been rolled":         {inCluster, "eu/db=2. eu/web=2 eu/api=1.", true},
		"one of the suspects is edited":       {inCluster, "eu/db=2 eu/web=3 eu/api=1.", false},
		"a tier that was no suspect":          {inCluster, "eu/db=2 eu/web=2 eu/api=2", true},
		"the tier that failed had no change":  {rollout.Failure{Cluster: "eu", Tier: "api"}, "eu/db=2 eu/web=2 eu/api=2", true},
		"the failure belongs to no one place": {rollout.Failure{}, "eu/db=2 eu/web=2", true},
	} {
		_, barred := began.Blame(c.failure).Against(reading(c.now))
		assert.Equal(t, c.barred, barred, name)
	}
}

func TestABarIsDroppedOnceItsRevisionRunsEverywhere(t *testing.T) {
	bars := reading("eu/db=2").Suspects()
	assert.Len(t, bars.Outstanding(reading("eu/db=2. us/db=2")), 1)
	assert.Len(t, bars.Outstanding(reading("eu/db=3. us/db=3.")), 1)
	assert.Empty(t, bars.Outstanding(reading("eu/db=2. us/db=2.")))
}

func TestBarsStayBounded(t *testing.T) {
	var bars rollout.Bars
	for i := range 1500 {
		bars = bars.With(rollout.Bar{fmt.Sprint("db=", i)}, rollout.Bar{"db=again"})
	}
	assert.Len(t, bars, 1000)
	assert.Equal(t, rollout.Bars{{"db=1499"}, {"db=again"}}, bars[998:])
}

func TestAnUnmetExpectationIsNoPendingChange(t *testing.T) {
	waiting := rollout.Survey{Waves: []rollout.Wave{{Outdated: 1}}, Blocker: &rollout.Blocker{Patient: true}}
	assert.False(t, waiting.Pending(plan.Tier{Workloads: &plan.Workloads{Expect: &plan.Expect{}}}))
	assert.False(t, waiting.Pending(plan.Tier{Vitess: &plan.Vitess{Expect: &plan.Expect{}}}))
	assert.True(t, waiting.Pending(plan.Tier{Vitess: &plan.Vitess{}}))
}
