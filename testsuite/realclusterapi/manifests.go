package realclusterapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/sandbox"
)

// Manifests returns the folder of the module cache that has the pinned release's manifests. It downloads the module if
// need be, so call it once while there still is a network.
func Manifests(ctx context.Context) (string, error) {
	root, err := programs.Checkout()
	if err != nil {
		return "", err
	}
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", "sigs.k8s.io/cluster-api")
	download.Dir = filepath.Join(root, "testsuite", "tools", programs.ClusterAPI().Module)
	output, err := download.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", download, err, output)
	}
	var module struct{ Dir string }
	err = json.Unmarshal(output, &module)
	return filepath.Join(module.Dir, "core", "config"), err
}

func installDefinitions(ctx context.Context, cluster *sandbox.Cluster, manifests string) error {
	files, err := filepath.Glob(filepath.Join(manifests, "crd", "bases", "*.yaml"))
	if err != nil {
		return err
	}
	definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	var installed []sandbox.CRD
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		definition := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(text, definition); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if _, err := cluster.Dynamic.Resource(definitions).Create(ctx, definition, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
		plural, group, _ := strings.Cut(definition.GetName(), ".")
		installed = append(installed, sandbox.CRD{Group: group, Kind: kind, Plural: plural, Versions: []string{"v1beta2"}})
	}
	// They exist, so this only waits until they are served.
	return cluster.InstallCRDs(ctx, installed...)
}

// installWebhooks registers the release's webhooks at an address, in place of the Service that they name.
func installWebhooks(ctx context.Context, cluster *sandbox.Cluster, manifests, address string, authority []byte) error {
	text, err := os.ReadFile(filepath.Join(manifests, "webhook", "manifests.yaml"))
	if err != nil {
		return err
	}
	first, second, _ := strings.Cut(string(text), "\n---\n")
	var mutating registrationv1.MutatingWebhookConfiguration
	var validating registrationv1.ValidatingWebhookConfiguration
	if err := errors.Join(yaml.Unmarshal([]byte(first), &mutating), yaml.Unmarshal([]byte(second), &validating)); err != nil {
		return err
	}
	direct := func(config *registrationv1.WebhookClientConfig) {
		*config = registrationv1.WebhookClientConfig{URL: new("https://" + address + *config.Service.Path), CABundle: authority}
	}
	for i := range mutating.Webhooks {
		direct(&mutating.Webhooks[i].ClientConfig)
	}
	for i := range validating.Webhooks {
		direct(&validating.Webhooks[i].ClientConfig)
	}
	registration := cluster.Client.AdmissionregistrationV1()
	_, mutatingErr := registration.MutatingWebhookConfigurations().Create(ctx, &mutating, metav1.CreateOptions{})
	_, validatingErr := registration.ValidatingWebhookConfigurations().Create(ctx, &validating, metav1.CreateOptions{})
	return errors.Join(mutatingErr, validatingErr)
}
