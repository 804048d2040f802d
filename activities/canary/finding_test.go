package canary

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func contenderCrashes(s *site) { crash(s.contender) }

func incumbentCrashes(s *site) { crash(s.incumbent) }

func contenderStarts(s *site) { s.contender.Places[0].Health = kube.Health{Why: "is not ready"} }

func TestWhatBecomesOfAMoveInFlight(t *testing.T) {
	const grow = "deployment/web/scale/contender/4"
	// In the first the move is due, and in the other two a move that is not.
	dueAgain, waiting, arrived := halved(forward), halved(half).after(contenderStarts), halved(half)
	halted := halved(forward)
	halted.Memo = rollout.Pack(memo{Reverted: grow})
	for behaviour, c := range map[string]struct {
		site   *site
		flight rollout.Flight
		want   fate
	}{
		"it is over once nothing is waited for":         {arrived, rollout.Flight{}, over},
		"it lasts while the course waits":               {waiting, rollout.Flight{}, underWay},
		"also if its start's answer was lost":           {waiting, rollout.Flight{Unconfirmed: true}, underWay},
		"but not for an earlier goal":                   {waiting, rollout.Flight{ForEarlierGoal: true}, over},
		"it never began if it is unconfirmed and due":   {dueAgain, rollout.Flight{Unconfirmed: true}, neverBegan},
		"it was reverted if it is confirmed and due":    {dueAgain, rollout.Flight{}, reverted},
		"which is no fault for an earlier goal":         {dueAgain, rollout.Flight{ForEarlierGoal: true}, over},
		"it stays reverted while the rollout is halted": {halted, rollout.Flight{Failed: true}, reverted},
		"a resume ends it, so that it is made again":    {halted, rollout.Flight{}, over},
	} {
		c.flight.ID = grow
		found := c.site.found(t)
		assert.Equal(t, c.want, found.fateOf(c.flight), behaviour)
		if c.want == neverBegan || c.want == reverted {
			assert.True(t, found.needsLiveState(&c.flight), behaviour)
		}
	}
}

func TestWhichHopelessPodFailsTheRollout(t *testing.T) {
	stale := func(s *site) { s.contender.Object.SetAnnotations(nil) }
	refilled := func(s *site) { s.incumbent = running("web", "app:2", 4) }
	for behaviour, c := range map[string]struct {
		site *site
		want string
	}{
		"the contender's at a step":                    {halved(half).after(contenderCrashes), "web-contender-0"},
		"also while another move is due":               {halved(forward).after(contenderCrashes), "web-contender-0"},
		"not one with the template of a replaced plan": {halved(half).after(contenderCrashes, stale), ""},
		"not the contender's in a rollback":            {halved(back).after(contenderCrashes), ""},
		"not that of an incumbent without the change":  {halved(half).after(incumbentCrashes), ""},
		"that of a promoted incumbent":                 {halved(forward).after(promote, refilled, incumbentCrashes), "web-0"},
		"also if somebody else gave it the change":     {untouched(forward).after(hasChange, incumbentCrashes), "web-0"},
	} {
		name := ""
		if pod, _ := c.site.found(t).hopelessPod(); pod != nil {
			name = pod.Name
		}
		assert.Equal(t, c.want, name, behaviour)
	}
}

func TestMonitoringNamesWhatSomebodyHasTakenApart(t *testing.T) {
	for want, harm := range map[string]func(*finding){
		"":                                      func(*finding) {},
		"the contender has been deleted":        func(f *finding) { f.contender = nil },
		"the contender has been scaled to zero": func(f *finding) { f.facts.contender.replicas = 0 },
		"the incumbent has been scaled down":    func(f *finding) { f.facts.incumbent.replicas = 1 },
		"the weights in httproute/web have been changed": func(f *finding) {
			f.facts.weights = plan.Shares{Incumbent: 100}
		},
		"the incumbent has been resumed, or a side's Service has been changed": func(f *finding) { f.facts.fenced = false },
	} {
		found := halved(half).found(t)
		found.base.Route = "web"
		found.facts.routed, found.facts.split, found.facts.fenced = true, true, true
		found.facts.weights = half.Traffic
		harm(&found)
		assert.Equal(t, want, found.damage())
	}
}

func TestACleanupLeavesACanaryOnlyIfTheIncumbentCannotTakeOver(t *testing.T) {
	starts := func(s *site) { s.incumbent.Places[1].Health = kube.Health{Why: "is not ready"} }
	halted := func(s *site) { s.Goal.Withdraw = true }
	for behaviour, c := range map[string]struct {
		site *site
		// why is "" if the cleanup goes on.
		why string
	}{
		"a healthy incumbent takes over":         {halved(half).after(scaledTo(4)), ""},
		"a crashing contender is no reason":      {halved(half).after(scaledTo(4), contenderCrashes), ""},
		"a crashing incumbent is":                {halved(half).after(scaledTo(4), incumbentCrashes), "removing it waits for web-0"},
		"but not while its other pods may start": {halved(half).after(scaledTo(4), incumbentCrashes, starts), ""},
		"a halted rollback keeps its cover":      {halved(back).after(promote, halted), "it has the earlier template"},
	} {
		found := c.site.after(leaving).found(t)
		assert.Equal(t, c.why != "", found.mustStay(), behaviour)
		assert.Contains(t, found.whyLeft(), c.why, behaviour)
	}
}

func TestOnlyTheWaitForTheTrafficCountsAgainstNoTimeout(t *testing.T) {
	found := halved(half).after(contenderStarts).found(t)
	found.facts.moving = "the traffic"
	var survey rollout.Survey

	found.offer(&survey)
	assert.Equal(t, &rollout.Blocker{WaitsFor: "web-contender-0 to be available; it is not ready"}, survey.Blocker)

	found.due = found.facts.awaitTraffic()
	found.offer(&survey)
	assert.Equal(t, &rollout.Blocker{WaitsFor: "the traffic", Patient: true}, survey.Blocker)
}
