package sandbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

const (
	authorityFile   = "ca.crt"
	servingCertFile = "serving.crt"
	servingKeyFile  = "serving.key"
	tokenFile       = "tokens.csv"
)

// Token returns the bearer token in Kubeconfig, for tests that look for leaks.
func (c *Cluster) Token() string { return c.token }

func (c *Cluster) writeCredentials(context.Context) (err error) {
	if c.authority, err = newAuthority(c.options.Address); err != nil {
		return err
	}
	certificate, key, err := c.authority.issue("kube-apiserver")
	if err != nil {
		return err
	}
	c.token = rand.Text()
	for name, content := range map[string][]byte{
		authorityFile:   c.authority.pem,
		servingCertFile: certificate,
		servingKeyFile:  key,
		tokenFile:       fmt.Appendf(nil, "%s,%s,%[2]s\n", c.token, StaggerUser),
		auditPolicyFile: []byte(auditPolicy),
	} {
		if err := os.WriteFile(c.path(name), content, 0o600); err != nil {
			return err
		}
	}
	if c.Kubeconfig, err = c.writeKubeconfig(StaggerUser, &api.AuthInfo{Token: c.token}); err != nil {
		return err
	}
	c.AdminKubeconfig, err = c.certificateKubeconfig("sandbox-admin", "system:masters")
	return err
}

func (c *Cluster) authorizeStagger(ctx context.Context) error {
	return c.bind(ctx, StaggerUser, "cluster-admin", authorizationv1.ResourceAttributes{Verb: "delete", Resource: "pods"})
}

// UserKubeconfig returns a kubeconfig file for a new user who may do, in every namespace, only what the rules allow.
func (c *Cluster) UserKubeconfig(ctx context.Context, user string, rules ...rbacv1.PolicyRule) (string, error) {
	// A right to nothing real shows when the authorizer has caught up with the role and its binding.
	probe := authorizationv1.ResourceAttributes{Verb: "get", Group: "sandbox.test", Resource: "probes"}
	role := &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox:" + user},
		Rules: append([]rbacv1.PolicyRule{
			{Verbs: []string{probe.Verb}, APIGroups: []string{probe.Group}, Resources: []string{probe.Resource}},
		}, rules...),
	}
	if _, err := c.Client.RbacV1().ClusterRoles().Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return "", fmt.Errorf("create the role of %s: %w", user, err)
	}
	if err := c.bind(ctx, user, role.Name, probe); err != nil {
		return "", err
	}
	return c.certificateKubeconfig(user)
}

// ServiceAccountKubeconfig returns a kubeconfig file for a ServiceAccount, which it creates if need be. It grants
// no rights.
func (c *Cluster) ServiceAccountKubeconfig(ctx context.Context, namespace, name string) (string, error) {
	accounts := c.Client.CoreV1().ServiceAccounts(namespace)
	_, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return "", fmt.Errorf("create serviceaccount %s/%s: %w", namespace, name, err)
	}
	request, err := accounts.CreateToken(ctx, name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("get a token for serviceaccount %s/%s: %w", namespace, name, err)
	}
	return c.writeKubeconfig(namespace+"."+name, &api.AuthInfo{Token: request.Status.Token})
}

// bind gives a user a cluster role, and waits until the authorizer allows the probe.
func (c *Cluster) bind(ctx context.Context, user, role string, probe authorizationv1.ResourceAttributes) error {
	_, err := c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox:" + user},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}},
	}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("bind %s to %s: %w", user, role, err)
	}
	return Until(ctx, func(ctx context.Context) error {
		review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &probe},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return fmt.Errorf("%s does not have the role %s yet", user, role)
		}
		return err
	})
}

func (c *Cluster) certificateKubeconfig(user string, groups ...string) (string, error) {
	certificate, key, err := c.authority.issue(user, groups...)
	if err != nil {
		return "", err
	}
	return c.writeKubeconfig(user, &api.AuthInfo{ClientCertificateData: certificate, ClientKeyData: key})
}

func (c *Cluster) writeKubeconfig(user string, credentials *api.AuthInfo) (string, error) {
	config := api.NewConfig()
	c.addContext(config, credentials)
	path := c.path(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

func (c *Cluster) addContext(config *api.Config, credentials *api.AuthInfo) {
	config.Clusters[c.Name] = &api.Cluster{Server: c.server(), CertificateAuthorityData: c.authority.pem}
	config.AuthInfos[c.Name] = credentials
	config.Contexts[c.Name] = &api.Context{Cluster: c.Name, AuthInfo: c.Name}
	if config.CurrentContext == "" {
		config.CurrentContext = c.Name
	}
}
