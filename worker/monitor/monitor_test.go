package monitor_test

import (
	"io"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/worker/monitor"
)

func listening(t *testing.T) (*monitor.Monitor, string) {
	t.Helper()
	m := monitor.New("v1.2.3", slog.New(slog.DiscardHandler))
	address, err := m.Listen("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(m.Close)
	return m, address
}

func get(t *testing.T, address, path string) (int, string) {
	t.Helper()
	response, err := http.Get("http://" + address + path)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestAWorkerThatIsStartingIsAliveButNotReady(t *testing.T) {
	_, address := listening(t)
	code, _ := get(t, address, "/healthz")
	require.Equal(t, http.StatusOK, code)
	code, _ = get(t, address, "/readyz")
	require.Equal(t, http.StatusServiceUnavailable, code)
}

func TestRecordedValuesFollowPrometheusConventions(t *testing.T) {
	m, address := listening(t)
	queue := m.Metrics().WithTags(map[string]string{"task_queue": "q"})
	soak := queue.WithTags(map[string]string{"cause": "soak"})
	for _, milliseconds := range []int64{1500, -700, 1000} {
		soak.Counter("stagger_waited_milliseconds").Inc(milliseconds)
	}
	queue.Counter("temporal_request").Inc(2)
	queue.WithTags(map[string]string{"operation": "Poll\xff"}).Counter("temporal_request").Inc(3)
	queue.Gauge("temporal_num_pollers").Update(4)
	queue.Gauge("temporal_num_pollers").Update(1)
	queue.Timer("temporal_request_latency").Record(50 * time.Millisecond)

	_, metrics := get(t, address, "/metrics")

	for _, line := range []string{
		`stagger_build_info{version="v1.2.3"} 1`,
		`stagger_waited_seconds_total{cause="soak",task_queue="q"} 2.5`,
		`temporal_request_total{task_queue="q"} 2`,
		`temporal_request_total{operation="Poll?",task_queue="q"} 3`,
		`temporal_num_pollers{task_queue="q"} 1`,
		`temporal_request_latency_seconds_bucket{task_queue="q",le="0.025"} 0`,
		`temporal_request_latency_seconds_bucket{task_queue="q",le="0.1"} 1`,
	} {
		require.Contains(t, metrics, line+"\n")
	}
}
