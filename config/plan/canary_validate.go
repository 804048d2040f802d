package plan

import (
	"strings"

	"stagger.dev/stagger/config/strict"
)

// validateCanary refuses what a canary would have to ignore.
func (w *Workloads) validateCanary(at strict.Field) {
	for i, name := range w.Names {
		if kind, _, _ := strings.Cut(name, "/"); kind == "statefulset" || kind == "daemonset" {
			at.Key("names").Index(i).Refuse("only a Deployment can have a canary; give %s a tier of its own", strict.Quote(name))
		}
	}
	if len(w.Namespaces) > 1 {
		at.Key("namespaces").Refuse("must be one namespace under strategy Canary; give each namespace a tier of its own")
	}
	if w.All {
		at.Key("all").Refuse("can't be combined with strategy Canary, since only a Deployment can have a canary; use selector or names")
	}
	hasChange := len(w.Images) > 0 || w.Patch != nil || w.Restart || w.Expect != nil
	switch {
	case len(w.Manifests) > 0:
		at.Key("manifests").Refuse("can't be combined with strategy Canary; apply them in another tier, and give this one images or a patch")
	case !hasChange:
		at.Key("strategy").Refuse("Canary needs a change to try out; add images, patch or restart")
	}
	for _, field := range []struct {
		key  string
		used bool
	}{
		{"order", w.Order == Parallel},
		{"zoneOrder", len(w.ZoneOrder) > 0},
		{"maxUnavailable", w.MaxUnavailable != nil},
		{"beforeStop", w.BeforeStop != nil},
		{"requiredRollout", w.RequiredRollout != "" && w.RequiredRollout != "full"},
	} {
		if field.used {
			at.Key(field.key).Refuse("has no effect under strategy Canary, which takes one Deployment at a time and keeps its capacity")
		}
	}
}

// validateRoute checks httpRoute and trafficDelay, which only a canary can use.
func (w *Workloads) validateRoute(at strict.Field) {
	checkObjectName(at.Key("httpRoute"), w.HTTPRoute)
	if w.HTTPRoute != "" && w.Strategy != Canary {
		at.Key("httpRoute").Refuse("needs strategy Canary")
	}
	delay := at.Key("trafficDelay")
	switch {
	case w.TrafficDelay > 0 && w.HTTPRoute == "":
		delay.Refuse("needs an httpRoute")
	case delay.Written() && w.TrafficDelay == 0:
		delay.Refuse("must be more than zero, since no gateway follows a route at once")
	}
}
