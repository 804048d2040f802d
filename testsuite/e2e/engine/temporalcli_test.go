package engine_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
)

func startWithCLI(s *harness.Stagger, input ...string) {
	s.TemporalCLI(append([]string{"workflow", "start", "--type", "Rollout", "--task-queue", s.Name, "--workflow-id", s.Name}, input...)...)
}

func workflowCLI(s *harness.Stagger, args ...string) string {
	return s.TemporalCLI(append(append([]string{"workflow"}, args...), "--workflow-id", s.Name)...).Stdout()
}

func TestTheTemporalCLIAloneRunsARollout(t *testing.T) {
	for form, input := range map[string]func(*testing.T, *harness.Stagger, string) []string{
		"JSON": func(t *testing.T, s *harness.Stagger, path string) []string {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			converted, err := yaml.YAMLToJSON(text)
			require.NoError(t, err)
			return []string{"--input-file", s.File("plan.json", string(converted))}
		},
		"YAML": func(_ *testing.T, _ *harness.Stagger, path string) []string {
			return []string{"--input-file", path, "--input-meta", "encoding=binary/plain"}
		},
	} {
		t.Run(form, func(t *testing.T) {
			s, ref := served(t, 1)
			startWithCLI(s, input(t, s, s.Plan(job("app:2", "afterFirstWave: [{approval: first}]")))...)
			waitApproval(s, "first")

			workflowCLI(s, "signal", "--name", "pause", "--input", "17")
			workflowCLI(s, "signal", "--name", "approve", "--input", `{"approve":"first"}`)
			workflowCLI(s, "signal", "--name", "approve", "--input", `{"approval":"first","by":"oncall"}`)
			var answer struct{ QueryResult []rollout.Status }
			require.NoError(t, json.Unmarshal([]byte(workflowCLI(s, "query", "--type", "status", "-o", "json")), &answer))
			status := answer.QueryResult[0]
			require.Equal(t, rollout.Paused, status.State)
			require.True(t, status.Controls[1].Refused)
			require.Equal(t, "oncall", status.Controls[2].By)
			require.Contains(t, workflowCLI(s, "metadata"), "**Progress in ")

			require.Contains(t, workflowCLI(s, "update", "execute", "--name", "resume"), "resumed")
			require.Contains(t, workflowCLI(s, "result"), `"Completed"`)
			ref.Require(t, jobRules(s)...)
		})
	}
}

func TestTheWorkflowRefusesABadPlanItself(t *testing.T) {
	s, ref := served(t, 1)
	startWithCLI(s, "--input-file", s.Plan(job("app:2", "progresTimeout: 1m")), "--input-meta", "encoding=binary/plain")

	err := s.Temporal.Client.GetWorkflow(t.Context(), s.Name, "").Get(t.Context(), nil)
	require.ErrorContains(t, err, "progressTimeout")
	require.ErrorContains(t, err, rollout.ErrorRefused)
	ref.Require(t, referee.Untouched(ingesters), referee.NoLitter(s.Name))
}

func TestCancellingTheWorkflowAborts(t *testing.T) {
	s, ref := served(t, 1)
	holdStarts(s)
	run := s.Start("run", s.Plan(job("app:2", "")))
	waitInFlight(s, 1)

	workflowCLI(s, "cancel")

	require.Contains(t, run.RequireExit(1).Output(), "cancelled")
	ref.Require(t, referee.NoLitter(s.Name), referee.DisruptedAtMost(ingesters, 1))
}
