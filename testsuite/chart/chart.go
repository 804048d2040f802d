// Package chart renders the Helm chart, and puts a sandbox's user under the rights that it grants.
package chart

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// Render returns what `helm template` makes of the chart, as the release "stagger". Each value is for one --set.
func Render(ctx context.Context, namespace string, values ...string) ([]*unstructured.Unstructured, error) {
	helm, err := programs.Helm().Path(ctx, "helm")
	if err != nil {
		return nil, err
	}
	root, err := programs.Checkout()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, helm, "template", "stagger", filepath.Join(root, "deploy", "helm", "stagger"), "--namespace", namespace)
	for _, value := range values {
		cmd.Args = append(cmd.Args, "--set", value)
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm template: %w: %s", err, &stderr)
	}
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("read what helm rendered: %w", err)
		case object != nil:
			objects = append(objects, object)
		}
	}
}

// Confine leaves sandbox.StaggerUser, and so the cluster's Kubeconfig, exactly the rights that the chart grants with
// these values. The release's namespace need not exist; a call with another adds to the rights.
func Confine(ctx context.Context, cluster *sandbox.Cluster, namespace string, values ...string) error {
	objects, err := Render(ctx, namespace, append([]string{
		"rbacOnly=true", "serviceAccount.create=false", "serviceAccount.name=unused",
		"rbac.extraSubjects[0].kind=User", "rbac.extraSubjects[0].name=" + sandbox.StaggerUser,
	}, values...)...)
	if err != nil {
		return err
	}
	err = cluster.Client.RbacV1().ClusterRoleBindings().Delete(ctx, "sandbox:"+sandbox.StaggerUser, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	// The probe is a right that the chart never grants.
	probe := authorizationv1.ResourceAttributes{Verb: "escalate", Resource: "*"}
	if err := await(ctx, cluster, sandbox.StaggerUser, probe, false); err != nil {
		return err
	}
	return Install(ctx, cluster, sandbox.StaggerUser, objects)
}

// Install creates rendered objects, and waits until a user whom they name has the rights of all their roles.
func Install(ctx context.Context, cluster *sandbox.Cluster, user string, objects []*unstructured.Unstructured) error {
	var probes []authorizationv1.ResourceAttributes
	for _, object := range objects {
		if err := cluster.Create(ctx, object.GetNamespace(), object); err != nil {
			return err
		}
		var role rbacv1.Role
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role); err != nil {
			return err
		}
		if len(role.Rules) > 0 {
			probes = append(probes, probeOf(role))
		}
	}
	for _, probe := range probes {
		if err := await(ctx, cluster, user, probe, true); err != nil {
			return err
		}
	}
	return nil
}

func probeOf(role rbacv1.Role) authorizationv1.ResourceAttributes {
	rule := role.Rules[len(role.Rules)-1]
	return authorizationv1.ResourceAttributes{
		Namespace: role.Namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0],
		Name: slices.Concat(rule.ResourceNames, []string{""})[0],
	}
}

// Allowed asks the API server whether a user may do something.
func Allowed(ctx context.Context, cluster *sandbox.Cluster, user string, act authorizationv1.ResourceAttributes) (bool, error) {
	review, err := cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &act},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

func await(ctx context.Context, cluster *sandbox.Cluster, user string, act authorizationv1.ResourceAttributes, want bool) error {
	return sandbox.Until(ctx, func(ctx context.Context) error {
		allowed, err := Allowed(ctx, cluster, user, act)
		if err == nil && allowed != want {
			return fmt.Errorf("whether %s may %s %s is still %t", user, act.Verb, act.Resource, allowed)
		}
		return err
	})
}
