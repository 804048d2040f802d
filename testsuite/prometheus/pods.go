package prometheus

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

// A Pod is a target of the job named pods. Its series get the labels namespace and pod, as under Kubernetes' discovery.
type Pod struct {
	Namespace, Name string
	// Series has the values that it exports.
	Series map[string]float64
	// Down makes it answer with an error.
	Down bool
}

func (p Pod) key() string { return p.Namespace + "." + p.Name }

func (p Pod) up() string { return fmt.Sprintf("up{namespace=%q,pod=%q}", p.Namespace, p.Name) }

// pods are the targets that Prometheus discovers from a file.
type pods struct {
	address, file string

	mutex  sync.Mutex
	byName map[string]Pod
}

// Scrape adds pods or changes them, and returns once Prometheus has tried them. It discovers targets every five seconds.
func (s *Server) Scrape(tb testing.TB, pods ...Pod) {
	tb.Helper()
	s.pods.edit(tb, func(byName map[string]Pod) {
		for _, pod := range pods {
			byName[pod.key()] = pod
		}
	})
	changed := float64(time.Now().UnixMilli()) / 1000
	for _, pod := range pods {
		s.waitFor(tb, fmt.Sprintf("timestamp(%[1]s) > %.3[2]f and %[1]s == %[3]d", pod.up(), changed, map[bool]int{false: 1, true: 0}[pod.Down]))
	}
}

// Drop takes a pod out of the discovery, and returns once Prometheus has ended its series.
func (s *Server) Drop(tb testing.TB, pod Pod) {
	tb.Helper()
	s.pods.edit(tb, func(byName map[string]Pod) { delete(byName, pod.key()) })
	s.waitFor(tb, "absent("+pod.up()+")")
}

func (p *pods) edit(tb testing.TB, change func(map[string]Pod)) {
	type group struct {
		Targets []string       `json:"targets"`
		Labels  model.LabelSet `json:"labels"`
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	change(p.byName)
	groups := []group{}
	for key, pod := range p.byName {
		groups = append(groups, group{[]string{p.address}, model.LabelSet{
			model.MetricsPathLabel: model.LabelValue("/pods/" + key),
			model.InstanceLabel:    model.LabelValue(pod.Name + "." + pod.Namespace + ":9090"),
			"namespace":            model.LabelValue(pod.Namespace), "pod": model.LabelValue(pod.Name),
		}})
	}
	text, err := json.Marshal(groups)
	require.NoError(tb, err)
	require.NoError(tb, os.WriteFile(p.file+".new", text, 0o600))
	require.NoError(tb, os.Rename(p.file+".new", p.file))
}

func (p *pods) export(w http.ResponseWriter, r *http.Request) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	pod, found := p.byName[r.PathValue("name")]
	if !found || pod.Down {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	for series, value := range pod.Series {
		fmt.Fprintf(w, "%s %v\n", series, value)
	}
}
