package changes

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/rollout"
)

// Target names an object.
type Target struct {
	Group    string `json:"group,omitempty"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
	Kind     string `json:"kind"`
	// Namespace is empty for an object that has none.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// String names the target for people: "statefulset/ingester-a".
func (t Target) String() string { return strings.ToLower(t.Kind) + "/" + t.Name }

// Key names the target within its cluster, for locks: "statefulset/default/ingester-a". A custom kind has its group.
func (t Target) Key() string {
	kind := strings.ToLower(t.Kind)
	if t.Group != "" && !scheme.Scheme.IsGroupRegistered(t.Group) {
		kind += "." + t.Group
	}
	return kind + "/" + t.Namespace + "/" + t.Name
}

// Object identifies the target in a move.
func (t Target) Object() rollout.Object {
	return rollout.Object{APIVersion: t.kind().GroupVersion().String(), Kind: t.Kind, Namespace: t.Namespace, Name: t.Name}
}

// IsJob reports whether the target is a Job.
func (t Target) IsJob() bool { return t.Group == "batch" && t.Kind == "Job" }

// HoldsData reports whether deleting the target may destroy more than itself, as a custom resource may be a database. An
// undo leaves such an object.
func (t Target) HoldsData() bool {
	switch t.kind().GroupKind().String() {
	case "Namespace", "PersistentVolume", "PersistentVolumeClaim":
		return true
	}
	return !scheme.Scheme.IsGroupRegistered(t.Group)
}

// Get reads the target live. It returns nil if there is none.
func (t Target) Get(ctx context.Context, c *kube.Cluster) (*unstructured.Unstructured, error) {
	object, err := t.client(c).Get(ctx, t.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

func (t Target) kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: t.Group, Version: t.Version, Kind: t.Kind}
}

func (t Target) client(c *kube.Cluster) dynamic.ResourceInterface {
	return c.Dynamic.Resource(schema.GroupVersionResource{Group: t.Group, Version: t.Version, Resource: t.Resource}).Namespace(t.Namespace)
}
