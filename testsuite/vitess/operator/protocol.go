package operator

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

const (
	scheduled = "rollout.planetscale.com/scheduled"
	released  = "rollout.planetscale.com/released"
	started   = "drain.planetscale.com/started"
	observed  = "planetscale.com/observed-shard-generation"
	// applied holds a digest of the spec last written, which spares the stand-in from knowing the API server's defaults.
	applied = "sandbox.test/applied"
)

type (
	object = unstructured.Unstructured
	fields = map[string]any
)

// A child is an object as its parent wants it.
type child struct {
	kind, name string
	labels     map[string]string
	spec       any
}

func convert[T any](value any) T {
	var converted T
	text, _ := json.Marshal(value)
	_ = json.Unmarshal(text, &converted)
	return converted
}

func digest(value any) string {
	text, _ := json.Marshal(value)
	return fmt.Sprintf("%.6x", sha256.Sum256(text))
}

func (o *standIn) client(kind string) dynamic.ResourceInterface {
	return o.cluster.Dynamic.Resource(resourceOf(kind)).Namespace(o.namespace)
}

func (o *standIn) get(kind, name string) *object {
	found, _, _ := o.stores[kind].GetByKey(o.namespace + "/" + name)
	cached, _ := found.(*object)
	return cached
}

// each reconciles the objects of a kind. As in the operator, the status is written last, and its observedGeneration
// advances whether or not the children could be written.
func each[Spec any](ctx context.Context, o *standIn, kind string, reconcile func(context.Context, *object, Spec) fields) {
	for _, item := range o.stores[kind].List() {
		parent := item.(*object)
		status := fields{"observedGeneration": parent.GetGeneration()}
		maps.Copy(status, reconcile(ctx, parent, convert[Spec](parent.Object["spec"])))
		if digest(status) != digest(parent.Object["status"]) {
			updated := parent.DeepCopy()
			updated.Object["status"] = convert[fields](status)
			_, _ = o.client(kind).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		}
	}
}

func has(o *object, annotation string) bool {
	_, ok := o.GetAnnotations()[annotation]
	return ok
}

// ensure creates a child that is missing. It returns one that was there, for editing.
func (o *standIn) ensure(ctx context.Context, parent *object, want child) (current, edited *object) {
	if current = o.get(want.kind, want.name); current != nil {
		return current, current.DeepCopy()
	}
	created := &object{Object: fields{"spec": convert[fields](want.spec)}}
	created.SetGroupVersionKind(resourceOf(want.kind).GroupVersion().WithKind(want.kind))
	created.SetName(want.name)
	created.SetLabels(want.labels)
	created.SetAnnotations(map[string]string{applied: digest(want.spec)})
	created.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(parent, parent.GroupVersionKind())})
	_, _ = o.client(want.kind).Create(ctx, created, metav1.CreateOptions{})
	return nil, nil
}

func (o *standIn) save(ctx context.Context, current, edited *object) {
	if !equality.Semantic.DeepEqual(current, edited) {
		_, _ = o.client(current.GetKind()).Update(ctx, edited, metav1.UpdateOptions{})
	}
}

// withhold keeps a change from a child until the child is released.
func (o *standIn) withhold(ctx context.Context, parent *object, want child) {
	current, edited := o.ensure(ctx, parent, want)
	if current == nil {
		return
	}
	if has(current, released) {
		apply(edited, want)
	}
	mark(edited, want)
	annotate(edited, released, "")
	o.save(ctx, current, edited)
}

// follow gives a child each change at once.
func (o *standIn) follow(ctx context.Context, parent *object, want child) {
	if current, edited := o.ensure(ctx, parent, want); current != nil {
		apply(edited, want)
		o.save(ctx, current, edited)
	}
}

// apply leaves alone the fields that the operator never writes, such as a Deployment's paused.
func apply(edited *object, want child) {
	if edited.GetAnnotations()[applied] != digest(want.spec) {
		maps.Copy(edited.Object["spec"].(fields), convert[fields](want.spec))
		annotate(edited, applied, digest(want.spec))
	}
}

func mark(edited *object, want child) {
	annotate(edited, scheduled, "")
	if edited.GetAnnotations()[applied] != digest(want.spec) {
		annotate(edited, scheduled, "spec: "+digest(want.spec))
	}
}

// annotate removes the annotation if the value is empty.
func annotate(edited *object, key, value string) {
	annotations := edited.GetAnnotations()
	if annotations[key] = value; value == "" {
		delete(annotations, key)
	}
	edited.SetAnnotations(annotations)
}
