package realkarpenter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/testsuite/process"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/sandbox"
)

var (
	nodePools   = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodepools"}
	nodeClaims  = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
	nodeClasses = schema.GroupVersionResource{Group: "karpenter.kwok.sh", Version: "v1alpha1", Resource: "kwoknodeclasses"}
)

// Isolate is realnodes.Isolate for a program that starts Karpenter. Call it first in TestMain.
func Isolate(bundles ...programs.Bundle) {
	if _, err := programs.KarpenterSource(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "real Karpenter:", err)
		os.Exit(1)
	}
	realnodes.Isolate(append(bundles, programs.Karpenter())...)
}

// Karpenter is the running controllers.
type Karpenter struct {
	cluster   *sandbox.Cluster
	process   *process.Process
	stopBoots func()
}

// Start installs Karpenter's CRDs in a sandbox, and runs its controllers until Stop. The context bounds only the start.
func Start(ctx context.Context, cluster *sandbox.Cluster) (*Karpenter, error) {
	if !realnodes.Isolated() {
		return nil, errors.New("real Karpenter listens on every interface: call realkarpenter.Isolate first in TestMain")
	}
	if err := installCRDs(ctx, cluster); err != nil {
		return nil, fmt.Errorf("install Karpenter's CRDs: %w", err)
	}
	program, err := programs.Karpenter().Path(ctx, "karpenter")
	if err != nil {
		return nil, err
	}
	k := &Karpenter{cluster: cluster}
	cmd := exec.Command(program, "--disable-leader-election", "--metrics-port=0", "--health-probe-port=0", "--feature-gates=StaticCapacity=true")
	cmd.Env = append(process.Thrifty(), "KUBECONFIG="+cluster.AdminKubeconfig)
	if k.process, err = process.StartLogged(cmd, k.logFile()); err != nil {
		return nil, err
	}
	k.stopBoots = bootNodes(context.WithoutCancel(ctx), cluster)
	return k, nil
}

// Stop ends the controllers.
func (k *Karpenter) Stop() {
	k.process.Kill()
	k.stopBoots()
}

func (k *Karpenter) logFile() string { return filepath.Join(k.cluster.Dir, "karpenter.log") }

func installCRDs(ctx context.Context, cluster *sandbox.Cluster) error {
	source, err := programs.KarpenterSource(ctx)
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(source, "*", "apis", "crds", "*.yaml"))
	if err != nil {
		return err
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := create(ctx, cluster, string(text)); err != nil {
			return err
		}
	}
	return sandbox.Until(ctx, func(ctx context.Context) error {
		var unserved []error
		for _, resource := range []schema.GroupVersionResource{nodePools, nodeClaims, nodeClasses} {
			_, listErr := cluster.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
			_, discoveryErr := cluster.Client.Discovery().ServerResourcesForGroupVersion(resource.GroupVersion().String())
			unserved = append(unserved, listErr, discoveryErr)
		}
		return errors.Join(unserved...)
	})
}

// create creates a cluster-wide object from its YAML.
func create(ctx context.Context, cluster *sandbox.Cluster, manifest string) error {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		return err
	}
	return cluster.Create(ctx, "", &object)
}
