package clusterapi

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

func TestAnOldMachineThatIsNotAvailableIsNotTakenForDown(t *testing.T) {
	s := upgrade(t)
	s.machines[0].Status.Conditioned = decode[Conditioned](t, `{"conditions": [{"type": "Available", "status": "False"}]}`)
	assert.False(t, judged(t, s, goal{}).Members[0].Starting, "outdated")
	s.finish()
	assert.True(t, judged(t, s, goal{}).Members[0].Starting, "up to date")
	assert.False(t, judged(t, s, goal{joinedBefore: time.Now()}).Members[0].Starting, "past olderThan")
}

func TestAGoalReplacesWhatTheTierDoes(t *testing.T) {
	outdated := pool.Member{ID: "m", Outdated: true}
	assert.True(t, goal{}.replaces(outdated))
	assert.False(t, goal{}.replaces(pool.Member{ID: "m"}))
	assert.False(t, goal{}.replaces(pool.Member{ID: "m", Outdated: true, Leaving: true}))
	assert.False(t, goal{skip: []string{"m"}}.replaces(outdated))
	assert.True(t, goal{undo: true, baseline: &pool.Baseline{}}.replaces(outdated))
	assert.False(t, goal{undo: true, baseline: &pool.Baseline{Outdated: []string{"m"}}}.replaces(outdated))
	assert.False(t, goal{undo: true}.replaces(outdated))
}

func TestAMissingTemplateIsRefusedUntilTheDeploymentChangesAgain(t *testing.T) {
	s := upgrade(t)
	s.finish()
	s.deployment.Status.Conditioned = decode[Conditioned](t, `{"conditions": [{"type": "ScalingUp", "status": "False", "observedGeneration": 2,
		"message": "Scaling up would be blocked because AWSMachineTemplate does not exist"}]}`)
	assert.Empty(t, judged(t, s, goal{}).Refusal, "nothing is to be replaced")
	s.deployment.Status.ObservedGeneration = 1
	assert.Contains(t, judged(t, s, goal{}).Refusal, "its AWSMachineTemplate does not exist")
	s.deployment.Metadata.Generation = 3
	assert.Empty(t, judged(t, s, goal{}).Refusal)
}

func TestARollbackWaitsForTheEarlierTemplateUnlessThatCannotComeBack(t *testing.T) {
	const (
		present      = "version v1.35.0, infrastructureRef new, bootstrap join, failureDomain a"
		otherImage   = "version v1.35.0, infrastructureRef old, bootstrap join, failureDomain a"
		otherDomain  = "version v1.35.0, infrastructureRef new, bootstrap join, failureDomain b"
		earlierMinor = "version v1.34.3, infrastructureRef new, bootstrap join, failureDomain a"
	)
	topology := func(s *state) { s.setTopology("v1.35.0") }
	skipChecks := func(s *state) { s.deployment.Metadata.Annotations[skipChecksAnnotation] = allChecks }
	for name, c := range map[string]struct {
		earlier              []string
		edit                 func(*state)
		revert, irreversible string
	}{
		"it is back":                   {earlier: []string{present}},
		"it is not back yet":           {earlier: []string{otherImage}, revert: "back to " + otherImage},
		"there were several":           {earlier: []string{otherImage, earlierMinor}, irreversible: "several versions"},
		"an earlier minor":             {earlier: []string{earlierMinor}, irreversible: kubeadmSkewCheck},
		"an earlier minor, unchecked":  {earlier: []string{earlierMinor}, edit: skipChecks, revert: "back to " + earlierMinor},
		"a topology's template":        {earlier: []string{otherImage}, edit: topology, irreversible: "a new name"},
		"a topology's failure domain":  {earlier: []string{otherDomain}, edit: topology, revert: "back to " + otherDomain},
		"a topology's earlier version": {earlier: []string{earlierMinor}, edit: func(s *state) { topology(s); skipChecks(s) }, irreversible: "can't go back"},
		"an earlier minor that is back": {
			earlier: []string{earlierMinor}, irreversible: kubeadmSkewCheck,
			edit: func(s *state) { s.deployment.Spec.Template.Spec.Version = "v1.34.3" },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := upgrade(t)
			if c.edit != nil {
				c.edit(&s)
			}
			group := judged(t, s, goal{undo: true, baseline: &pool.Baseline{Earlier: rollout.Pack(c.earlier)}})
			requireSays(t, group.Revert, c.revert)
			requireSays(t, group.Irreversible, c.irreversible)
			assert.Empty(t, group.Refusal, "a refusal would keep the other pools from their rollback")
		})
	}
}
