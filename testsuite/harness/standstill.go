package harness

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
)

// Standstill says where the open workflows of a task queue stand, for a test that has waited in vain.
func (t *Temporal) Standstill(ctx context.Context, queue string) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	open, err := t.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = %q AND ExecutionStatus = 'Running'", queue),
	})
	var lines []string
	for _, info := range open.GetExecutions() {
		lines = append(lines, t.describeRun(ctx, info.GetExecution())...)
	}
	if err != nil {
		lines = append(lines, "Temporal lists no workflow: "+err.Error())
	}
	return strings.Join(lines, "\n")
}

// describeRun lists the last events of a workflow, and its pending activities.
func (t *Temporal) describeRun(ctx context.Context, run *common.WorkflowExecution) []string {
	const lastEvents = 12
	var events []string
	history := t.Client.GetWorkflowHistory(ctx, run.GetWorkflowId(), run.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		if err != nil {
			break
		}
		events = append(events, fmt.Sprintf("  %s %s %s", event.GetEventTime().AsTime().Format(time.StampMilli), event.GetEventType(),
			event.GetUserMetadata().GetSummary().GetData()))
	}
	lines := append([]string{run.GetWorkflowId()}, events[max(0, len(events)-lastEvents):]...)
	described, err := t.Client.DescribeWorkflowExecution(ctx, run.GetWorkflowId(), run.GetRunId())
	if err != nil {
		return append(lines, "  "+err.Error())
	}
	for _, pending := range described.GetPendingActivities() {
		lines = append(lines, fmt.Sprintf("  attempt %d of %s is %s; its last failure: %q; its heartbeat: %v", pending.GetAttempt(),
			pending.GetActivityType().GetName(), pending.GetState(), pending.GetLastFailure().GetMessage(), pending.GetHeartbeatDetails()))
	}
	return lines
}
