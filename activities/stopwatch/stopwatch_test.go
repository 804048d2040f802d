package stopwatch_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/stopwatch"
)

func TestTimeInWhichTheProcessWasStoppedIsNotWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Holding up a tick stands in for stopping the process.
		var frozen atomic.Bool
		thaw := make(chan struct{})
		watch := stopwatch.Start(func() {
			if frozen.Swap(false) {
				<-thaw
			}
		})
		defer watch.Close()

		time.Sleep(time.Minute)
		synctest.Wait()
		require.Equal(t, time.Minute, watch.Elapsed())
		require.False(t, watch.HadGap())

		frozen.Store(true)
		time.Sleep(time.Hour)
		noticed := watch.HadGap()
		close(thaw)
		require.True(t, noticed, "before any tick")
		<-watch.Gap()

		time.Sleep(time.Minute)
		require.InDelta(t, 120, watch.Elapsed().Seconds(), 1)
	})
}
