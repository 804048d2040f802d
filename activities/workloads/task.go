package workloads

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// task is what is asked of a tier, and when. It is plain data, so its methods read no cluster and no clock.
type task struct {
	rollout.Request
	spec *plan.Workloads
	now  time.Time
}

func newTask(request rollout.Request, now time.Time) task {
	return task{Request: request, spec: request.Tier.Workloads, now: now}
}

// prefixOf is what comes before the name of an object and those of its pods: its namespace, if the tier has several.
func (t *task) prefixOf(target changes.Target) string {
	return rollout.NamePrefix(t.spec, target.Namespace)
}

// nameOf names an object for people, and for `resume --skip-unit`.
func (t *task) nameOf(target changes.Target) string { return t.prefixOf(target) + target.String() }

func (t *task) zoneLabel() string { return cmp.Or(t.spec.ZoneLabel, plan.DefaultZoneLabel) }

// budget is how many of so many pods may be down together.
func (t *task) budget(pods int) int {
	if t.spec.MaxUnavailable == nil {
		return 1
	}
	return t.spec.MaxUnavailable.Of(pods)
}

// drives reports whether Stagger replaces the workload's pods itself.
func (t *task) drives(w *apps.Workload) bool {
	ownStrategy := w.Strategy == apps.OnDelete && t.spec.Strategy != plan.Watch
	return ownStrategy || t.takesOver(w)
}

// skips reports whether a whole object is to be left alone.
func (t *task) skips(target changes.Target) bool {
	return slices.Contains(rollout.SkipsIn(t.Skip, target.Namespace), target.String())
}

// skipsPod reports whether one pod of a workload is to be left alone. People may name its unit or the pod itself.
func (t *task) skipsPod(workload changes.Target, p *apps.Place) bool {
	for _, unit := range rollout.SkipsIn(t.Skip, workload.Namespace) {
		unit = strings.TrimPrefix(unit, "pod/")
		name, node, hasNode := strings.Cut(unit, "@")
		byNode := hasNode && name == workload.Name && node == p.Key
		byOrdinal := workload.Kind == apps.StatefulSet && unit == p.Key
		byName := p.Pod != nil && unit == p.Pod.Name
		if byNode || byOrdinal || byName {
			return true
		}
	}
	return false
}

// unitOf names the pod of a place for `resume --skip-unit`. A DaemonSet's goes by its node, since each replacement has
// another name.
func (t *task) unitOf(workload changes.Target, place string) string {
	if workload.Kind == apps.DaemonSet {
		return t.prefixOf(workload) + workload.Name + "@" + place
	}
	return t.prefixOf(workload) + place
}
