package config_test

import (
	"os"
	"os/exec"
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

// The clouds' programs are stand-ins here, so this shows only what each action would ask of them.
func TestEachExampleActionForAMigrationNamesItsOwnMachine(t *testing.T) {
	path, err := filepath.Abs("../examples/settings/remove-machines.yaml")
	require.NoError(t, err)
	isolate(t)
	settings, err := load(t, "--config", path)
	require.NoError(t, err)
	programs := t.TempDir()
	const standIn = "#!/bin/sh\ncase $3 in describe) echo projects/1/zones/z/instanceGroupManagers/old-grp;; *) echo \"$@\";; esac\n"
	for _, name := range []string{"aws", "gcloud", "az"} {
		require.NoError(t, os.WriteFile(filepath.Join(programs, name), []byte(standIn), 0o700))
	}
	want := []struct{ providerID, asks string }{
		{"aws:///z/i-1", "--instance-id i-1 --should-decrement-desired-capacity"},
		{"gce://shop/z/old-1", "delete-instances old-grp --instances old-1 --project shop --zone z"},
		{"", "delete-machines --resource-group rg --cluster-name prod --nodepool-name old --machine-names aks-old-1-vmss0"},
	}
	require.Len(t, settings.NodeActions, len(want))
	for i, action := range settings.NodeActions {
		command := exec.CommandContext(t.Context(), action.Command[0], action.Command[1:]...)
		command.Env = []string{
			"PATH=" + programs + ":/usr/bin:/bin", "STAGGER_PROVIDER_ID=" + want[i].providerID, "STAGGER_NODE=aks-old-1-vmss0",
			"STAGGER_ZONE=z", "STAGGER_CLUSTER=prod", "AKS_RESOURCE_GROUP=rg",
		}
		said, err := command.CombinedOutput()
		require.NoError(t, err, "%s", said)
		assert.Contains(t, string(said), want[i].asks, action.Name)
	}
}

func TestBadNodeActionsAndAWSSettingsAreRefused(t *testing.T) {
	isolate(t)
	path := filepath.Join(t.TempDir(), "settings.yaml")
	for text, want := range map[string]string{
		"placeholders: {namespace: Kube}":                                     "is not a namespace",
		`placeholders: {image: ""}`:                                           "image: is empty",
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
