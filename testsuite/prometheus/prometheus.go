// Package prometheus runs a real Prometheus on loopback, which scrapes an exporter whose values a test sets.
package prometheus

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
)

const configuration = `
scrape_configs:
  - job_name: exporter
    scrape_interval: 250ms
    honor_labels: true
    static_configs: [{targets: [%[1]q]}]
  - job_name: pods
    scrape_interval: 250ms
    file_sd_configs: [{files: [%[2]q], refresh_interval: 250ms}]
`

// Server is a Prometheus and its exporter.
type Server struct {
	// URL is the address for a prometheus endpoint in the settings.
	URL string

	process *process.Process
	api     v1.API

	mutex    sync.Mutex
	readings map[string]reading
	// revision counts changes. It is exported too, so that Set can tell when its change has been scraped.
	revision int

	pods pods
}

type reading struct {
	value float64
	at    time.Time
}

// Start starts a server, and stops it when the test ends. Prometheus takes about five seconds to begin scraping, which
// the first Set waits for.
func Start(tb testing.TB) *Server {
	tb.Helper()
	program, err := programs.Prometheus().Path(tb.Context(), "prometheus")
	require.NoError(tb, err)
	port, err := process.ReservePort()
	require.NoError(tb, err)
	tb.Cleanup(port.Release)
	s := &Server{URL: "http://" + port.Address(), readings: map[string]reading{}}
	client, err := api.NewClient(api.Config{Address: s.URL})
	require.NoError(tb, err)
	s.api = v1.NewAPI(client)
	routes := http.NewServeMux()
	routes.HandleFunc("/metrics", s.export)
	routes.HandleFunc("/pods/{name}", s.pods.export)
	exporter := httptest.NewServer(routes)
	tb.Cleanup(exporter.Close)

	dir := tb.TempDir()
	s.pods.address, s.pods.file, s.pods.byName = exporter.Listener.Addr().String(), filepath.Join(dir, "pods.json"), map[string]Pod{}
	file := filepath.Join(dir, "prometheus.yaml")
	require.NoError(tb, os.WriteFile(file, fmt.Appendf(nil, configuration, s.pods.address, s.pods.file), 0o600))
	cmd := exec.Command(program,
		"--config.file", file, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", port.Address())
	s.process, err = process.StartLogged(cmd, filepath.Join(dir, "prometheus.log"))
	require.NoError(tb, err)
	tb.Cleanup(s.Kill)
	s.waitFor(tb, "vector(1)")
	return s
}

// Kill makes the server unreachable.
func (s *Server) Kill() { s.process.Kill() }

// Set gives a series, such as error_ratio{cluster="eu-1"}, a value, and returns once Prometheus has scraped it.
func (s *Server) Set(tb testing.TB, series string, value float64) {
	tb.Helper()
	s.SetAt(tb, series, value, time.Time{})
}

// SetAt is Set for a series whose last sample stays at a time, as if it were scraped no more. That time is within the
// last half hour, and after the series' other samples.
func (s *Server) SetAt(tb testing.TB, series string, value float64, at time.Time) {
	tb.Helper()
	s.mutex.Lock()
	s.readings[series] = reading{value, at}
	s.revision++
	revision := s.revision
	s.mutex.Unlock()
	s.waitFor(tb, fmt.Sprintf("exporter_revision >= %d", revision))
}

// export stamps each sample itself. Prometheus would otherwise end every series when one scrape times out, and an
// overloaded machine would fail a check for lack of data.
func (s *Server) export(w http.ResponseWriter, _ *http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now := time.Now()
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	for series, r := range s.readings {
		if r.at.IsZero() {
			r.at = now
		}
		fmt.Fprintf(w, "%s %v %d\n", series, r.value, r.at.UnixMilli())
	}
	fmt.Fprintf(w, "exporter_revision %d %d\n", s.revision, now.UnixMilli())
}

func (s *Server) waitFor(tb testing.TB, query string) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), 3*time.Minute)
	defer cancel()
	require.NoError(tb, s.process.WaitReady(ctx, func(ctx context.Context) error {
		value, _, err := s.api.Query(ctx, query, time.Time{})
		if series, _ := value.(model.Vector); err == nil && len(series) == 0 {
			return fmt.Errorf("%s has no data", query)
		}
		return err
	}))
}
