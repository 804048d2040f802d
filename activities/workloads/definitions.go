package workloads

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
)

const (
	definitionKind = "CustomResourceDefinition"
	// schemaDelay is how long an API server may go on judging by the earlier schema. Nothing shows when it has stopped.
	schemaDelay = 10 * time.Second
)

// defines reports whether an object is the CustomResourceDefinition of a target's kind.
func defines(definition, target changes.Target) bool {
	return definition.Kind == definitionKind && definition.Name == target.Resource+"."+target.Group
}

// misfits reports whether an error is a refusal that another schema might not have made.
func misfits(err error) bool { return kube.Permanent(err) != nil && !apierrors.IsForbidden(err) }

// schemaLags reports whether a write was refused so soon after the tier changed the definition of its kind that it is
// worth another try.
func (t *tier) schemaLags(target changes.Target, err error) bool {
	return misfits(err) && slices.ContainsFunc(t.supports, func(o object) bool {
		if !defines(o.Target, target) {
			return false
		}
		change := t.histories.Of(o.Target).Made(changes.Change)
		return change != nil && t.now.Sub(change.Receipt.At) < schemaDelay
	})
}
