package fake

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"vitess.io/vitess/go/vt/proto/query"
	"vitess.io/vitess/go/vt/proto/topodata"

	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

type tabletHealth struct {
	Tablet               *topodata.Tablet
	Target               *query.Target
	Serving              bool
	PrimaryTermStartTime int64
	Stats                *query.RealtimeStats
	LastError            *struct{}
}

func (v *Vitess) runGate(ctx context.Context, c *sandbox.Container) error {
	cooldown, _ := time.ParseDuration(vitess.Flags(c.Pod)["buffer-min-time-between-failovers"])
	v.mu.Lock()
	v.cooldown = cooldown
	v.mu.Unlock()

	pages := http.NewServeMux()
	pages.HandleFunc("/debug/vars", func(w http.ResponseWriter, _ *http.Request) {
		v.answer(w, map[string][]string{"cmdline": append([]string{"vtgate"}, vitess.Server(c.Pod).Args...)})
	})
	pages.HandleFunc("/api/health-check/keyspace/"+vitess.Keyspace, func(w http.ResponseWriter, _ *http.Request) {
		v.answer(w, []map[string][]tabletHealth{{"TabletsStats": v.sights()}})
	})
	return sandbox.ServeHTTP(vitess.WebPort, func(*sandbox.Container) http.Handler { return pages })(ctx, c)
}

// SilenceGates has the gates cut off every request to their web port, or answer again.
func (v *Vitess) SilenceGates(silent bool) { v.gatesAreSilent.Store(silent) }

func (v *Vitess) answer(w http.ResponseWriter, page any) {
	if v.gatesAreSilent.Load() {
		panic(http.ErrAbortHandler)
	}
	body, _ := json.Marshal(page)
	v.mu.Lock()
	v.traffic.GateCalls++
	v.traffic.GateBytes += len(body)
	v.mu.Unlock()
	_, _ = w.Write(body)
}

func (v *Vitess) sights() []tabletHealth {
	v.mu.Lock()
	defer v.mu.Unlock()
	var all []tabletHealth
	for _, t := range v.tablets {
		// Like a real gate, this one serves from a replica however far it lags.
		health := tabletHealth{
			Tablet: v.record(t), Target: &query.Target{Keyspace: t.Keyspace, Shard: t.Shard, TabletType: t.Role},
			Serving: !t.Demoted, Stats: &query.RealtimeStats{}, PrimaryTermStartTime: max(0, t.Term.Unix()),
		}
		if s := v.shards[t.Shard]; s.former != "" && s.primary == t.Alias() {
			health.Target.TabletType = topodata.TabletType_REPLICA
		}
		if t.Hostname == "" || t.Undiscovered {
			health.Tablet.Hostname, health.Serving, health.LastError = "127.0.0.254", false, &struct{}{}
		}
		all = append(all, health)
	}
	return all
}
