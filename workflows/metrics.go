package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// waitCause labels time that a rollout spent waiting.
type waitCause string

const (
	causeMove     waitCause = "move"
	causeBlocked  waitCause = "blocked"
	causeBarrier  waitCause = "window_freeze_or_lock"
	causeApproval waitCause = "approval"
	causeSoak     waitCause = "soak"
	causeCheck    waitCause = "check"
)

// causeOfWait says what a leg has been waiting for.
func causeOfWait(cursor *rollout.Cursor) waitCause {
	switch {
	case len(cursor.Flights) > 0:
		return causeMove
	case cursor.Patient():
		return causeBarrier
	}
	return causeBlocked
}

func countWait(ctx workflow.Context, cause waitCause, waited time.Duration) {
	workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"cause": string(cause)}).
		Counter("stagger_waited_milliseconds").Inc(waited.Milliseconds())
}

func countReplaced(ctx workflow.Context, kind plan.Kind) {
	workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"kind": string(kind)}).Counter("stagger_units_replaced").Inc(1)
}
