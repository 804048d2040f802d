package plan

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Kind implements Spec.
func (*Workloads) Kind() Kind { return "workloads" }

// Traits implements Spec.
func (w *Workloads) Traits() Traits {
	return Traits{
		UnitTimeout:      usualUnitTimeout,
		Expects:          w.Expect != nil,
		Withholds:        w.Restrains() && !w.MakesChange(),
		AlwaysPending:    w.Restart || unrepeatable(w.Patch) || slices.ContainsFunc(w.Manifests, Manifest.generatesName),
		TakesShares:      w.Strategy == Canary,
		HasConfiguration: len(w.Manifests) > 0,
		// One of its sets may declare a replicated system.
		MayBeIrreversible: w.Strategy != Canary,
	}
}

// Kind implements Spec.
func (*NodePools) Kind() Kind { return "nodePools" }

// Traits implements Spec.
func (n *NodePools) Traits() Traits {
	return Traits{
		UnitTimeout:       30 * time.Minute,
		AlwaysPending:     slices.ContainsFunc(n.Pools, Pool.keepsNodes),
		MayBeIrreversible: true,
	}
}

// Kind implements Spec.
func (*Vitess) Kind() Kind { return "vitess" }

// Traits implements Spec.
func (v *Vitess) Traits() Traits {
	return Traits{
		UnitTimeout:       usualUnitTimeout,
		Expects:           v.Expect != nil,
		AlwaysPending:     unrepeatable(v.Patch),
		MayBeIrreversible: true,
		// The gates stay withheld while the tablets are half rolled.
		KeepsMarksOnRenewal: true,
	}
}

// unrepeatable reports whether a patch is a JSON Patch that would change an object again each time that it is applied.
func unrepeatable(patch Document) bool {
	// Traits is asked often, and most patches are merge patches, which need no decoding.
	if !bytes.HasPrefix(bytes.TrimSpace(patch), []byte("[")) {
		return false
	}
	var operations []patchOperation
	return json.Unmarshal(patch, &operations) == nil && slices.ContainsFunc(operations, patchOperation.unrepeatable)
}

// patchOperation is one operation of a JSON Patch.
type patchOperation struct{ Op, Path string }

// unrepeatable reports whether the operation adds to a list, or removes or moves something.
func (o patchOperation) unrepeatable() bool {
	switch o.Op {
	case "remove", "move":
		return true
	case "add", "copy":
		lastSegment := o.Path[strings.LastIndex(o.Path, "/")+1:]
		isListIndex := strings.Trim(lastSegment, "-0123456789") == ""
		return isListIndex
	}
	return false
}
