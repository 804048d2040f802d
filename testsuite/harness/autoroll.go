package harness

import (
	"context"
	"errors"
	"strings"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

// WaitAutoroll waits until the autoroll of a plan gives a reason that contains text. It needs a Temporal service.
func (s *Stagger) WaitAutoroll(name, text string) (status rollout.AutorollStatus) {
	s.tb.Helper()
	require.NoError(s.tb, sandbox.Until(s.tb.Context(), func(ctx context.Context) error {
		answer, err := s.Temporal.Client.QueryWorkflow(ctx, rollout.AutorollID(name), "", rollout.QueryStatus)
		if err == nil {
			err = answer.Get(&status)
		}
		if err == nil && !strings.Contains(status.Reason, text) {
			return errors.New("the autoroll says: " + status.Reason)
		}
		return err
	}))
	return status
}
