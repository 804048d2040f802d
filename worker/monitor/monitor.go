// Package monitor serves a worker's health, readiness and Prometheus metrics. Begin with New.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"stagger.dev/stagger/activities/contain"
)

// askTimeout bounds a question to Temporal. It is below the timeouts of the chart's probe and of a default scrape.
const askTimeout = 4 * time.Second

// Service is where a worker takes its work from.
type Service struct {
	Client               client.Client
	Namespace, TaskQueue string
}

// Monitor answers /healthz, /readyz and /metrics.
type Monitor struct {
	logger   *slog.Logger
	registry *prometheus.Registry
	series   *series
	server   *http.Server
	// working is nil before the worker has started and once it is stopping.
	working atomic.Pointer[Service]
}

// New returns a monitor that does not listen yet.
func New(version string, logger *slog.Logger) *Monitor {
	m := &Monitor{logger: logger, registry: prometheus.NewRegistry(), series: &series{all: map[string]prometheus.Metric{}}}
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "stagger_build_info", Help: "1, with the worker's version.", ConstLabels: prometheus.Labels{"version": version},
	})
	build.Set(1)
	m.registry.MustRegister(m.series, build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	// Liveness asks nothing of Temporal or a cluster: a restart would mend neither.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", m.serveReadiness)
	errorLog := slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{
		ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 4,
	}))
	m.server = &http.Server{Handler: mux, ErrorLog: errorLog, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	return m
}

// Metrics is for the options of the worker's Temporal client.
func (m *Monitor) Metrics() client.MetricsHandler { return recorder{series: m.series} }

// Listen serves on an address until Close, and returns the address that it got.
func (m *Monitor) Listen(address string) (string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", fmt.Errorf("serve health and metrics: %w; give monitorAddress a free port, or port 0 for any", err)
	}
	go func() {
		err := contain.Call(func() error { return m.server.Serve(listener) })
		if !errors.Is(err, http.ErrServerClosed) {
			m.logger.Error("Health and metrics are no longer served", "error", err)
		}
	}()
	return listener.Addr().String(), nil
}

// Working says that the worker has started. Call it once.
func (m *Monitor) Working(service Service) {
	m.registry.MustRegister(newCensus(service, m.logger))
	m.working.Store(&service)
}

// Stopping says that the worker takes no more work.
func (m *Monitor) Stopping() { m.working.Store(nil) }

// Close stops listening.
func (m *Monitor) Close() { _ = m.server.Close() }

func (m *Monitor) serveReadiness(w http.ResponseWriter, r *http.Request) {
	service := m.working.Load()
	if service == nil {
		http.Error(w, "the worker is starting or stopping", http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), askTimeout)
	defer cancel()
	// Unlike Temporal's health check, this needs the worker's credentials and the server's database.
	request := &workflowservice.DescribeNamespaceRequest{Namespace: service.Namespace}
	if _, err := service.Client.WorkflowService().DescribeNamespace(ctx, request); err != nil {
		m.logger.Warn("Not ready: Temporal does not describe the namespace", "namespace", service.Namespace, "error", err)
		http.Error(w, "Temporal does not answer; see the worker's log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
