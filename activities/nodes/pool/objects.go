package pool

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"stagger.dev/stagger/activities/kube/cache"
	"stagger.dev/stagger/rollout"
)

// What follows serves the providers whose machines are custom resources.

// Condition is an entry of status.conditions.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// ObservedGeneration is zero if the controller doesn't say.
	ObservedGeneration int64 `json:"observedGeneration"`
}

// Conditions is status.conditions.
type Conditions []Condition

// Find returns the condition of a type, or the zero value.
func (c Conditions) Find(conditionType string) Condition {
	for _, condition := range c {
		if condition.Type == conditionType {
			return condition
		}
	}
	return Condition{}
}

// Trouble quotes the first of these conditions that is not true and says why.
func (c Conditions) Trouble(conditionTypes ...string) string {
	for _, conditionType := range conditionTypes {
		if condition := c.Find(conditionType); condition.Status != "True" && condition.Message != "" {
			return condition.Type + ": " + condition.Message
		}
	}
	return ""
}

// Decode reads the fields of a custom resource that T has.
func Decode[T any](object *unstructured.Unstructured) (T, error) {
	var value T
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &value); err != nil {
		return value, rollout.Fail(object.GetKind()+" "+object.GetName(), "is not in the form that Stagger knows: %v", err)
	}
	return value, nil
}

// Select decodes the cached objects that have some labels.
func Select[T any](ctx context.Context, cache cache.Cache[*unstructured.Unstructured], set labels.Set) ([]T, error) {
	objects, err := cache.Select(ctx, labels.SelectorFromValidatedSet(set))
	if err != nil {
		return nil, err
	}
	values := make([]T, len(objects))
	for i, object := range objects {
		values[i], err = Decode[T](object)
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Delete deletes the object with this UID, and never a later one of its name.
func Delete(ctx context.Context, resource dynamic.ResourceInterface, name string, uid types.UID) error {
	err := resource.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(uid)))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("delete %s: %w", name, err)
	}
	return nil
}
