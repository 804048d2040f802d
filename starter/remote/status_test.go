package remote

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/converter"

	"stagger.dev/stagger/rollout"
)

// failing is a Temporal whose first queries fail in the worker.
type failing struct {
	flaky
	message string
	times   int
}

func (f *failing) QueryWorkflow(ctx context.Context, name, run, kind string, args ...any) (converter.EncodedValue, error) {
	if f.times > 0 {
		f.times--
		return nil, serviceerror.NewQueryFailed(f.message)
	}
	return f.flaky.QueryWorkflow(ctx, name, run, kind, args...)
}

func TestOnlyAQueryThatTheWorkflowOvertookIsAskedAgain(t *testing.T) {
	const overtaken = "[TMPRL1100] invalid state transition: attempt to handleInitiatedEvent"
	for behaviour, c := range map[string]struct {
		temporal failing
		answered bool
	}{
		"one that was overtaken is answered":       {failing{message: overtaken, times: 2}, true},
		"a history that never replays is reported": {failing{message: overtaken, times: 100}, false},
		"so is the workflow's own refusal":         {failing{message: "it is still open", times: 1}, false},
	} {
		status, err := (&Client{Temporal: &c.temporal}).queryStatus(t.Context(), Run{Name: "shop", Open: true})
		if c.answered {
			require.NoError(t, err, behaviour)
			require.Equal(t, rollout.Halted, status.State, behaviour)
		} else {
			require.ErrorContains(t, err, c.temporal.message, behaviour)
		}
	}
}
