package aws

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALingeringInstanceIsRetiredUnlessItsPodsAreStillAtStake(t *testing.T) {
	for name, c := range map[string]struct {
		id                string
		state             types.LifecycleState
		cordoned, retired bool
	}{
		"its connections may be draining":      {"old", "Terminating", true, false},
		"a hook holds it":                      {"old", "Terminating:Wait", true, true},
		"the hook has let go":                  {"old", "Terminating:Proceed", true, true},
		"it is retained":                       {"old", "Terminating:Retained", true, true},
		"a hook holds it, undrained":           {"new", "Terminating:Wait", false, false},
		"it is retained, undrained, outdated":  {"old", "Terminating:Retained", false, false},
		"it is retained, and isn't to be gone": {"new", "Terminating:Retained", false, true},
	} {
		s := sceneOf(c.id)
		s.Instances[0].LifecycleState, s.nodes[0].Spec.Unschedulable = c.state, c.cordoned
		group := s.read(t)
		require.Len(t, group.Members, 1, name)
		assert.True(t, group.Members[0].Leaving, name)
		assert.Equal(t, c.retired, group.Members[0].Retired, name)
		assert.Equal(t, 1, group.Missing, name)
	}
}

func TestAWaitNamesTheHooksOfItsTransitionIfTheyMayBeRead(t *testing.T) {
	s := sceneOf("new", "old")
	s.Instances[0].LifecycleState, s.Instances[1].LifecycleState = "Pending:Wait", "Terminating:Wait"
	assert.Equal(t, "AWS holds it in Pending:Wait for a lifecycle hook", s.read(t).Members[0].Trouble)
	s.hooks = hooks{launch: []string{"warm"}, termination: []string{"logs", "drain"}}
	members := s.read(t).Members
	assert.Equal(t, "AWS holds it in Pending:Wait for the lifecycle hook warm", members[0].Trouble)
	assert.Equal(t, "AWS holds it in Terminating:Wait for one of the lifecycle hooks logs, drain", members[1].Trouble)
}
