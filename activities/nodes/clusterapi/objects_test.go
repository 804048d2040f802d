package clusterapi

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/nodes/pool"
)

func TestAMachineIsOutdatedByConditionOrRevisionAndBlockedUntilItsSetStopsCreating(t *testing.T) {
	const stale = `[{"type": "UpToDate", "status": "False", "reason": "NotUpToDate"}]`
	var deployment machineDeployment
	deployment.Metadata.Annotations = map[string]string{revisionAnnotation: "10"}
	for name, c := range map[string]struct {
		status, revision, disabled string
		outdated, blocked          bool
	}{
		"current":                   {`{}`, "10", "false", false, false},
		"an older revision":         {`{}`, "9", "true", true, false},
		"a set that still creates":  {`{}`, "9", "", true, true},
		"the condition of v1beta2":  {`{"conditions": ` + stale + `}`, "", "true", true, false},
		"the condition of v1beta1":  {`{"v1beta2": {"conditions": ` + stale + `}}`, "", "true", true, false},
		"a condition from before":   {`{"conditions": ` + stale + `}`, "10", "false", true, true},
		"an update in place, begun": {`{"conditions": [{"type": "UpToDate", "status": "False", "reason": "Updating"}]}`, "10", "false", false, false},
	} {
		var m machine
		require.NoError(t, json.Unmarshal([]byte(c.status), &m.Status))
		var set machineSet
		set.Metadata.Annotations = map[string]string{revisionAnnotation: c.revision, disableCreateAnnotation: c.disabled}
		member := m.member(deployment, &set, pool.Nodes{})
		assert.Equal(t, [2]bool{c.outdated, c.blocked}, [2]bool{member.Outdated, member.BlockedBy != ""}, name)
	}
}

func TestADeploymentOfAPausedClusterIsRefusedUnderV1beta1Too(t *testing.T) {
	var object unstructured.Unstructured
	require.NoError(t, json.Unmarshal([]byte(`{"spec": {"strategy": {"type": "OnDelete"}},
		"status": {"v1beta2": {"conditions": [{"type": "Paused", "status": "True"}]}}}`), &object.Object))
	deployment, err := pool.Decode[machineDeployment](&object)
	require.NoError(t, err)
	assert.Contains(t, deployment.refusal("v1beta1"), "paused")
}

func TestAMachineStartsUntilItIsAvailableAndIsHopelessOnceItHasFailed(t *testing.T) {
	const failure = `"deprecated": {"v1beta1": {"failureMessage": "no image"}}`
	for name, c := range map[string]struct {
		status             string
		starting, hopeless bool
		trouble            string
	}{
		"a release without the condition": {status: `"phase": "Running"`},
		"available":                       {status: `"conditions": [{"type": "Available", "status": "True"}]`},
		"a gate": {
			status: `"conditions": [{"type": "Available", "status": "False"},
				{"type": "Ready", "status": "False", "message": "* One: shut\n* Two:\n  * Part: shut"}]`,
			starting: true, trouble: "Ready: One: shut; Two: Part: shut",
		},
		"minReadySeconds under v1beta1": {
			status:   `"v1beta2": {"conditions": [{"type": "Available", "status": "False", "reason": "WaitingForMinReadySeconds"}]}`,
			starting: true, trouble: "it has not been Ready for minReadySeconds yet",
		},
		"the phase Failed":             {status: `"phase": "Failed", "failureMessage": "no image"`, hopeless: true, trouble: "no image"},
		"a failure with no such phase": {status: `"phase": "Provisioning", ` + failure, hopeless: true, trouble: "no image"},
		"a failure that has passed":    {status: failure + `, "conditions": [{"type": "Available", "status": "True"}]`},
	} {
		member := decode[machine](t, `{"status": {`+c.status+`}}`).member(machineDeployment{}, nil, pool.Nodes{})
		assert.Equal(t, [2]bool{c.starting, c.hopeless}, [2]bool{member.Starting, member.Hopeless}, name)
		assert.Equal(t, c.trouble, member.Trouble, name)
	}
}

func TestATemplateIsSpelledAsInStoredBaselines(t *testing.T) {
	spelled := upgrade(t).deployment.Spec.Template.String()
	assert.Equal(t, "version v1.35.0, infrastructureRef new, bootstrap join, failureDomain a", spelled)
	assert.Equal(t, "v1.35.0", versionIn(spelled))
	assert.Empty(t, versionIn("infrastructureRef new"))
}
