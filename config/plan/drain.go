package plan

import "stagger.dev/stagger/config/strict"

// Drain says which pods may be taken off a node, and how.
type Drain struct {
	// These overrides are for every pod.
	Overrides
	// LoadBalancerDelay is the least time from when a node leaves its load balancers to its replacement.
	LoadBalancerDelay Duration `json:"loadBalancerDelay,omitempty"`
	// StopFirst selects pods that must be gone before their replacements start, beside those of Recreate Deployments.
	StopFirst string `json:"stopFirst,omitempty"`
	// Vitess says how to move the Vitess tablets that the drain meets.
	Vitess VitessDrain `json:"vitess,omitzero"`
	// Exceptions allow overrides for some pods only.
	Exceptions []DrainException `json:"exceptions,omitempty"`
}

// Overrides each take a protection from pods.
type Overrides struct {
	// DeleteEmptyDirData allows evicting pods that have an emptyDir volume.
	DeleteEmptyDirData bool `json:"deleteEmptyDirData,omitempty"`
	// DeleteLocalVolumeData allows giving up a machine on which a pod has a persistent volume.
	DeleteLocalVolumeData bool `json:"deleteLocalVolumeData,omitempty"`
	// DeleteUnmanagedPods allows evicting pods that no controller would replace.
	DeleteUnmanagedPods bool `json:"deleteUnmanagedPods,omitempty"`
	// IgnoreDisruptionBudgets deletes pods in place of evicting them.
	IgnoreDisruptionBudgets bool `json:"ignoreDisruptionBudgets,omitempty"`
	// WaitForZeroBudgets accepts disruption budgets that allow no eviction, for operators that act on a cordon or on a
	// refused eviction.
	WaitForZeroBudgets bool `json:"waitForZeroBudgets,omitempty"`
	// ForceDeleteAfter force-deletes a pod that is still there this long after its grace period. The default is never.
	ForceDeleteAfter Duration `json:"forceDeleteAfter,omitempty"`
	// EvictJobs allows evicting the pod of a Job that would fail for good. The default is to wait for it to finish.
	EvictJobs bool `json:"evictJobs,omitempty"`
	// AllowOverlap evicts the pods of Recreate Deployments, whose replacements then start while they are still stopping.
	AllowOverlap bool `json:"allowOverlap,omitempty"`
}

// DrainException allows overrides for the pods that it selects. It needs a selector, a namespace or both.
type DrainException struct {
	// Namespace limits the exception to one namespace. The default is all.
	Namespace string `json:"namespace,omitempty"`
	// Selector matches the pods' labels.
	Selector string `json:"selector,omitempty"`
	Overrides
}

func (d Drain) validate(at strict.Field) {
	d.Vitess.validate(at.Key("vitess"))
	checkSelector(at.Key("stopFirst"), d.StopFirst)
	d.Overrides.validate(at)
	for i, exception := range d.Exceptions {
		at := at.Key("exceptions").Index(i)
		exception.validate(at)
		if exception.WaitForZeroBudgets && d.IgnoreDisruptionBudgets {
			at.Key("waitForZeroBudgets").Refuse("has no effect while drain.ignoreDisruptionBudgets is set for every pod; remove one of the two")
		}
	}
}

func (o Overrides) validate(at strict.Field) {
	checkPositive(at.Key("forceDeleteAfter"), o.ForceDeleteAfter)
	at.AtMostOne(strict.If("ignoreDisruptionBudgets", o.IgnoreDisruptionBudgets), strict.If("waitForZeroBudgets", o.WaitForZeroBudgets))
}

func (e DrainException) validate(at strict.Field) {
	checkNamespace(at.Key("namespace"), e.Namespace)
	checkSelector(at.Key("selector"), e.Selector)
	e.Overrides.validate(at)
	switch {
	case !at.Key("selector").Written() && !at.Key("namespace").Written():
		at.Refuse("would select every pod; give it a selector such as app=web, or a namespace")
	case e.Overrides == Overrides{} && !at.Key("forceDeleteAfter").Written():
		at.Refuse("allows nothing; add a field such as deleteEmptyDirData: true, or remove the entry")
	}
}
