package workflows_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/workflows"
)

const c1ThenC0 = "steps: [{name: one, extendTo: [c1]}, {name: two, extendTo: [c0], before: [{approval: go}]}]"

// records stands in for what the clusters c0 and c1 say of the name.
type records map[string]rollout.Recalled

func answer[Request, Result any](s *scene, name string, run func(Request) Result) {
	s.RegisterActivityWithOptions(func(_ context.Context, request Request) (Result, error) { return run(request), nil },
		activity.RegisterOptions{Name: name, DisableAlreadyRegisteredCheck: true})
}

// remembering is a scene of a Temporal service whose clusters have records. It returns the takeovers that are asked for.
func remembering(t *testing.T, found records) (*scene, *[]rollout.TakeOverRequest) {
	s := simulate(t, 2)
	known := []rollout.Cluster{{Name: "c0"}, {Name: "c1"}}
	ours := rollout.Loaded{Installation: "ours", Runner: rollout.Runner{Hosting: rollout.Service}}
	answer(s, rollout.ActivityLoad, func(request rollout.LoadRequest) rollout.Loaded {
		loaded := ours
		loaded.Plan, _ = plan.Decode(request.Text)
		loaded.Digest = loaded.Plan.Digest()
		loaded.Route, loaded.Clusters, _ = rollout.Chart(loaded.Plan.Steps, loaded.Plan.Tiers, known)
		return loaded
	})
	answer(s, rollout.ActivityLocate, func(rollout.UndoRequest) rollout.Located {
		return rollout.Located{Loaded: ours, First: known[:1], Others: known[1:]}
	})
	answer(s, rollout.ActivityRecall, func(request rollout.RecallRequest) rollout.Recalled {
		recalled := found[request.Cluster.Name]
		recalled.Identity = request.Cluster.Name
		return recalled
	})
	var takeovers []rollout.TakeOverRequest
	answer(s, rollout.ActivityTakeOver, func(request rollout.TakeOverRequest) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		takeovers = append(takeovers, request)
		return true
	})
	return s, &takeovers
}

// recorded is the record of a cluster in which a lost runner has changed both tiers of a plan.
func recorded(t *testing.T, text, cluster string, step int, ended rollout.State) rollout.Recalled {
	decoded, err := plan.Decode([]byte(text))
	require.NoError(t, err)
	var account rollout.Account
	lost := rollout.Owner{Installation: "lost", Name: "shop", ID: "earlier"}
	for _, tier := range decoded.Tiers {
		request := rollout.Request{Owner: lost, Cluster: rollout.Cluster{Name: cluster}, Tier: tier, Began: time.Unix(1e9, 0)}
		account.Note(request, rollout.Outline{Digest: decoded.Digest(), Step: step, Clusters: []string{"c1", "c0"}})
	}
	account.Ended = ended
	recalled := rollout.Recalled{Account: &account, Entries: 2}
	if ended == "" {
		recalled.Rivals = []rollout.Rival{{Owner: lost, Holds: true}}
	}
	return recalled
}

// undone lists the "cluster/tier" of each tier that was rolled back, in order.
func undone(status rollout.Status) (tiers []string) {
	for _, event := range status.Events {
		if event.Text == "Rolled back" {
			tiers = append(tiers, event.Cluster+"/"+event.Tier)
		}
	}
	return tiers
}

func undoFromRecords(s *scene) {
	s.ExecuteWorkflow(rollout.WorkflowRollout, nil, workflows.UndoFromRecords(rollout.UndoRequest{}))
}

func TestARollbackFromRecordsFollowsThemToEveryClusterAndUndoesTheNewestFirst(t *testing.T) {
	text := twoTiers + c1ThenC0
	s, _ := remembering(t, records{"c1": recorded(t, text, "c1", 0, rollout.Completed), "c0": recorded(t, text, "c0", 1, rollout.Completed)})
	undoFromRecords(s)
	status := s.result()
	require.Equal(t, rollout.RolledBack, status.State)
	require.Equal(t, "earlier", status.ID)
	require.Equal(t, []string{"c0/web", "c0/db", "c1/web", "c1/db"}, undone(status))
}

func TestARollbackFromRecordsIsRefusedUnlessItCanUndoAll(t *testing.T) {
	text := twoTiers + c1ThenC0
	wider := recorded(t, text, "c0", 1, rollout.Completed)
	wider.Account.Outline.Clusters = []string{"c0", "c9"}
	outlived := recorded(t, text, "c0", 1, rollout.Completed)
	outlived.Rivals = []rollout.Rival{{Owner: rollout.Owner{Installation: "lost", Name: "shop", ID: "later"}, Holds: true}}
	for refusal, found := range map[string]records{
		"the record is an earlier rollout's": {"c0": outlived},
		"no rollback record in c0":           {},
		"c1 can't be read: it is down":       {"c0": recorded(t, text, "c0", 1, rollout.Completed), "c1": {Unread: "it is down"}},
		"c9, which the settings lack":        {"c0": wider},
		"rolled back already":                {"c0": recorded(t, text, "c0", 1, rollout.RolledBack)},
	} {
		s, takeovers := remembering(t, found)
		undoFromRecords(s)
		require.ErrorContains(t, s.GetWorkflowError(), refusal)
		require.Empty(t, *takeovers)
	}
}

func TestARollbackFromRecordsReadsAClusterAgainThatARivalMayHaveGoneOnTo(t *testing.T) {
	text := twoTiers + c1ThenC0
	s, _ := remembering(t, nil)
	rivalHasStopped := false
	answer(s, rollout.ActivityRecall, func(request rollout.RecallRequest) (recalled rollout.Recalled) {
		switch cluster := request.Cluster.Name; {
		case cluster == "c1":
			recalled, rivalHasStopped = recorded(t, text, cluster, 0, ""), true
		case rivalHasStopped:
			recalled = recorded(t, text, cluster, 1, "")
		default:
			recalled = recorded(t, text, cluster, 1, rollout.Completed)
			recalled.Account.Owner.ID, recalled.Account.Tiers = "long ago", nil
		}
		recalled.Identity = request.Cluster.Name
		return recalled
	})
	undoFromRecords(s)
	require.Equal(t, []string{"c0/web", "c0/db", "c1/web", "c1/db"}, undone(s.result()))
}

func TestATakeoverByAnotherPlanKeepsTheHoldBetweenUnits(t *testing.T) {
	s, _ := remembering(t, records{"c0": recorded(t, twoTiers+oneStep, "c0", 0, "")})
	s.send(time.Hour, rollout.Abort, rollout.Control{})
	s.runPlan(planHead + "  - {name: db, betweenUnits: [{approval: next}], workloads: {names: [statefulset/db]}}\n" + oneStep)
	require.Empty(t, s.fleet.Moves())
}

func TestARollbackAfterATakeoverUndoesWhatOnlyTheEarlierRunHadReached(t *testing.T) {
	text := twoTiers + c1ThenC0
	for name, earlier := range map[string]string{"the same plan": text, "another plan": twoTiers + oneStep} {
		t.Run(name, func(t *testing.T) {
			s, _ := remembering(t, records{"c1": recorded(t, earlier, "c1", 0, ""), "c0": recorded(t, earlier, "c0", 1, "")})
			var atApproval rollout.Status
			s.at(time.Hour, func() { atApproval = s.status() })
			s.send(2*time.Hour, rollout.Rollback, rollout.Control{})

			status := s.runPlan(text)

			require.Equal(t, rollout.Waiting, atApproval.State)
			require.Equal(t, "earlier", status.ID)
			require.Equal(t, []string{"c0/web", "c0/db", "c1/web", "c1/db"}, undone(status)[:4])
		})
	}
}

func TestARivalIsBarredFromTheClustersThatItHadNotReached(t *testing.T) {
	text := twoTiers + c1ThenC0
	s, takeovers := remembering(t, records{"c1": recorded(t, text, "c1", 0, "")})
	s.send(time.Hour, rollout.Abort, rollout.Control{})
	s.runPlan(text)
	at := slices.IndexFunc(*takeovers, func(request rollout.TakeOverRequest) bool { return request.Cluster.Name == "c0" })
	require.GreaterOrEqual(t, at, 0)
	require.Equal(t, "lost", (*takeovers)[at].Ousted[0].Installation)
}

func TestARollbackFromRecordsBarsARivalFromTheClustersThatItHadNotReached(t *testing.T) {
	text := twoTiers + c1ThenC0
	open := recorded(t, text, "c0", 0, "")
	narrow := recorded(t, text, "c0", 0, "")
	narrow.Account.Outline.Clusters = []string{"c0"}
	for name, c := range map[string]struct {
		found   records
		takenIn []string
	}{
		"c1 is still to come":     {records{"c0": open}, []string{"c0", "c1"}},
		"c1 is not in the plan":   {records{"c0": narrow}, []string{"c0"}},
		"c1 has been rolled back": {records{"c0": open, "c1": recorded(t, text, "c1", 1, rollout.RolledBack)}, []string{"c0"}},
		"there is no rival":       {records{"c0": recorded(t, text, "c0", 0, rollout.Aborted)}, []string{"c0"}},
	} {
		t.Run(name, func(t *testing.T) {
			s, takeovers := remembering(t, c.found)
			answer(s, rollout.ActivityLocate, func(rollout.UndoRequest) rollout.Located {
				return rollout.Located{Loaded: rollout.Loaded{Installation: "ours"}, First: []rollout.Cluster{{Name: "c0"}, {Name: "c1"}}}
			})

			undoFromRecords(s)

			require.Equal(t, []string{"c0/web", "c0/db"}, undone(s.result()))
			var takenIn []string
			for _, request := range *takeovers {
				takenIn = append(takenIn, request.Cluster.Name)
				require.Len(t, request.Ousted, len(c.found["c0"].Rivals))
			}
			require.Equal(t, c.takenIn, takenIn)
		})
	}
}

func TestAUsedKeyStartsNothingAndTakesNothingOver(t *testing.T) {
	text := twoTiers + c1ThenC0
	open := recorded(t, text, "c1", 0, "")
	digest := open.Account.Outline.Digest

	s, takeovers := remembering(t, records{"c1": open, "c0": {Keyed: &rollout.Ending{State: rollout.Completed, PlanDigest: digest}}})
	require.Equal(t, rollout.Completed, s.runPlan(text).State)
	require.Empty(t, s.fleet.Moves())
	require.Empty(t, *takeovers)

	s, _ = remembering(t, records{"c0": {Keyed: &rollout.Ending{State: rollout.Completed, PlanDigest: "another"}}})
	s.ExecuteWorkflow(rollout.WorkflowRollout, text, nil)
	require.ErrorContains(t, s.GetWorkflowError(), "with another plan: use a new key")
}

func TestACanaryThatWasPromotedIsNotTakenBackToItsShare(t *testing.T) {
	const text = planHead + `  - {name: web, workloads: {names: [deployment/web], strategy: Canary, images: {app: "app:2"}}}
steps:
  - {name: tenth, extendTo: [c0], capacity: {incumbent: 90, contender: 10}, after: [{approval: go}]}
  - {name: all}
`
	s, _ := remembering(t, records{"c0": recorded(t, text, "c0", 0, "")})
	var atApproval rollout.Status
	s.at(time.Hour, func() { atApproval = s.status() })
	s.send(2*time.Hour, rollout.Approve, rollout.Control{})

	require.Equal(t, rollout.Completed, s.runPlan(text).State)
	require.Equal(t, rollout.Waiting, atApproval.State)
	require.Equal(t, rollout.Pending, atApproval.Clusters[0].Tiers[0].Phase)
}

func TestARolloutThatHasBeenTakenOverEndsWithoutCleaningUp(t *testing.T) {
	s, _ := remembering(t, records{})
	answer(s, rollout.ActivitySurvey, func(rollout.AwaitRequest) rollout.Sighting {
		return rollout.Sighting{Survey: rollout.Survey{Failure: rollout.TakenOver(rollout.Runner{User: "ada"})}}
	})
	cleanups, unlocks := s.panicIn(rollout.ActivityCleanup), s.panicIn(rollout.ActivityUnlock)

	status := s.run("onFailure: Rollback\n" + oneStep)

	require.Equal(t, rollout.Aborted, status.State)
	require.Contains(t, status.Reason, "has taken the rollout over: ada")
	require.Zero(t, cleanups.Load()+unlocks.Load())
}

// continueAsNewSoon ends the first run in the pause after its first failed try.
func (s *scene) continueAsNewSoon() {
	s.at(time.Second, func() {
		s.SetContinueAsNewSuggested(true)
		s.SignalWorkflow(string(rollout.Resume), nil)
	})
}

func TestTheFailedTriesOfATakeoverAddUpAcrossRuns(t *testing.T) {
	text := twoTiers + c1ThenC0
	tries := 0
	failing := func() *scene {
		s, _ := remembering(t, records{"c1": recorded(t, text, "c1", 0, "")})
		answer(s, rollout.ActivityTakeOver, func(rollout.TakeOverRequest) bool {
			tries++
			return false
		})
		return s
	}
	first, next := failing(), failing()
	first.continueAsNewSoon()
	first.ExecuteWorkflow(rollout.WorkflowRollout, text, nil)
	next.ExecuteWorkflow(rollout.WorkflowRollout, nil, first.carried())

	require.ErrorContains(t, next.GetWorkflowError(), "keep changing hands")
	require.Equal(t, 10, tries)
}

func TestTheNextRunBarsARivalWhoseLocksTheLastHasTaken(t *testing.T) {
	text := twoTiers + c1ThenC0
	open := recorded(t, text, "c1", 0, "")
	first, _ := remembering(t, records{"c1": open})
	answer(first, rollout.ActivityTakeOver, func(rollout.TakeOverRequest) bool { return false })
	first.continueAsNewSoon()
	first.ExecuteWorkflow(rollout.WorkflowRollout, text, nil)

	barred := []rollout.Barred{{Installation: "lost", ID: "earlier"}}
	next, takeovers := remembering(t, records{"c1": {Account: open.Account, Entries: open.Entries, Barred: barred}})
	next.send(time.Hour, rollout.Abort, rollout.Control{})
	next.ExecuteWorkflow(rollout.WorkflowRollout, nil, first.carried())

	require.Len(t, *takeovers, 2)
	require.Equal(t, "lost", (*takeovers)[0].Ousted[0].Installation)
}
