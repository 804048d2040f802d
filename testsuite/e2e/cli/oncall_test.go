package cli_test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/starter/display"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func decoded[T any](t *testing.T, command *harness.Command) (document T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(command.Stdout()), &document))
	return document
}

func TestAHaltedRolloutTellsWhoStartedItWhatItChangesAndWhatARollbackWouldDo(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s)
	s.Worker()
	s.Setenv("CI_JOB_URL", "https://ci.example/jobs/7")
	s.Setenv("CI_COMMIT_SHA", "4f2a91c0d3e7aaaa")
	const startedBy = `Started by ada as \S+, CI job https://ci.example/jobs/7, commit 4f2a91c0d3e7, for "the fix"`
	run := s.Start("run", dbPlan(s, "app:crash", ""), "--by", "ada", "--reason", "the fix", "-o", "json").RequireExit(3)
	halted := decoded[rollout.Status](t, run)
	require.Equal(t, rollout.Halted, halted.State)
	require.Equal(t, "the fix", halted.StartedBy.Reason)

	report := s.Run("status", s.Name).Stdout()
	require.Regexp(t, `Halted  since \d`, report)
	require.Regexp(t, startedBy, report)
	require.Contains(t, report, "db: statefulset/db in namespace "+s.Namespace+"\n    containers[app].image: app:1 → app:crash\n")
	require.Regexp(t, `in namespace `+s.Namespace+`, node \S+, image app:crash\n`, report)
	require.Contains(t, report, "✗ db")
	require.NotContains(t, report, "waits for")
	require.Contains(t, s.Run("locks").Stdout(), `for "the fix"`)

	// The web UI draws a child as its workflow has ended.
	leg := s.Name + "/" + halted.Clusters[0].Name + "/db/1"
	var failed *temporal.ApplicationError
	require.ErrorAs(t, s.Temporal.Client.GetWorkflow(t.Context(), leg, "").Get(t.Context(), nil), &failed)
	require.Contains(t, failed.Message(), "image app:crash")
	described, err := s.Temporal.Client.DescribeWorkflowExecution(t.Context(), leg, "")
	require.NoError(t, err)
	require.Equal(t, enums.WORKFLOW_EXECUTION_STATUS_FAILED, described.GetWorkflowExecutionInfo().GetStatus())

	printed := s.File("printed.yaml", s.Run("status", s.Name, "-o", "plan").Stdout())
	require.Contains(t, s.Start("run", printed).RequireExit(3).Stderr(), "Reattaching")

	require.Regexp(t, `(?s)1\. db in .*app:crash → app:1.*0 of 2 units finished, and 1 begun`, s.Run("rollback", s.Name, "--dry-run").Stdout())
	require.Equal(t, rollout.Halted, s.Status(s.Name).State)
	require.Equal(t, map[string]int{"app:1": 1, "app:crash": 1}, images(t, s))

	// Somebody with only a kubeconfig learns of it from the cluster.
	elsewhere := s.NewRunner()
	require.Regexp(t, regexp.QuoteMeta(s.Name)+` is not open here, but has held locks .*\n +`+startedBy, elsewhere.Run("status").Stdout())
	require.Regexp(t, startedBy, elsewhere.Start("status", s.Name).RequireExit(2).Stderr())
	fromRecords := decoded[rollout.UndoPreview](t, elsewhere.Run("rollback", s.Name, "--dry-run", "-o", "json"))
	require.Len(t, fromRecords.Undone, 1)
	require.Equal(t, "db", fromRecords.Undone[0].Tier)

	s.Run("rollback", s.Name)
	tier := s.WaitState(s.Name, rollout.RolledBack).Clusters[0].Tiers[0]
	require.Equal(t, [2]int{1, 1}, [2]int{tier.Done, tier.Units}, "the rollback has undone one pod of the two")
}

func TestHistoryListsANamesRolloutsAndTheLinkOpensOnTheProgress(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	deploy(s)
	serve(s)
	s.Run("run", dbPlan(s, "app:2", ""), "--reason", "the second")
	require.Contains(t, s.Run("rollback", s.Name, "--dry-run").Stdout(), "app:2 → app:1")
	s.Run("rollback", s.Name, "--by", "oncall", "--reason", "too slow")
	require.Contains(t, s.Start("rollback", s.Name, "--dry-run").RequireExit(2).Stderr(), "rolled back already")
	s.Start("run", dbPlan(s, "app:3", atApproval)).WaitLine("Next: stagger approve")

	require.Regexp(t, `^STARTED .*\n.* Waiting .* app:1 → app:3 .*\n.* RolledBack .* oncall as .*"too slow"\n.* Completed .* app:1 → app:2 .*"the second"\n$`,
		s.Run("history", s.Name).Stdout())
	limited := s.Run("history", s.Name, "--limit", "2", "-o", "json")
	require.Len(t, decoded[[]rollout.Summary](t, limited), 2)
	require.Contains(t, limited.Stderr(), "earlier ones")

	link := regexp.MustCompile(`Web UI (\S+)`).FindStringSubmatch(s.Run("status", s.Name).Stdout())
	require.NotNil(t, link)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, link[1], nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Regexp(t, `/workflows/`+s.Name+`/[0-9a-f-]{36}/user-metadata$`, response.Request.URL.Path)
}

func TestAChangeThatRestartsNothingCountsNothingAsReplaced(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := s.Deploy(sandbox.Deployment("web", 2))
	s.Worker()
	plan := s.Plan("tiers: [{name: web, workloads: {namespace: $NAMESPACE, names: [deployment/web], patch: {spec: {minReadySeconds: 1}}}}]")
	status := decoded[rollout.Status](t, s.Run("run", plan, "-o", "json"))
	require.Equal(t, "changed, with nothing restarted", status.Reason)
	require.Zero(t, status.Clusters[0].Tiers[0].Replaced)
	ref.Require(t, referee.Untouched("app=web"))
}

func TestPlanGivesAPipelineOneDocumentWhetherOrNotItIsRefused(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	deploy(s)
	passed := decoded[display.PlanDocument](t, s.Run("plan", dbPlan(s, "app:2", ""), "-o", "json"))
	require.Equal(t, 2, passed.Units)
	tier := passed.Clusters[0].Tiers[0]
	require.Equal(t, []display.PlannedWave{{Name: "zone a", Units: 1, Outdated: 1}, {Name: "zone b", Units: 1, Outdated: 1}}, tier.Waves)
	require.Equal(t, []rollout.FieldChange{{Field: "containers[app].image", From: "app:1", To: "app:2"}}, tier.Changes[0].Fields)

	for rest, problem := range map[string]string{
		"tiers: [{name: db, workloads: {namespace: $NAMESPACE, selector: app=none}}]": "app=none",
		"tiers: [{name: db, workload: {}}]":                                           "workload",
	} {
		refused := decoded[display.PlanDocument](t, s.Start("plan", s.Plan(rest), "-o", "json").RequireExit(2))
		require.True(t, refused.Refused)
		require.Contains(t, refused.Problems[0], problem)
	}
}
