package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestTheStateFollowsFromTheCheckpointAndTheOpenLegs(t *testing.T) {
	withLeg := func(leg openLeg) change { return func(state *rolloutState) { euDB(state).leg = &leg } }
	starts, finishes, patient := withLeg(openLeg{mode: starting}), withLeg(openLeg{mode: finishing}), withLeg(openLeg{patient: true})
	lostAnswer := func(state *rolloutState) { euDB(state).Cursor.Flights = []rollout.Flight{{MayResend: true}} }
	canary := func(state *rolloutState) {
		state.Plan.Tiers[0].Workloads = &plan.Workloads{Strategy: plan.Canary}
		euDB(state).Marked = true
		euDB(state).Cursor.Touched = true
	}
	withdrawn := func(state *rolloutState) { euDB(state).Withdrawal = &withdrawal{} }
	for behaviour, test := range map[string]struct {
		given []change
		want  rollout.State
	}{
		"a leg at work":                        {[]change{starts}, rollout.Running},
		"a leg that waits for the calendar":    {[]change{patient}, rollout.Waiting},
		"an approval":                          {[]change{atApproval}, rollout.Waiting},
		"a hold beside a leg at work":          {[]change{atApproval, starts}, rollout.Running},
		"a hold in a rollback":                 {[]change{atApproval, goingBack}, rollout.RollingBack},
		"a pause while a move could start":     {[]change{paused, starts}, rollout.Pausing},
		"a pause while a wait could end":       {[]change{paused, patient}, rollout.Pausing},
		"a pause while a start may be resent":  {[]change{paused, lostAnswer}, rollout.Pausing},
		"a pause while moves only finish":      {[]change{paused, finishes}, rollout.Paused},
		"a halt while a move could start":      {[]change{halted, starts}, rollout.Running},
		"a halt while a canary has its shares": {[]change{halted, canary}, rollout.Running},
		"a halt once the canary is withdrawn":  {[]change{halted, canary, withdrawn}, rollout.Halted},
		"a halt during a pause":                {[]change{paused, halted}, rollout.Halted},
		"an abort of a halt":                   {[]change{halted, aborting}, rollout.Running},
	} {
		got, _ := deriveState(midRollout(test.given...))
		assert.Equal(t, test.want, got, behaviour)
	}
}

func onFailureRollback(state *rolloutState) { state.Plan.OnFailure = plan.Rollback }

func TestOnFailureTurnsRoundOnlyARolloutThatIsGoingForward(t *testing.T) {
	require.False(t, rollsBackByItself(midRollout()))
	require.True(t, rollsBackByItself(midRollout(onFailureRollback)))
	for what, also := range map[string]change{
		"paused": paused, "halted": halted, "aborting": aborting, "rolling back": goingBack,
		"checking a newer change": func(state *rolloutState) { state.renewal = &rollout.Renewal{} },
		"superseded under an autoroll": func(state *rolloutState) {
			state.autorolled = true
			state.Failures = []rollout.Failure{{Superseded: true}}
		},
	} {
		assert.False(t, rollsBackByItself(midRollout(onFailureRollback, also)), what)
	}
}

func TestWhatHaltedOrWasGivenUpIsBarred(t *testing.T) {
	superseded := func(state *rolloutState) { state.Failures[0].Superseded = true }
	db, both := rollout.Bar{"db=1"}, rollout.Bar{"db=1", "web=1"}
	for behaviour, test := range map[string]struct {
		given []change
		want  rollout.Bars
	}{
		"a rollout under way bars nothing":           {},
		"a halt bars the tier that failed":           {[]change{halted}, rollout.Bars{db}},
		"a halt for a newer change bars nothing":     {given: []change{halted, superseded}},
		"an abort bars each begun tier, and the lot": {[]change{aborting}, rollout.Bars{db, both}},
		"onFailure bars the lot, and no begun tier":  {[]change{halted, superseded, onFailureRollback, goingBack}, rollout.Bars{both}},
	} {
		assert.Equal(t, test.want, barsOf(&midRollout(test.given...).checkpoint), behaviour)
	}
}

func TestAnAutorollStartsOnlyAPendingChangeThatIsNeitherBarredNorJustTried(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	clusters := []rollout.Itinerary{{Cluster: rollout.Cluster{Name: "eu"}, Tiers: []int{0}}}
	pending := rollout.Reading{{Cluster: "eu", Tier: "db", Digest: "2", Pending: true}}
	ended := func(overview rollout.Overview) rollout.Overview {
		overview.ID, overview.Checked = "last", pending
		return overview
	}
	for behaviour, test := range map[string]struct {
		latest rollout.Overview
		later  time.Duration
		starts bool
	}{
		"there has been no rollout":        {starts: true},
		"the last one rolled a change":     {latest: ended(rollout.Overview{Outcome: rollout.Completed, Changed: true}), starts: true},
		"it skipped what is still pending": {latest: ended(rollout.Overview{Outcome: rollout.Completed, Changed: true, Skipped: true}), later: time.Hour},
		"it was just refused":              {latest: ended(rollout.Overview{Outcome: rollout.Aborted, Refused: true})},
		"it was refused a while ago":       {latest: ended(rollout.Overview{Outcome: rollout.Aborted, Refused: true}), later: retryRefused, starts: true},
		"another plan barred the revision": {latest: rollout.Overview{ID: "last", Bars: rollout.Bars{{"db=2"}}}, later: time.Hour},
		"it barred an earlier revision":    {latest: rollout.Overview{ID: "last", Bars: rollout.Bars{{"db=1"}}}, starts: true},
	} {
		var memory autorollMemory
		memory.takeInEnd(test.latest, "", pending, now)
		assert.Equal(t, test.starts, memory.whyNotStart(clusters, pending, now.Add(test.later)) == nil, behaviour)
	}

	clusters = append(clusters, rollout.Itinerary{Cluster: rollout.Cluster{Name: "us"}, Tiers: []int{0}})
	require.Equal(t, "waiting for a worker of cluster us", new(autorollMemory).whyNotStart(clusters, pending, now).reason)
}

func TestAnAutorollRefusesAPlanThatIsAlwaysPending(t *testing.T) {
	for change, refused := range map[string]bool{
		"images: {app: 'app:2'}": false,
		"restart: true":          true,
		"patch: [{op: add, path: /spec/template/spec/tolerations/-, value: {key: a}}]": true,
	} {
		decoded, err := plan.Decode([]byte("apiVersion: stagger/v1\nname: shop\ntiers: [{name: api, workloads: {names: [deployment/api], " + change + "}}]"))
		require.NoError(t, err)
		assert.Equal(t, refused, len(autorollProblems(rollout.Loaded{Plan: decoded})) > 0, change)
	}
}

// Replay doesn't compare inputs, so it would not notice a field of the checkpoint that lost its name.
func TestTheCheckpointKeepsItsStoredNames(t *testing.T) {
	const stored = `{
		"owner": {"installation": "i", "name": "shop", "id": "1"}, "startedAt": "2030-01-01T00:00:00Z", "searchable": true,
		"digest": "d", "route": [], "began": "2030-01-01T00:00:00Z", "size": 1, "problems": ["p"], "warnings": ["w"],
		"step": 1, "stage": "after", "granted": [{"approval": "go", "cluster": "eu"}],
		"hold": {"index": 1, "shown": {"waitsFor": "x"}, "since": "2030-01-01T00:00:00Z", "soaked": 1, "approved": true,
			"checks": [{"cluster": "eu", "state": {"good": 1}, "passed": true}], "passed": true},
		"paused": true, "halted": true, "aborting": true, "back": {"toStep": -1}, "why": "y", "failures": [{"cause": "c"}],
		"bars": [["db=1"]], "legs": 2, "changed": true, "skipped": ["s"], "left": ["l"],
		"clusters": [{
			"cluster": {"name": "eu"}, "step": 0, "checked": true, "locked": true, "skipped": true,
			"doubted": true, "ailing": "a", "ailingTier": "db", "rolledAt": "2030-01-01T00:00:00Z",
			"former": [{"index": 0, "former": true, "phase": "Done"}],
			"tiers": [{
				"index": 0, "phase": "Active", "goal": {"undo": true}, "revision": "r", "unneeded": true, "unmade": 1, "reached": true,
				"cursor": {"touched": true}, "due": ["after"], "hold": {"index": 1}, "irreversible": "i", "inherits": true,
				"marked": true, "withdrawal": {"left": "l"}, "carrying": ["c"]
			}]
		}]
	}`
	decoded, err := rollout.Unpack[checkpoint]([]byte(stored))
	require.NoError(t, err)
	encoded, err := rollout.Unpack[map[string]rollout.Opaque](rollout.Pack(decoded))
	require.NoError(t, err)
	delete(encoded, "plan")
	require.JSONEq(t, stored, string(rollout.Pack(encoded)))
}

func TestConfigurationIsRestoredFirstOnlyWhereALaterTierWouldRestartPodsBeforeIt(t *testing.T) {
	// Each letter is a tier: c has configuration, p only pods, r has had its configuration restored, u is untouched, and
	// i is irreversible.
	for tiers, want := range map[string][]int{
		"cp": {1, 0}, "pcp": {2, 1}, "ccp": {2, 1, 0}, "cup": {2, 0},
		"pc": nil, "cu": nil, "rp": nil, "cip": nil,
	} {
		var run planRun
		var runs []*tierRun
		var goals []rollout.Goal
		for i, letter := range tiers {
			spec := plan.Tier{Workloads: &plan.Workloads{}, Irreversible: letter == 'i'}
			tier := &tierRun{Index: i, Phase: rollout.Done, Reached: true, Cursor: rollout.Cursor{Touched: letter != 'u'}}
			if letter == 'c' || letter == 'r' {
				spec.Workloads.Manifests = make([]plan.Manifest, 1)
			}
			if letter == 'r' {
				tier.Goal = configurationGoal()
			}
			run.Plan.Tiers = append(run.Plan.Tiers, spec)
			runs = append(runs, tier)
			goals = append(goals, rollout.Goal{Undo: true})
		}
		var got []int
		for _, tier := range configurationFirst(&run, runs, goals) {
			got = append(got, tier.Index)
		}
		assert.Equal(t, want, got, tiers)
	}
}

func TestARollbackForgetsOnlyTheSkipsOfTheWayForward(t *testing.T) {
	tier := &tierRun{Cursor: rollout.Cursor{Skip: []string{"db-0"}}}
	aimBack(tier, configurationGoal())
	require.Empty(t, tier.Cursor.Skip)

	tier.skipUnit("db-1")
	aimBack(tier, rollout.Goal{Undo: true})
	require.Equal(t, rollout.Goal{Undo: true}, tier.Goal)
	require.Equal(t, []string{"db-1"}, tier.Cursor.Skip)
}

func TestALookBackWaitsForAMissingWorkerUpToTheTimeoutButAWatchDoesNot(t *testing.T) {
	var health clusterHealth
	answer := func(confirming bool) rollout.LookedBack {
		return health.answerOf(rollout.LookedBack{}, errUnserved, confirming, 2*queueTimeout)
	}
	require.Contains(t, answer(true).WaitsFor, "a worker")
	require.True(t, answer(false).Healthy())
	require.Nil(t, answer(true).Failure, "the watch in between has broken the wait")
	require.True(t, answer(true).Failure.TimedOut)
}
