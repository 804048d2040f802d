// Package chart renders the Helm chart, and puts a sandbox's user under the rights that it grants.
package chart

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// Helm runs a command of Helm, such as template or upgrade, for the chart as the release "stagger". It returns the output.
func Helm(ctx context.Context, command, namespace string, flags ...string) ([]byte, error) {
	helm, err := programs.Helm().Path(ctx, "helm")
	if err != nil {
		return nil, err
	}
	root, err := programs.Checkout()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, helm, command, "stagger", filepath.Join(root, "deploy", "helm", "stagger"), "--namespace", namespace)
	cmd.Args = append(cmd.Args, flags...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("helm %s: %w: %s", command, err, &stderr)
	}
	return output, nil
}

// Render returns what `helm template` makes of the chart, as the release "stagger". Each value is for one --set.
func Render(ctx context.Context, namespace string, values ...string) ([]*unstructured.Unstructured, error) {
	var flags []string
	for _, value := range values {
		flags = append(flags, "--set", value)
	}
	text, err := Helm(ctx, "template", namespace, flags...)
	if err != nil {
		return nil, err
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

// Install creates rendered objects, and waits until a user whom they name has the rights of all their roles, and
// is held to their policy.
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
	isPolicy := func(object *unstructured.Unstructured) bool { return object.GetKind() == "ValidatingAdmissionPolicy" }
	if !slices.ContainsFunc(objects, isPolicy) {
		return nil
	}
	return AwaitPolicy(ctx, cluster, user)
}

// AwaitPolicy waits until a user is refused a Lease in kube-system that is not Stagger's. The API server takes a moment to
// notice a policy.
func AwaitPolicy(ctx context.Context, cluster *sandbox.Cluster, user string) error {
	client, err := ClientOf(cluster, user)
	if err != nil {
		return err
	}
	return sandbox.Until(ctx, func(ctx context.Context) error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(ctx, lease, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsForbidden(err) {
			return nil
		}
		return cmp.Or(err, fmt.Errorf("%s may still create any Lease in kube-system", user))
	})
}

// ClientOf returns a client that acts as a user, who is in some groups.
func ClientOf(cluster *sandbox.Cluster, user string, groups ...string) (kubernetes.Interface, error) {
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
	return kubernetes.NewForConfig(config)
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
