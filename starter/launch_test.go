package starter

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/remote"
)

func TestWhatRunDoesWithAnOpenRolloutOfItsName(t *testing.T) {
	file := planFile{Plan: plan.Plan{Name: "shop"}}
	same := file.Digest()
	edited := []rollout.Failure{{}, {Superseded: true}}
	for name, test := range map[string]struct {
		status             rollout.Status
		plain, withReplace attachment
	}{
		"the same plan is joined":            {rollout.Status{PlanDigest: same}, reattach, reattach},
		"so is one that closed unread":       {rollout.Status{State: rollout.Aborted}, reattach, reattach},
		"another plan needs --replace":       {rollout.Status{PlanDigest: "other"}, refuseToAttach, replacePlan},
		"a halt of the same plan is joined":  {rollout.Status{PlanDigest: same, State: rollout.Halted, Failures: edited[:1]}, reattach, reattach},
		"edited targets allow a fresh start": {rollout.Status{PlanDigest: same, State: rollout.Halted, Failures: edited}, reattach, replacePlan},
		"but only while it is halted":        {rollout.Status{PlanDigest: same, State: rollout.RollingBack, Failures: edited}, reattach, reattach},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.plain, attachmentTo(test.status, file, false))
			assert.Equal(t, test.withReplace, attachmentTo(test.status, file, true))
		})
	}
}

func TestDetachWaitsUntilARolloutCanNoLongerBeRefused(t *testing.T) {
	in := func(phase rollout.Phase) []rollout.ClusterStatus {
		return []rollout.ClusterStatus{{Tiers: []rollout.TierStatus{{Phase: rollout.Pending}, {Phase: phase}}}}
	}
	for name, test := range map[string]struct {
		status rollout.Status
		want   bool
	}{
		"in its preflight":   {rollout.Status{State: rollout.Running, Clusters: in(rollout.Pending)}, false},
		"while refusing":     {rollout.Status{State: rollout.Paused, Problems: []string{"no such cluster"}}, false},
		"with a tier begun":  {rollout.Status{Clusters: in(rollout.Active)}, true},
		"with a change made": {rollout.Status{Changed: true}, true},
		"at a hold":          {rollout.Status{Holds: []rollout.HoldStatus{{}}}, true},
		"paused":             {rollout.Status{State: rollout.Paused}, true},
	} {
		assert.Equal(t, test.want, underWay(test.status), name)
	}
}

func TestAWatchOfTheListTellsOnlyWhatIsNewOrHasChanged(t *testing.T) {
	run := func(name string, state rollout.State) remote.Run {
		return remote.Run{Name: name, Summary: rollout.Summary{State: state}}
	}
	before := []remote.Run{run("a", rollout.Running), run("b", rollout.Running), run("gone", rollout.Completed)}
	now := []remote.Run{run("a", rollout.Running), run("b", rollout.Halted), run("c", rollout.Running)}
	assert.Equal(t, now[1:], changedRuns(before, now))
}
