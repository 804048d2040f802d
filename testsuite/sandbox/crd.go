package sandbox

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A CRD is a custom resource with no schema and with a status subresource.
type CRD struct {
	Group, Kind string
	// Versions are all served, with no conversion. The first is stored.
	Versions []string
	// Plural defaults to the kind in lower case with an "s".
	Plural        string
	ClusterScoped bool
	// Scale adds a scale subresource over spec.replicas and status.replicas.
	Scale bool
}

// Resource names the first version for the dynamic client.
func (d CRD) Resource() schema.GroupVersionResource {
	plural := d.Plural
	if plural == "" {
		plural = strings.ToLower(d.Kind) + "s"
	}
	return schema.GroupVersionResource{Group: d.Group, Version: d.Versions[0], Resource: plural}
}

// InstallCRDs creates the definitions that are missing, and waits until all are served and discoverable.
func (c *Cluster) InstallCRDs(ctx context.Context, crds ...CRD) error {
	definitions := c.Dynamic.Resource(schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	})
	for _, crd := range crds {
		if len(crd.Versions) == 0 {
			return fmt.Errorf("the CRD for %s lists no version", crd.Kind)
		}
		_, err := definitions.Create(ctx, crd.definition(), metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("create the CRD for %s: %w", crd.Kind, err)
		}
	}
	for _, crd := range crds {
		if err := Until(ctx, func(ctx context.Context) error { return c.serves(ctx, crd.Resource()) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) serves(ctx context.Context, resource schema.GroupVersionResource) error {
	served, err := c.Client.Discovery().ServerResourcesForGroupVersion(resource.GroupVersion().String())
	if err != nil {
		return fmt.Errorf("discover %s: %w", resource, err)
	}
	for _, candidate := range served.APIResources {
		if candidate.Name == resource.Resource {
			_, err := c.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
			return err
		}
	}
	return fmt.Errorf("%s is not served yet", resource)
}

func (d CRD) definition() *unstructured.Unstructured {
	type object = map[string]any
	subresources := object{"status": object{}}
	if d.Scale {
		subresources["scale"] = object{"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
	}
	var versions []any
	for i, name := range d.Versions {
		versions = append(versions, object{
			"name": name, "served": true, "storage": i == 0, "subresources": subresources,
			"schema": object{"openAPIV3Schema": object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
		})
	}
	scope := "Namespaced"
	if d.ClusterScoped {
		scope = "Cluster"
	}
	return &unstructured.Unstructured{Object: object{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": object{
			"name": d.Resource().GroupResource().String(),
			// Groups under k8s.io, such as the Gateway API's, are refused without this.
			"annotations": object{"api-approved.kubernetes.io": "unapproved, for tests"},
		},
		"spec": object{
			"group": d.Group, "scope": scope, "versions": versions,
			"names": object{"kind": d.Kind, "plural": d.Resource().Resource},
		},
	}}
}
