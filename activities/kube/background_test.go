package kube

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPanicInARequestFailsItForGood(t *testing.T) {
	_, err := abandonable(t.Context(), func() (int, error) { panic("a bug") }, func(int) {})

	require.ErrorContains(t, Permanent(&unreachable{cause: redact(err)}), "a fault in Stagger itself")
}

func TestTheLateResultOfAnAbandonedCallIsDiscarded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	answer, discarded := make(chan int), make(chan int)

	_, err := abandonable(ctx, func() (int, error) { return <-answer, nil }, func(late int) { discarded <- late })

	require.ErrorIs(t, err, context.Canceled)
	answer <- 7
	require.Equal(t, 7, <-discarded)
}
