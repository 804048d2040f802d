//go:build realnodes && linux

package clusterapi_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// allow sets a field of clusterAPI in each pool of the plan.
func (r *rig) allow(field string) {
	for i, pool := range r.pools {
		r.pools[i] = strings.Replace(pool, "clusterAPI: {", "clusterAPI: {"+field+": true, ", 1)
	}
}

func TestAMachineTemplateThatDoesNotExistIsNamed(t *testing.T) {
	r := newRig(t)
	r.twoZones()
	r.cloud.SetVersion(3)
	r.refuses("its TestMachineTemplate does not exist")
}

func TestAHookOrARuleThatTheDrainWouldBypassIsRefusedUnlessThePlanAllowsIt(t *testing.T) {
	const (
		hook       = `{"metadata": {"annotations": {"pre-drain.delete.hook.machine.cluster.x-k8s.io/backup": %s}}}`
		inTemplate = `{"spec": {"template": ` + hook + `}}`
	)
	r := newRig(t)
	r.twoZones()
	r.cloud.Patch("MachineDeployment", inTemplate, `"backup-controller"`)
	r.cloud.Create("MachineDrainRule", "agents", `{"drain": {"behavior": "Skip"}, "pods": [{"selector": {"matchLabels": {"app": "agent"}}}]}`)
	r.cloud.Create("MachineDrainRule", "web-last", `{"drain": {"behavior": "Drain", "order": 100},
		"pods": [{"selector": {"matchLabels": {"app": "web"}}}]}`)
	r.cloud.Publish()
	r.refuses("has the hook pre-drain.delete.hook.machine.cluster.x-k8s.io/backup")
	r.allow("ignorePreDrainHooks")
	r.refuses("by MachineDrainRule web-last, pod " + r.Namespace + "/web-")
	r.allow("ignoreDrainRules")

	run := r.roll()
	r.waitsFor("Waiting for pre-drain hooks")
	r.cloud.Patch("MachineDeployment", inTemplate, "null")
	// A template no longer reaches a Machine that is being deleted, so the hook's owner lifts it there.
	r.cloud.Patch("Machine", hook, "null")
	run.RequireExit(0)
	assert.Len(t, r.cloud.Retired(), 2)
}
