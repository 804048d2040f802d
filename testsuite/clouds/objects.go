package clouds

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"stagger.dev/stagger/testsuite/sandbox"
)

// objects writes custom resources from JSON text.
type objects struct {
	dynamic.ResourceInterface
	crd sandbox.CRD
}

func objectsOf(cluster *sandbox.Cluster, crd sandbox.CRD, namespace string) objects {
	return objects{cluster.Dynamic.Resource(crd.Resource()).Namespace(namespace), crd}
}

func (o objects) create(ctx context.Context, format string, args ...any) error {
	object := &unstructured.Unstructured{}
	if err := json.Unmarshal(fmt.Appendf(nil, format, args...), &object.Object); err != nil {
		return err
	}
	object.SetGroupVersionKind(o.crd.Resource().GroupVersion().WithKind(o.crd.Kind))
	_, err := o.Create(ctx, object, metav1.CreateOptions{})
	return err
}

func (o objects) patch(ctx context.Context, name, format string, args ...any) error {
	_, err := o.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	return err
}

func (o objects) setStatus(ctx context.Context, name, format string, args ...any) error {
	_, err := o.Patch(ctx, name, types.MergePatchType, fmt.Appendf(nil, `{"status": `+format+`}`, args...), metav1.PatchOptions{}, "status")
	return err
}

func (o objects) list(ctx context.Context, selector string) ([]unstructured.Unstructured, error) {
	list, err := o.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// finalize ends a machine that is being deleted: first its node goes, then the object.
func (s *simulation) finalize(ctx context.Context, machines objects, name string) error {
	if !slices.Contains(s.retired, name) {
		s.retired = append(s.retired, name)
	}
	if err := s.Cluster.RemoveNode(ctx, name); err != nil {
		return err
	}
	return machines.patch(ctx, name, `{"metadata": {"finalizers": null}}`)
}

func field(object unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
