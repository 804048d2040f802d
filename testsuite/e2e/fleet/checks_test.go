package fleet_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/prometheus"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestTheLastSampleOfADuringCheckWaitsForItsRangeAndForTheCanarysPod(t *testing.T) {
	t.Parallel()
	f, metrics := service(t), prometheus.Start(t)
	f.Settings(clusters + "endpoints: [{name: metrics, prometheus: '" + metrics.URL + "'}]")
	f.eu1.deploy(site()...)
	scrape := func(image string, count int) {
		pods, err := f.eu1.WaitPods(t.Context(), f.Namespace, "app=web", count, sandbox.Runs(image))
		require.NoError(t, err)
		var targets []prometheus.Pod
		for _, pod := range pods {
			targets = append(targets, prometheus.Pod{Namespace: f.Namespace, Name: pod.Name, Series: map[string]float64{"errors_total": 0}})
		}
		metrics.Scrape(t, targets...)
	}
	scrape("app:1", 4)
	f.launch(`
steps:
  - name: canary
    extendTo: [eu-1]
    capacity: {incumbent: 100, contender: 25}
    during: [{check: {prometheus: metrics, query: 'max(max_over_time(errors_total[3s]))', max: 0, interval: 100ms, timeout: 1h}}]
  - name: all
    before: [{check: {prometheus: metrics, query: 'max(max_over_time(errors_total[1h]))', max: 0, timeout: 1s}}]
tiers:` + unroutedTier)

	f.waitsFor("Prometheus to scrape the changed pods of deployment/web")
	scrape("app:2", 1)
	f.waitsFor("1h to pass since the change")
	require.Equal(t, "1: 4×app:1 1×app:2", f.eu1.serves())
}
