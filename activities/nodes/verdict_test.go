package nodes

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func spellSurvey(survey rollout.Survey) string {
	switch {
	case survey.Failure != nil:
		return "fails: " + survey.Failure.Error()
	case survey.Irreversible != "":
		return "irreversible: " + survey.Irreversible
	case survey.Done:
		return "done"
	case survey.Blocker == nil:
		return "goes on"
	case survey.Blocker.Patient:
		return "waits patiently for " + survey.Blocker.WaitsFor
	}
	return "waits for " + survey.Blocker.WaitsFor
}

func TestWhenATierIsDoneBlockedOrRefused(t *testing.T) {
	undo := rollout.Goal{Undo: true}
	rolled := func(group pool.Group, goal rollout.Goal, others ...pool.Group) scene {
		return scene{members: members(current("new", "a")), gone: []string{"1"}, group: group, goal: goal, others: others}
	}
	final := pool.Group{Irreversible: "it keeps no version"}
	for name, c := range map[string]struct {
		scene
		want string
	}{
		"all is up to date":             {rolled(pool.Group{}, rollout.Goal{}), "done"},
		"a surge that never came":       {rolled(pool.Group{Surplus: 1, Missing: 1}, rollout.Goal{}), "done"},
		"a machine is missing":          {rolled(pool.Group{Missing: 1}, rollout.Goal{}), "waits for pool p to recover: pool p lacks 1 machine"},
		"a new node is down":            {scene{members: members(current("new", "a", broken))}, "waits for pool p to recover: new is not ready"},
		"the one with a reason is told": {scene{members: members(current("1", "a", broken), current("2", "a", broken, failed))}, "waits for pool p to recover: 2 is not ready: no such image"},
		"a node is blocked":             {one(blocked), "waits for its provider's leave"},
		"somebody else removes a node":  {one(leaving), "waits for 1 to be removed"},
		"a pod is still stopping":       {scene{stopped: stoppedOn("1", false)}, "waits for a pod of Deployment ns/cdc to stop before its replacement starts"},
		"the provider waits":            {one().in(pool.Group{WaitsFor: "the controller"}), "waits for the controller"},
		"a refusal goes before that":    {one().in(pool.Group{WaitsFor: "the controller", Refusal: "no"}), "fails: pool p: p: no"},
		"but after the flights":         {scene{members: one().members, group: pool.Group{Refusal: "no"}, flights: flights(replacing("1"))}, "goes on"},
		"a group made anew":             {one().in(pool.Group{UID: "another"}), "fails: pool p: p: it is not the one that this rollout began with"},
		"a group of another cluster":    {scene{members: one(unjoined).members, unprepared: true}, "fails: pool p: p: none of its machines is a node of cluster here"},

		"a rollback waits for the revert":       {rolled(pool.Group{Revert: "somebody"}, undo), "waits patiently for somebody"},
		"but not in a group that is untouched":  {scene{members: one().members, group: pool.Group{Revert: "somebody"}, goal: undo}, "done"},
		"a rollback says what it can't undo":    {rolled(final, undo), "irreversible: pool p keeps 1 changed node: it keeps no version"},
		"after it has undone what it can":       {rolled(final, undo, pool.Group{ID: "q", Members: members(old("new2", "a"))}), "goes on"},
		"or at once, ahead of a configuration":  {rolled(final, rollout.Goal{Undo: true, Configuration: true}, pool.Group{ID: "q", Members: members(old("new2", "a"))}), "irreversible: pool p"},
		"on the way forward that doesn't count": {rolled(final, rollout.Goal{}), "done"},
	} {
		assert.Contains(t, spellSurvey(c.view().survey(nil)), c.want, name)
	}
}

func TestTheSurveyThatEndsAMoveOffersTheNext(t *testing.T) {
	s := scene{members: members(current("new", "a"), old("2", "b")), flights: flights(replacing("1"))}
	v, progress := s.view(), []rollout.Progress{s.flights[0].Completed()}
	v.land(progress)
	survey := v.survey(progress)
	assert.Equal(t, []string{"replace/2"}, idsOf(rollout.Admit(survey, nil, "zone a").Moves))
}

func TestABlipIsLookedAtAgainWhenItWouldCountAsBroken(t *testing.T) {
	assert.Equal(t, 20*time.Second, one(unreadyFor(10*time.Second)).view().survey(nil).Recheck)
}

func TestACheckupJudgesOnlyWhatTheRolloutHasBroughtAbout(t *testing.T) {
	for name, c := range map[string]struct {
		scene
		units, ailing int
	}{
		"an old node that is down":   {scene{members: members(current("1", "a", broken))}, 0, 0},
		"new nodes":                  {scene{members: members(current("new1", "a"), current("new2", "a", broken))}, 2, 1},
		"a new node that is due":     {scene{members: members(old("new", "a", broken))}, 0, 0},
		"a machine that is lacking":  {scene{group: pool.Group{Missing: 1}, gone: []string{"1"}}, 1, 1},
		"one that lacked from first": {scene{group: pool.Group{Missing: 1}}, 0, 0},
		"one that a surge asked for": {scene{group: pool.Group{Missing: 1, Surplus: 1}, gone: []string{"1"}}, 0, 0},
	} {
		checkup := c.view().checkup()
		assert.Equal(t, c.units, checkup.Units, name)
		assert.Len(t, checkup.Ailing, c.ailing, name)
	}
}

func TestThePreflightWarnsOfWhatWillGoOtherwiseThanPlanned(t *testing.T) {
	surge := plan.NodePools{MaxSurge: amount(1)}
	for want, s := range map[string]scene{
		"pool p: it spans zones, so it can't surge":             {members: one().members, spec: surge, group: pool.Group{WhyNoSurge: "it spans zones"}},
		"pool p: its provider adds no nodes, so it can't surge": {members: one().members, spec: plan.NodePools{MaxUnavailable: amount(0)}},
		"no zone label go last, one at a time: 1":               {members: members(old("1", ""), current("2", ""))},
		"never uncordoned: 1":                                   {members: members(old("1", "a", theirCordon), old("2", "a", drained))},
	} {
		var preview rollout.Preview
		s.view().previewGroups(&preview)
		if assert.Len(t, preview.Warnings, 1, want) {
			assert.Contains(t, preview.Warnings[0], want)
		}
	}
}

func TestPoolsThatOverlapAreRefusedOnce(t *testing.T) {
	both := members(old("1", "a"), old("2", "a"))
	var preview rollout.Preview
	due := scene{members: both, others: []pool.Group{{ID: "q", Members: both}}}.view().previewGroups(&preview)
	assert.Equal(t, []string{"1", "2"}, due)
	assert.Equal(t, []string{"1 is in both pool p and pool q; a node must be in one pool only"}, preview.Problems)
}
