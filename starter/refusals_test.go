package starter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/starter/remote"
)

func TestABadPlanIsRefusedWithItsLineAndField(t *testing.T) {
	for _, command := range []string{"run", "plan", "validate"} {
		code, _, stderr := stagger(t, goodPlan+"    progresTimeout: 5m\n", command, "-")
		require.Equal(t, exitRefused, code, command)
		require.Regexp(t, `line 6: tiers\[0\].*progressTimeout`, stderr, command)
		require.NoDirExists(t, filepath.Join(os.Getenv("HOME"), ".local"), "%s has made a state folder", command)
	}
}

func TestARequestWhoseAnswerIsLostIsNotReportedAsRefused(t *testing.T) {
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	for name, test := range map[string]struct {
		ctx     context.Context
		err     error
		code    int
		message string
	}{
		"an answer":       {t.Context(), nil, exitOK, "^$"},
		"a refusal":       {t.Context(), errors.New("no"), exitRefused, "^stagger: no$"},
		"an outage":       {t.Context(), fmt.Errorf("%w Temporal", remote.ErrLost), exitStillGoing, "`stagger status shop` tells whether"},
		"an interruption": {interrupted, context.Canceled, exitInterrupted, "`stagger status shop` tells whether"},
	} {
		code, message := conclude(test.ctx, exitIfUnsure(test.ctx, "shop", test.err))
		assert.Equal(t, test.code, code, name)
		assert.Regexp(t, test.message, message, name)
	}
}
