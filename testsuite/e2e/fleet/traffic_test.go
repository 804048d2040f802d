package fleet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/rollout"
)

func TestTheTrafficGetsItsTimeThroughKillNineAndPastTheTimeout(t *testing.T) {
	t.Parallel()
	const delay = 12 * time.Second
	f := service(t)
	f.eu1.deploy(site()...)
	worker := f.Worker()
	f.Run("run", "--detach", f.Plan(strings.Replace(mostly, "400ms", delay.String(), 1)+"    progressTimeout: 10s\n"))
	f.waitsFor("the traffic to follow")
	worker.Kill()
	f.Worker()

	// The first shift takes the traffic off the user's Service, which would also select a pod of the contender.
	f.WaitStatus(f.Name, func(s rollout.Status) bool {
		require.Empty(t, s.Failures)
		return strings.Contains(string(rollout.Pack(s.Events)), "Scale the contender")
	})
	shifted := f.eu1.writes("httproutes")
	for _, write := range f.eu1.writes("deployments") {
		if write.Name == "web-contender" && write.Verb == "patch" {
			require.GreaterOrEqual(t, write.Time.Sub(shifted[0].Time), delay)
			return
		}
	}
	t.Fatal("the audit log has no scaling of the contender")
}
