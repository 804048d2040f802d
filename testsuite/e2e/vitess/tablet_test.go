package vitess_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"vitess.io/vitess/go/vt/proto/topodata"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
)

func TestARestartedTabletMayRestoreForLongerThanTheTimeout(t *testing.T) {
	const timeout = 8 * time.Second
	s := install(t, vitess.Layout{})
	s.fake.OnStart(func(t *fake.Tablet) { t.Role = topodata.TabletType_RESTORE })
	s.Worker()
	s.Run("run", "--detach", s.plan(next, vitess.Image, "-progressTimeout: "+timeout.String()))
	status := s.follow(func(status rollout.Status) bool { return tierOf(status).WorkedSeconds > 1.25*timeout.Seconds() })
	require.Equal(t, rollout.Running, status.State)
	require.Contains(t, tierOf(status).InFlight[0].WaitsFor, "the restore of")
	s.ref.Require(t, referee.DisruptedAtMost(s.tablets, 1))
}
