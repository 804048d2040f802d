package clusterapi

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestADeploymentWithNothingOutdatedWaitsForWhatItsTopologyAsks(t *testing.T) {
	for name, c := range map[string]struct {
		topology, wanted, running, step, reconciled string
		waitsFor, warning                           string
	}{
		"it has it all":     {topology: "v1.35.0", wanted: "v1.35.0", running: "v1.35.0", reconciled: `"observedGeneration": 2`},
		"an unseen change":  {topology: "v1.35.0", wanted: "v1.35.0", running: "v1.35.0", reconciled: `"observedGeneration": 1`, waitsFor: "to see the change"},
		"a failure":         {topology: "v1.35.0", reconciled: `"reason": "ReconcileFailed", "message": "a bad patch"`, waitsFor: "a bad patch"},
		"nothing has begun": {topology: "v1.36.0", wanted: "v1.35.0", running: "v1.35.0", waitsFor: "to reach version v1.36.0"},
		"the control plane": {topology: "v1.36.0", wanted: "v1.36.0", running: "v1.35.0", waitsFor: "to reach version v1.36.0"},
		"others go first":   {topology: "v1.36.0", wanted: "v1.36.0", running: "v1.36.0", waitsFor: concurrencyAnnotation},
		"it is deferred":    {topology: "v1.36.0", wanted: "v1.36.0", running: "v1.36.0", reconciled: `"message": "upgrade deferred"`, waitsFor: "deferred"},
		"a step":            {topology: "v1.37.0", wanted: "v1.35.0", running: "v1.35.0", step: "v1.35.0", warning: "run the plan again"},
	} {
		t.Run(name, func(t *testing.T) {
			s := upgrade(t)
			s.finish()
			s.setTopology(c.topology)
			s.setControlPlane(c.wanted, c.running)
			s.cluster.Metadata.Annotations = map[string]string{upgradeStepAnnotation: c.step}
			if c.reconciled != "" {
				s.cluster.Status = decode[Conditioned](t, `{"conditions": [{"type": "TopologyReconciled", `+c.reconciled+`}]}`)
			}
			group := judged(t, s, goal{})
			requireSays(t, group.WaitsFor, c.waitsFor)
			requireSays(t, strings.Join(group.Warnings, "\n"), c.waitsFor+c.warning)
			assert.Empty(t, judged(t, s, goal{undo: true}).WaitsFor, "a rollback doesn't wait for an upgrade")
		})
	}
}
