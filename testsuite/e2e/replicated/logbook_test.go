package replicated_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/replicated/logbook"
)

// In elastic/cloud-on-k8s#9732 one party's record of a stop replaced another's.
func TestNoWriteToALogbookOverwritesAnother(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), suite.Sandbox.Cluster(t)
	shelf := logbook.Shelf{Cluster: &kube.Cluster{Typed: cluster.Client, LockNamespace: cluster.Namespace(t)}}
	subject := logbook.Subject{Namespace: "shop", Name: "db"}
	unwritten, err := shelf.Live(ctx, subject)
	require.NoError(t, err)

	const rollouts = 8
	var writing errgroup.Group
	for i := range rollouts {
		writing.Go(func() error {
			return shelf.Edit(ctx, subject, func(book logbook.Book) (logbook.Book, error) {
				return book.With(logbook.Entry{Pod: fmt.Sprint("db-", i), UID: "first"}), nil
			})
		})
	}
	require.NoError(t, writing.Wait())
	full, err := shelf.Live(ctx, subject)
	require.NoError(t, err)
	require.Len(t, full.Entries, rollouts)
	require.ErrorIs(t, shelf.Store(ctx, unwritten.With(logbook.Entry{Pod: "late"})), logbook.ErrOvertaken)

	for _, entry := range full.Entries {
		require.NoError(t, shelf.Drop(ctx, subject, entry))
		require.ErrorIs(t, shelf.Store(ctx, full), logbook.ErrOvertaken)
	}
	emptied, err := shelf.Live(ctx, subject)
	require.NoError(t, err)
	require.Equal(t, unwritten, emptied)
}
