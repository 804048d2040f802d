package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// cause labels time that a rollout spent waiting.
type cause string

const (
	causeMove     cause = "move"
	causeBlocked  cause = "blocked"
	causeBarrier  cause = "window_freeze_or_lock"
	causeApproval cause = "approval"
	causeSoak     cause = "soak"
	causeCheck    cause = "check"
)

func waitCause(cursor *rollout.Cursor) cause {
	switch {
	case len(cursor.Flights) > 0:
		return causeMove
	case cursor.Patient():
		return causeBarrier
	}
	return causeBlocked
}

func countWait(ctx workflow.Context, why cause, waited time.Duration) {
	workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"cause": string(why)}).
		Counter("stagger_waited_milliseconds").Inc(waited.Milliseconds())
}

func countLanded(ctx workflow.Context, kind plan.Kind, landed []rollout.Move) {
	for _, move := range landed {
		if move.Unit != "" {
			workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"kind": string(kind)}).
				Counter("stagger_units_replaced").Inc(1)
		}
	}
}
