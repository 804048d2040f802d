package service_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestARolloutLeavesMetricsJSONLogsAndKubernetesEvents(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s, 2)
	worker := monitoredWorker(t, s)
	labels := `task_queue="` + s.Name + `"`
	s.Run("run", "--detach", plan(s, "app:2", "afterFirstWave: [{approval: go}]"))

	metrics := worker.await("/metrics", `stagger_rollouts{namespace="default",state="Waiting",`+labels+"} 1\n")
	require.Contains(t, metrics, `stagger_rollouts{namespace="default",state="Halted",`+labels+"} 0\n")
	s.Run("approve", s.Name)
	s.WaitState(s.Name, rollout.Completed)
	metrics = worker.await("/metrics", `stagger_rollouts{namespace="default",state="Waiting",`+labels+"} 0\n")
	assert.Regexp(t, `\nstagger_units_replaced_total\{.*kind="workloads".*\} 2\n`, metrics)
	assert.Regexp(t, `\nstagger_waited_seconds_total\{.*cause="approval".*\} [\d.]*[1-9]`, metrics)
	assert.Regexp(t, `\ntemporal_activity_execution_latency_seconds_count\{activity_type="Start"`, metrics)

	worker.Signal(syscall.SIGTERM)
	worker.RequireExit(0)
	for line := range strings.Lines(worker.Output()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
	assert.Regexp(t, `"msg":"Replace db-0 in zone a".*"rollout":"`+s.Name+`","cluster":"sandbox","tier":"db"`, worker.Output())

	events, err := s.Cluster.Client.CoreV1().Events(s.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Rollout"})
	require.NoError(t, err)
	var objects []string
	for _, event := range events.Items {
		objects = append(objects, event.InvolvedObject.Kind+"/"+event.InvolvedObject.Name)
		assert.Contains(t, event.Message, s.Name)
	}
	assert.Subset(t, objects, []string{"StatefulSet/db", "Pod/db-0", "Pod/db-1"})
}

func TestAnAddressThatCannotBeListenedOnIsAClearError(t *testing.T) {
	t.Parallel()
	s := suite.Offline(t).Use(suite.Temporal(t))
	taken := monitoredWorker(t, s).address
	refusal := s.Start("worker", "--monitor-address", taken).RequireExit(2).Stderr()
	require.Contains(t, refusal, taken+": bind: address already in use; give monitorAddress a free port")
	require.Contains(t, s.Start("worker", "--monitor-address", "9090").RequireExit(2).Stderr(), "--monitor-address: is not an address such as")
}

func TestServeAnswersProbesToo(t *testing.T) {
	t.Parallel()
	serve := monitor(t, suite.Offline(t).Start("serve", "--log-format", "json", "--monitor-address", "127.0.0.1:0"))
	serve.await("/readyz", "200 ")
	serve.await("/metrics", `stagger_temporal_up{namespace="default",task_queue="stagger"} 1`)
}

func TestTheExampleAlertsCountAHaltedRolloutOnceAndNoticeTheLossOfAllWorkers(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s, 1)
	// The rules name the default task queue, which no other test uses on this server.
	s.Setenv("STAGGER_TASK_QUEUE", "stagger")
	first, second := monitoredWorker(t, s), monitoredWorker(t, s)
	prometheus := watchAlerts(t, s, first.address, second.address)
	s.Start("run", plan(s, "app:crash", "")).RequireExit(3)
	for _, worker := range []monitored{first, second} {
		worker.await("/metrics", `rollout="`+s.Name+`",state="Halted"`)
	}

	awaitAlerts(t, prometheus, "StaggerRolloutHalted "+s.Name+" = 1e+00")
	first.Kill()
	second.Kill()
	awaitAlerts(t, prometheus, "StaggerNoWorker  = 1e+00")
}

func watchAlerts(t *testing.T, s *harness.Stagger, targets ...string) v1.API {
	program, err := programs.Prometheus().Path(t.Context(), "prometheus")
	require.NoError(t, err)
	root, err := programs.Checkout()
	require.NoError(t, err)
	port, err := process.ReservePort()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	config := s.File("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 2s, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs: [{job_name: stagger, static_configs: [{targets: [%s]}]}]`, filepath.Join(root, "deploy", "alerts.yaml"), strings.Join(targets, ", ")))
	harness.Launch(t, exec.Command(program, "--config.file", config, "--storage.tsdb.path", filepath.Join(s.Dir, "tsdb"), "--web.listen-address", port.Address()))
	client, err := api.NewClient(api.Config{Address: "http://" + port.Address()})
	require.NoError(t, err)
	return v1.NewAPI(client)
}

// awaitAlerts waits until exactly one alert is pending or firing.
func awaitAlerts(t *testing.T, prometheus v1.API, want string) {
	t.Helper()
	require.NoError(t, sandbox.Until(t.Context(), func(ctx context.Context) error {
		result, err := prometheus.Alerts(ctx)
		var active []string
		for _, alert := range result.Alerts {
			active = append(active, fmt.Sprintf("%s %s = %s", alert.Labels["alertname"], alert.Labels["rollout"], alert.Value))
		}
		if err == nil && strings.Join(active, "; ") != want {
			return fmt.Errorf("the alerts are %q, not %q", active, want)
		}
		return err
	}))
}
