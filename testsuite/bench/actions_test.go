package bench_test

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/sandbox"
)

// A meter is a Temporal server that counts billable actions for each namespace, in its own metric `action`.
type meter struct {
	*harness.Temporal
	b       *testing.B
	metrics string
}

func newMeter(b *testing.B, namespaces ...string) meter {
	port, err := process.ReservePort()
	require.NoError(b, err)
	b.Cleanup(port.Release)
	flags := []string{"--metrics-port", strconv.Itoa(port.Number)}
	for _, namespace := range namespaces {
		flags = append(flags, "--namespace", namespace)
	}
	temporal, err := harness.StartTemporal(b.Context(), flags...)
	require.NoError(b, err)
	b.Cleanup(temporal.Stop)
	return meter{temporal, b, "http://" + port.Address() + "/metrics"}
}

// stagger sets a scenario up in one of the server's namespaces, with locks of its own.
func (m meter) stagger(namespace string) *harness.Stagger {
	s := suite.Embedded(m.b).Use(m.Temporal)
	s.Setenv("TEMPORAL_NAMESPACE", namespace)
	s.Setenv("STAGGER_LOCK_NAMESPACE", s.Namespace)
	return s
}

var actionLine = regexp.MustCompile(`^action(?:_total)?\{action_type="([^"]*)".*[,{]namespace="([^"]*)".*\} (\S+)$`)

// actions are counts by their type.
type actions map[string]float64

// read returns the actions so far, by namespace.
func (m meter) read() map[string]actions {
	// The server publishes its counters once a second.
	time.Sleep(2 * time.Second)
	counts := map[string]actions{}
	for lines := bufio.NewScanner(strings.NewReader(get(m.b, m.metrics))); lines.Scan(); {
		match := actionLine.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		// The server writes a name's hyphens as underscores.
		kind, namespace := match[1], strings.ReplaceAll(match[2], "_", "-")
		count, err := strconv.ParseFloat(match[3], 64)
		require.NoError(m.b, err)
		if counts[namespace] == nil {
			counts[namespace] = actions{}
		}
		counts[namespace][kind] += count
	}
	require.NotEmpty(m.b, counts, "the server reports no actions")
	return counts
}

// since returns the actions that an earlier reading lacks, and their sum.
func (a actions) since(earlier actions) (added actions, total float64) {
	added = actions{}
	for kind, count := range a {
		if count > earlier[kind] {
			added[kind] = count - earlier[kind]
			total += added[kind]
		}
	}
	return added, total
}

func get(b *testing.B, url string) string {
	response, err := http.Get(url)
	require.NoError(b, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(b, err)
	return string(body)
}

// BenchmarkActionsPerPod counts the actions of whole rollouts, each followed by `stagger run`. The difference between a large one
// and a small one gives the share of a pod.
func BenchmarkActionsPerPod(b *testing.B) {
	const few, many = 2, 12
	for _, podStart := range []time.Duration{time.Second, 10 * time.Second} {
		b.Run(podStart.String(), func(b *testing.B) {
			m := newMeter(b, "few", "many")
			var runs []*harness.Command
			for namespace, pods := range map[string]int32{"few": few, "many": many} {
				s := m.stagger(namespace)
				s.Deploy(sandbox.StatefulSet("db", pods, sandbox.OnDelete(), sandbox.AcrossZones("a")))
				s.Cluster.Script(s.Namespace, "app:2", sandbox.Script{Start: sandbox.Span{Min: podStart}})
				s.Start("worker").WaitLine("Working")
				runs = append(runs, s.Start("run", s.Plan(oneSetPlan)))
			}
			for _, run := range runs {
				<-run.Done()
				run.RequireExit(0)
			}
			counts := m.read()
			_, small := counts["few"].since(nil)
			added, total := counts["many"].since(counts["few"])
			b.Logf("%d more pods: %v", many-few, added)
			perPod := total / (many - few)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(perPod, "actions/pod")
			b.ReportMetric(small-few*perPod, "actions/rollout")
		})
	}
}

// BenchmarkActionsAtRest counts the actions of each standstill for five minutes, while its worker's metrics are scraped.
func BenchmarkActionsAtRest(b *testing.B) {
	const window, scrapeEvery = 5 * time.Minute, 15 * time.Second
	m, scenes := comeToRest(b)
	before, began := m.read(), time.Now()
	for time.Since(began) < window-scrapeEvery {
		for _, scene := range scenes {
			require.Contains(b, get(b, scene.metrics), "stagger_temporal_up")
		}
		time.Sleep(scrapeEvery)
	}
	time.Sleep(time.Until(began.Add(window - 2*time.Second)))
	after := m.read()
	b.ReportMetric(0, "ns/op")
	for _, scene := range scenes {
		require.Contains(b, before, scene.name)
		added, total := after[scene.name].since(before[scene.name])
		b.Log(scene.name, added)
		b.ReportMetric(total*float64(24*time.Hour/window), scene.name+"-actions/day")
	}
}

// BenchmarkEndOfRest replaces the worker of each standstill, and at once times what ends the standstill, up to the end of the rollout.
func BenchmarkEndOfRest(b *testing.B) {
	for name, signal := range map[string]syscall.Signal{"SIGKILL": syscall.SIGKILL, "SIGTERM": syscall.SIGTERM} {
		b.Run(name, func(b *testing.B) {
			_, scenes := comeToRest(b)
			b.ReportMetric(0, "ns/op")
			for _, scene := range scenes {
				scene.Start("worker").WaitLine("Working")
				scene.worker.Signal(signal)
				<-scene.worker.Done()
				began := time.Now()
				scene.end()
				b.ReportMetric(time.Since(began).Seconds(), scene.name+"-s")
			}
		})
	}
}
