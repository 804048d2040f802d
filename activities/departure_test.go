package activities

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestADepartureTakesNoCanaryFurtherAndHoldsNoRollbackUp(t *testing.T) {
	var d Departure
	canary := rollout.Request{Tier: plan.Tier{Name: "web", Workloads: &plan.Workloads{Strategy: plan.Canary}}}
	d.noteStart(canary)()
	assert.False(t, d.postpones(rollout.Turn{}))
	d.Begin()
	assert.True(t, d.postpones(rollout.Turn{}))
	assert.False(t, d.postpones(rollout.Turn{RollingBack: true}))
	assert.Equal(t, Exposure{Canary: true}, d.Exposure())
	d.noteCleanup(canary)
	assert.Zero(t, d.Exposure())
}
