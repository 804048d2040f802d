package starter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

func TestARollbackSucceedsOnlyIfNothingStillCarriesTheChange(t *testing.T) {
	status := rollout.Status{State: rollout.RolledBack}
	require.Equal(t, exitOK, exitCode(status, rollout.RolledBack))
	status.StillChanged = []string{"cluster eu-1, tier db: statefulset/db"}
	require.Equal(t, exitIncomplete, exitCode(status, rollout.RolledBack))
}
