package apps

import (
	"maps"
	"slices"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/strict"
	"stagger.dev/stagger/rollout"
)

// RefuseUnknownContainers adds a problem for each of a plan's images whose container none of the workloads has. field is
// where the plan has the images.
func RefuseUnknownContainers(preview *rollout.Preview, field string, images plan.Images, workloads []*Workload) {
	known := plan.Images{}
	for _, w := range workloads {
		maps.Copy(known, w.Images())
	}
	if len(known) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(images)) {
		if _, found := known[name]; !found {
			preview.Refuse("%s: no workload has a container named %q; %s", field, name, strict.Hint(name, slices.Sorted(maps.Keys(known))))
		}
	}
}
