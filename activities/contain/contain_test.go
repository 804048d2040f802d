package contain_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/contain"
	"stagger.dev/stagger/rollout"
)

func TestAPanicInAGoroutineIsAFailureWithItsStack(t *testing.T) {
	var group contain.Group
	group.Go(func() error { panic("no such shard") })
	group.Go(func() error { return nil })

	failure, ok := errors.AsType[*rollout.Failure](group.Wait())
	require.True(t, ok)
	require.Contains(t, failure.Cause, "no such shard")
	require.Contains(t, strings.Join(failure.Evidence, "\n"), "contain_test.go")
}

func TestAnOrdinaryErrorPassesUnchanged(t *testing.T) {
	outage := errors.New("connection refused")
	require.Same(t, outage, contain.Call(func() error { return outage }))
}
