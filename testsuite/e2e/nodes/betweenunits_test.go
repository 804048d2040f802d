package nodes_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/sandbox"
)

func TestTheNextNodeIsDrainedOnlyOnceTheBetweenUnitsCheckPasses(t *testing.T) {
	r := newRig(t)
	var inSync atomic.Bool
	var asked atomic.Int32
	replicas := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1); !inSync.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(replicas.Close)
	r.Settings("endpoints: [{name: in-sync, webhook: '" + replicas.URL + "'}]")
	cloud := r.aws()
	r.pool(cloud, "kafka", "a", "a")
	r.deploy(sandbox.StatefulSet("broker", 2, r.here()))
	cloud.Publish()
	r.Worker()
	run := r.Start("run", r.Plan(`
tiers:
  - name: nodes
    nodePools: {pools: [`+strings.Join(r.pools, ", ")+`]}
    betweenUnits: [{check: {webhook: in-sync, interval: 100ms, timeout: 1h}}]
`))

	r.until("the check has failed three times", func() bool { return asked.Load() >= 3 })
	require.Len(t, r.cordons(), 1)
	require.Len(t, cloud.Retired(), 1)
	inSync.Store(true)
	run.RequireExit(0)
	require.Len(t, cloud.Retired(), 2)
}
