package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheExampleNodeActionsLoad(t *testing.T) {
	path, err := filepath.Abs("../examples/settings/node-actions.yaml")
	require.NoError(t, err)
	isolate(t)
	settings, err := load(t, "--config", path)
	require.NoError(t, err)
	require.Len(t, settings.NodeActions, 3)
	assert.Equal(t, "sh", settings.NodeActions[0].Job.Command[0])
	assert.Equal(t, "v1.35.0", settings.NodeActions[2].DoneWhen.KubeletVersion)
}

func TestBadNodeActionsAndAWSSettingsAreRefused(t *testing.T) {
	isolate(t)
	path := filepath.Join(t.TempDir(), "settings.yaml")
	for text, want := range map[string]string{
		"nodeActions: [{name: a}]":                                            "command: needs a program",
		"nodeActions: [{name: a, command: [b], job: {image: c}}]":             "can't be combined",
		"nodeActions: [{name: a, job: {command: [b]}}]":                       "job.image: is required",
		"nodeActions: [{name: a, job: {image: b, namespace: Kube}}]":          "is not a namespace",
		"nodeActions: [{name: a, command: [b], doneWhen: {}}]":                "needs kubeletVersion",
		"nodeActions: [{name: a, command: [b], doneWhen: {selector: 'a b'}}]": "is not a label selector",
		"clusters: [{name: a, aws: {region: US West}}]":                       "is not a region",
		"clusters: [{name: a, aws: {roleARN: stagger}}]":                      "is not a role's ARN",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := load(t, "--config", path)
		assert.ErrorContains(t, err, want, text)
	}
}
