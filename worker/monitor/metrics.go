package monitor

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
)

// series has what the SDK and the workflows have recorded. It describes nothing in advance, and uses no vectors,
// because the SDK gives one name different tags in different places.
type series struct {
	mu  sync.Mutex
	all map[string]prometheus.Metric
}

func (*series) Describe(chan<- *prometheus.Desc) {}

func (s *series) Collect(metrics chan<- prometheus.Metric) {
	s.mu.Lock()
	all := maps.Clone(s.all)
	s.mu.Unlock()
	for _, metric := range all {
		metrics <- metric
	}
}

// recorder is a client.MetricsHandler with Prometheus's conventions: counters end in _total, and time is in seconds.
type recorder struct {
	series *series
	tags   prometheus.Labels
}

func (r recorder) WithTags(tags map[string]string) client.MetricsHandler {
	merged := prometheus.Labels{}
	maps.Copy(merged, r.tags)
	for key, value := range tags {
		// One invalid label would fail every scrape from then on.
		merged[key] = strings.ToValidUTF8(value, "?")
	}
	return recorder{r.series, merged}
}

func (r recorder) Counter(name string) client.MetricsCounter {
	scale := 1.0
	// The SDK counts only in whole numbers.
	if stem, ok := strings.CutSuffix(name, "_milliseconds"); ok {
		name, scale = stem+"_seconds", time.Millisecond.Seconds()
	}
	return counter{find(r, name+"_total", func(o prometheus.Opts) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts(o))
	}), scale}
}

func (r recorder) Gauge(name string) client.MetricsGauge {
	return gauge{find(r, name, func(o prometheus.Opts) prometheus.Gauge { return prometheus.NewGauge(prometheus.GaugeOpts(o)) })}
}

func (r recorder) Timer(name string) client.MetricsTimer {
	return timer{find(r, name+"_seconds", func(o prometheus.Opts) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels,
			// From one request to a whole rollout.
			Buckets: []float64{.005, .025, .1, .25, 1, 2.5, 10, 60, 300, 1800, 10800},
		})
	})}
}

// find returns the series of a name and the recorder's tags, which it creates if need be.
func find[M prometheus.Metric](r recorder, name string, create func(prometheus.Opts) M) M {
	key := fmt.Sprintf("%s%q", name, r.tags)
	r.series.mu.Lock()
	defer r.series.mu.Unlock()
	metric, ok := r.series.all[key].(M)
	if !ok {
		metric = create(prometheus.Opts{Name: name, Help: help(name), ConstLabels: r.tags})
		r.series.all[key] = metric
	}
	return metric
}

func help(name string) string {
	switch name {
	case "stagger_units_replaced_total":
		return "Units that were replaced, by tier kind."
	case "stagger_waited_seconds_total":
		return "Time that rollouts spent waiting, by cause. A wait is counted when it ends."
	}
	return "A metric of the Temporal SDK."
}

type counter struct {
	prometheus.Counter
	scale float64
}

// Inc ignores a negative amount, which a clock that was set back can cause, and on which Add would panic.
func (c counter) Inc(by int64) { c.Add(float64(max(by, 0)) * c.scale) }

type gauge struct{ prometheus.Gauge }

func (g gauge) Update(value float64) { g.Set(value) }

type timer struct{ prometheus.Histogram }

func (t timer) Record(took time.Duration) { t.Observe(took.Seconds()) }
