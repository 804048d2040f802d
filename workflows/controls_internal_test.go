package workflows

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// change makes one thing true of a rollout.
type change func(*rolloutState)

// midRollout is at the second of two steps, with the tiers db and web in the clusters eu and us.
func midRollout(changes ...change) *rolloutState {
	steps := []plan.Step{{Name: "one"}, {Name: "two", After: []plan.Hold{{Approval: "done"}}}}
	tiers := []plan.Tier{{Name: "db", Before: []plan.Hold{{Approval: "go"}}, BetweenWaves: []plan.Hold{{Approval: "next"}}}, {Name: "web"}}
	state := &rolloutState{loaded: true, version: evidenceVersion{enabled: true}}
	state.Owner.Name = "shop"
	state.planRun = planRun{Plan: plan.Plan{Steps: steps, Tiers: tiers}, Route: rollout.Route{{Step: steps[0]}, {Step: steps[1]}}, Step: 1}
	for i, name := range []string{"eu", "us"} {
		state.Clusters = append(state.Clusters, &clusterRun{
			Cluster: rollout.Cluster{Name: name}, Step: i, Checked: true,
			Tiers: []*tierRun{{Index: 0, Phase: rollout.Active, Revision: "1"}, {Index: 1, Phase: rollout.Pending, Revision: "1"}},
		})
	}
	for _, apply := range changes {
		apply(state)
	}
	return state
}

func euDB(state *rolloutState) *tierRun { return state.Clusters[0].Tiers[0] }

func paused(state *rolloutState) { state.Paused = true }

func aborting(state *rolloutState) { state.Aborting = true }

func goingBack(state *rolloutState) { state.Back = &rollbackGoal{ToStep: beforeAll} }

func autorolled(state *rolloutState) { state.autorolled = true }

func halted(state *rolloutState) {
	state.Halted = true
	state.Failures = []rollout.Failure{{Cluster: "eu", Tier: "db", Unit: "db-0", Cause: "it crashes"}}
}

func atApproval(state *rolloutState) {
	euDB(state).Hold.Shown = &rollout.HoldStatus{Cluster: "eu", Tier: "db", Approval: "next", WaitsFor: "approval next"}
}

func TestEachControlIsAcceptedOrRefusedAndDecidingChangesNothing(t *testing.T) {
	type control = rollout.Control
	closing := func(state *rolloutState) { state.outcome = rollout.Completed }
	replacing := func(state *rolloutState) { state.replacement = &successor{} }
	inTwoNamespaces := func(state *rolloutState) {
		state.Plan.Tiers[0].Workloads = &plan.Workloads{Namespaces: []string{"shop", "mail"}}
		state.Failures[0].Unit, state.Failures[0].Object = "shop/db-0", "pod/db-0"
	}
	for behaviour, test := range map[string]struct {
		given   []change
		verb    rollout.Verb
		control control
		// says is part of the answer, and acts says that the control would change something.
		says          string
		refused, acts bool
	}{
		"an unknown verb":                 {verb: "pasue", says: "no such control", refused: true},
		"a second abort":                  {given: []change{aborting}, verb: rollout.Abort, says: "already aborting"},
		"a rollback during an abort":      {given: []change{aborting}, verb: rollout.Rollback, says: "being aborted", refused: true},
		"a pause during the cleanup":      {given: []change{closing}, verb: rollout.Pause, says: "is ending", refused: true},
		"a second pause":                  {given: []change{paused}, verb: rollout.Pause, says: "already paused"},
		"a pause of a halt":               {given: []change{halted}, verb: rollout.Pause, says: "starts nothing"},
		"a pause of an autoroll's halt":   {given: []change{halted, autorolled}, verb: rollout.Pause, says: "will not replace", acts: true},
		"a resume with nothing to resume": {verb: rollout.Resume, says: "nothing to resume"},
		"a skip of the failed unit":       {[]change{halted}, rollout.Resume, control{SkipUnits: []string{"db-0"}}, "without db-0", false, true},
		"a skip of another unit":          {[]change{halted}, rollout.Resume, control{SkipUnits: []string{"db-7"}}, `"db-7"`, true, false},
		"a skip of an unknown cluster":    {nil, rollout.Resume, control{SkipClusters: []string{"asia"}}, "it has eu, us", true, false},
		"a second rollback":               {given: []change{goingBack}, verb: rollout.Rollback, says: "already rolling back"},
		"a rollback of a halted rollback": {given: []change{goingBack, halted}, verb: rollout.Rollback, says: "rolling back", acts: true},
		"a rollback during a replacement": {given: []change{replacing}, verb: rollout.Rollback, says: "being replaced", refused: true},
		"a rollback to a finished step":   {nil, rollout.Rollback, control{ToStep: "one"}, "going back to step one", false, true},
		"a rollback to the current step":  {nil, rollout.Rollback, control{ToStep: "two"}, "choose from one", true, false},
		"a step that is being undone":     {[]change{goingBack}, rollout.Rollback, control{ToStep: "one"}, "no step to go back", true, false},

		"a skip with its namespace": {[]change{halted, inTwoNamespaces}, rollout.Resume, control{SkipUnits: []string{"shop/db-0"}}, "without", false, true},
		"a skip that lacks it":      {[]change{halted, inTwoNamespaces}, rollout.Resume, control{SkipUnits: []string{"db-0"}}, "NAMESPACE/db-0", true, false},

		"the awaited approval":                {given: []change{atApproval}, verb: rollout.Approve, says: "approved next at tier db in eu", acts: true},
		"an approval in a rollback":           {given: []change{atApproval, goingBack}, verb: rollout.Approve, says: "no approval", refused: true},
		"no name when none is awaited":        {verb: rollout.Approve, says: "no approval is awaited now", refused: true},
		"a misspelt approval":                 {[]change{atApproval}, rollout.Approve, control{Approval: "nxt"}, "it has done, go, next", true, false},
		"one that repeats, ahead of time":     {nil, rollout.Approve, control{Approval: "next"}, "only while it is awaited", true, false},
		"one awaited only in another cluster": {[]change{atApproval}, rollout.Approve, control{Cluster: "us"}, "is awaited now", true, false},
		"a step's, ahead of time":             {nil, rollout.Approve, control{Approval: "done"}, "ahead of time", false, true},
		"a step's, for one cluster":           {nil, rollout.Approve, control{Approval: "done", Cluster: "eu"}, "leave the cluster", true, false},
		"a tier's ahead, with no cluster":     {nil, rollout.Approve, control{Approval: "go"}, "name a cluster", true, false},
		"a tier's ahead, in a cluster":        {nil, rollout.Approve, control{Approval: "go", Cluster: "us"}, "ahead of time", false, true},
	} {
		t.Run(behaviour, func(t *testing.T) {
			state := midRollout(test.given...)
			decided, err := (&controls{state: state}).decide(test.verb, test.control)

			answer := decided.verdict
			if err != nil {
				answer = err.Error()
			}
			assert.Contains(t, answer, test.says)
			assert.Equal(t, test.refused, err != nil, "refused")
			assert.Equal(t, test.acts, decided.apply != nil, "acts")
			assert.Equal(t, midRollout(test.given...), state)
		})
	}
}

func TestASkipAppliesOnlyWhereTheUnitFailedThoughOthersWaitForItsName(t *testing.T) {
	state := midRollout(halted)
	usDB := state.Clusters[1].Tiers[0]
	usDB.View.WaitsFor = "pod/db-0 to be ready"
	decided, err := (&controls{state: state, steering: &steering{state: state}}).decide(rollout.Resume, rollout.Control{SkipUnits: []string{"db-0"}})
	require.NoError(t, err)

	decided.apply()

	require.False(t, state.Halted)
	require.Equal(t, []string{"db-0"}, euDB(state).Cursor.Skip)
	require.Empty(t, usDB.Cursor.Skip)
	require.Equal(t, []scope{{state.Clusters[1], usDB}}, tiersStuckOn(state, "db-0"))
}

func TestGarbageIsRefusedAsEveryControlButPause(t *testing.T) {
	for what, texts := range map[string][]string{
		"a number":         {`7`},
		"a list":           {`["go"]`},
		"mistyped fields":  {`{"approval":7,"by":[],"skipUnits":"x"}`},
		"half an object":   {`{"by":"onc`},
		"deep nesting":     {strings.Repeat(`{"by":`, 600)},
		"text for a plan":  {`{"plan":"\u0000\u001b[2J: ["}`},
		"binary":           {"\xff\x00\x1b[2J"},
		"a strange codec":  {"\x01\x02"},
		"invalid UTF-8":    {"\xc3\x28"},
		"several payloads": {`{}`, `{"toStep":"canary"}`},
		"a huge reason":    {`"` + strings.Repeat("x", 5<<10) + `"`},
	} {
		var payloads []*common.Payload
		for _, text := range texts {
			payloads = append(payloads, &common.Payload{Data: []byte(text)})
		}
		for _, help := range verbs() {
			_, err := readControl(help.verb, payloads...)
			assert.Equal(t, help.verb == rollout.Pause, err == nil, "%s as %s", what, help.verb)
		}
	}
}

func TestAReplacementThatCouldNeverBeAPlanIsRefused(t *testing.T) {
	huge := strings.Repeat("x", plan.MaxSize+1)
	require.ErrorContains(t, validateReplacement(rollout.Replacement{}), "must be an object")
	require.ErrorContains(t, validateReplacement(rollout.Replacement{Plan: huge}), "larger than 1 MiB")
	require.ErrorContains(t, validateReplacement(rollout.Replacement{Plan: "name: x", IdempotencyKey: huge}), "bytes together")
}

func TestAStreamOfRefusedControlsPushesOutNoApproval(t *testing.T) {
	trail := []rollout.ControlRecord{{Verb: rollout.Approve}}
	for range 150 {
		trail = appendControl(trail, rollout.ControlRecord{Refused: true, Verdict: strings.Repeat("x", maxLine)})
	}
	require.Equal(t, rollout.Approve, trail[0].Verb)
	require.Less(t, len(rollout.Pack(trail)), 65<<10)
}
