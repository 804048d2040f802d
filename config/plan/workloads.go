package plan

import (
	"cmp"
	"time"
)

// Workloads rolls StatefulSets, Deployments and DaemonSets.
type Workloads struct {
	// Namespace defaults to "default".
	Namespace string `json:"namespace,omitempty"`
	// Namespaces lists several namespaces, in place of one. The selector, the names or all apply in each of them.
	Namespaces []string `json:"namespaces,omitempty"`
	// Selector matches the workloads' own labels.
	Selector string `json:"selector,omitempty"`
	// Names holds kind/name pairs, such as statefulset/ingester-a.
	Names []string `json:"names,omitempty"`
	// All takes every workload in the namespaces, except those that another controller owns.
	All bool `json:"all,omitempty"`

	Images Images `json:"images,omitempty"`
	// Patch is a strategic merge, or a JSON Patch if it is a list.
	Patch     Document   `json:"patch,omitempty"`
	Manifests []Manifest `json:"manifests,omitempty"`
	// Restart replaces the pods as `kubectl rollout restart` does.
	Restart bool `json:"restart,omitempty"`
	// Expect waits for a change that something else makes, in place of making one.
	Expect *Expect `json:"expect,omitempty"`
	// Withhold keeps the workloads from rolling until their turn, whoever writes their templates.
	Withhold bool `json:"withhold,omitempty"`
	// OverrideGitOps allows writing fields that Argo CD or Flux manages.
	OverrideGitOps bool `json:"overrideGitOps,omitempty"`

	Order Order `json:"order,omitempty"`
	// ZoneOrder names the zones that go first. The rest follow by name.
	ZoneOrder []string `json:"zoneOrder,omitempty"`
	// ZoneLabel is the node label that names a zone. It defaults to topology.kubernetes.io/zone.
	ZoneLabel string `json:"zoneLabel,omitempty"`
	// MaxUnavailable counts per workload, within the wave. It defaults to 1.
	MaxUnavailable *Amount `json:"maxUnavailable,omitempty"`
	// IgnoreDisruptionBudgets deletes pods in place of evicting them.
	IgnoreDisruptionBudgets bool `json:"ignoreDisruptionBudgets,omitempty"`

	Strategy Strategy `json:"strategy,omitempty"`
	// RequiredRollout is full, none, maxUnavailable or a percentage.
	RequiredRollout string      `json:"requiredRollout,omitempty"`
	BeforeStop      *BeforeStop `json:"beforeStop,omitempty"`
	// HTTPRoute names the Gateway API route whose weights follow the steps' traffic.
	HTTPRoute string `json:"httpRoute,omitempty"`
	// TrafficDelay is how long the gateways may take to follow that route once they have accepted it. It defaults to 30s.
	TrafficDelay Duration `json:"trafficDelay,omitempty"`
}

// EachNamespace lists the namespaces in which the selector, the names or All apply. There is at least one.
func (w *Workloads) EachNamespace() []string {
	if len(w.Namespaces) > 0 {
		return w.Namespaces
	}
	return []string{cmp.Or(w.Namespace, "default")}
}

// Searches reports whether the tier finds its workloads by listing a namespace.
func (w *Workloads) Searches() bool { return w.Selector != "" || w.All }

// MakesChange reports whether the tier writes a change itself.
func (w *Workloads) MakesChange() bool {
	return len(w.Images) > 0 || w.Patch != nil || len(w.Manifests) > 0 || w.Restart
}

// Restrains reports whether the tier keeps Kubernetes from rolling some of its workloads.
func (w *Workloads) Restrains() bool { return w.Withhold || w.Strategy == OnDelete }

// SettlingTime is TrafficDelay, or its default.
func (w *Workloads) SettlingTime() time.Duration {
	return cmp.Or(time.Duration(w.TrafficDelay), 30*time.Second)
}

// Images maps container names to images.
type Images map[string]string

// Expect is the template to wait for.
type Expect struct {
	Images Images `json:"images"`
}

// Strategy overrides how workloads are rolled.
type Strategy string

// The strategies. The empty value keeps each workload's own.
const (
	Recreate Strategy = "Recreate"
	OnDelete Strategy = "OnDelete"
	Canary   Strategy = "Canary"
	Watch    Strategy = "Watch"
)

// Values lists the valid spellings.
func (Strategy) Values() []string {
	return []string{string(Recreate), string(OnDelete), string(Canary), string(Watch)}
}

// BeforeStop is a POST that a pod gets before it is stopped.
type BeforeStop struct {
	// Port is the number of the pod's port.
	Port int `json:"port"`
	// Path defaults to /.
	Path string `json:"path,omitempty"`
	// Timeout is how long the pod may take to answer with 2xx. It defaults to 30s, and is at most 5m.
	Timeout Duration `json:"timeout,omitempty"`
}
