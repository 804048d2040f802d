package clouds

import (
	"maps"
	"time"
)

// Autoscale puts a pool's group under a cluster autoscaler, with a minimum size of zero. The autoscaler gives up at once
// on capacity that fails to launch, and after its patience on an instance that has not registered. Each time it lowers
// the desired capacity. What it terminates is not in Retired.
func (a *AWS) Autoscale(pool string, patience time.Duration) {
	a.Edit(pool, func(g *Group) {
		tags := map[string]string{"k8s.io/cluster-autoscaler/enabled": "true"}
		maps.Copy(tags, g.Tags)
		g.Tags, g.Min, g.patience = tags, 0, patience
		g.autoscaled = true
	})
}

// autoscale is one turn of the autoscaler. It follows scale, so a launch that fails is on record by then.
func (g *Group) autoscale(launchesFail bool) {
	if !g.autoscaled {
		return
	}
	if launchesFail {
		g.Desired = max(g.Min, min(g.Desired, len(g.serving())))
	}
	for _, instance := range g.serving() {
		overdue := !instance.registered && time.Since(instance.launched) >= g.patience
		if overdue && g.Desired > g.Min {
			g.Desired--
			instance.terminate()
		}
	}
}
