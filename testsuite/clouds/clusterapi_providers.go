package clouds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/sandbox"
)

const infrastructureGroup = "infrastructure." + coreGroup

// ClusterAPIProviders plays the infrastructure, bootstrap and control-plane providers below Cluster API's real core
// controllers, which testsuite/realclusterapi runs. The sandbox is both the management and the workload cluster.
type ClusterAPIProviders struct {
	simulation
	// kinds has the providers' own resources, and those of Cluster API.
	kinds map[string]objects

	pools []Pool
	// hasTopology says that the Cluster comes from a ClusterClass.
	hasTopology bool
	// founding says that the machines being made are a pool's first, which are Ready at once.
	founding bool
	// launched has the machines that have been given a node.
	launched map[string]bool
	// upgradeHeld keeps the control plane at the version that it runs.
	upgradeHeld bool
	// failure is why further machines fail for good.
	failure string
}

// NewClusterAPIProviders starts the providers. Follow it with AddCluster or AddClusterOfClass.
func NewClusterAPIProviders(tb testing.TB, site Site) *ClusterAPIProviders {
	p := &ClusterAPIProviders{simulation: simulation{Site: site, tb: tb}, kinds: map[string]objects{}, launched: map[string]bool{}}
	for _, kind := range []string{"Cluster", "MachineDeployment", "Machine", "MachineDrainRule"} {
		p.kinds[kind] = objectsOf(site.Cluster, sandbox.CRD{Group: coreGroup, Kind: kind, Versions: []string{"v1beta2"}}, site.Name)
	}
	classes := sandbox.CRD{Group: coreGroup, Kind: "ClusterClass", Plural: "clusterclasses", Versions: []string{"v1beta2"}}
	p.kinds[classes.Kind] = objectsOf(site.Cluster, classes, site.Name)
	for group, kinds := range map[string][]string{
		infrastructureGroup: {"TestCluster", "TestMachine"}, bootstrapGroup: {"KubeadmConfig"}, controlPlaneGroup: {"TestControlPlane"},
	} {
		for _, kind := range kinds {
			p.define(group, kind)
			p.define(group, kind+"Template")
		}
	}
	p.run(250*time.Millisecond, p.reconcile)
	return p
}

// define installs a provider's resource, with the label that tells Cluster API which version keeps its contract.
func (p *ClusterAPIProviders) define(group, kind string) {
	crd := sandbox.CRD{Group: group, Kind: kind, Versions: []string{"v1beta2"}}
	require.NoError(p.tb, p.Cluster.InstallCRDs(p.tb.Context(), crd))
	definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	_, err := p.Cluster.Dynamic.Resource(definitions).Patch(p.tb.Context(), crd.Resource().GroupResource().String(), types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1beta2"}}}`), metav1.PatchOptions{})
	require.NoError(p.tb, err)
	p.kinds[kind] = objectsOf(p.Cluster, crd, p.Name)
}

// HoldUpgrade keeps the control plane from reaching the version that it is asked for.
func (p *ClusterAPIProviders) HoldUpgrade(held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.upgradeHeld = held
}

// BreakForGood is Break for a provider that calls the failure final.
func (p *ClusterAPIProviders) BreakForGood(reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = reason
}

func (p *ClusterAPIProviders) reconcile(ctx context.Context) error {
	return errors.Join(
		p.each(ctx, "TestCluster", p.provisionCluster), p.each(ctx, "TestControlPlane", p.runControlPlane),
		p.each(ctx, "KubeadmConfig", p.bootstrap), p.each(ctx, "TestMachine", p.reconcileMachine))
}

func (p *ClusterAPIProviders) each(ctx context.Context, kind string, reconcile func(context.Context, unstructured.Unstructured) error) error {
	all, err := p.kinds[kind].list(ctx, "")
	for _, object := range all {
		err = errors.Join(err, reconcile(ctx, object))
	}
	return err
}

func (p *ClusterAPIProviders) provisionCluster(ctx context.Context, cluster unstructured.Unstructured) error {
	if cluster.Object["status"] != nil {
		return nil
	}
	return p.kinds["TestCluster"].setStatus(ctx, cluster.GetName(), `{"initialization": {"provisioned": true}}`)
}

// runControlPlane reports a control plane that is managed elsewhere. With no such word, and no Machine of the control plane,
// Cluster API would skip its own hooks and drain.
func (p *ClusterAPIProviders) runControlPlane(ctx context.Context, plane unstructured.Unstructured) error {
	wanted := field(plane, "spec", "version")
	if p.upgradeHeld || wanted == field(plane, "status", "version") {
		return nil
	}
	return p.kinds["TestControlPlane"].setStatus(ctx, plane.GetName(),
		`{"version": %q, "externalManagedControlPlane": true, "initialization": {"controlPlaneInitialized": true}}`, wanted)
}

func (p *ClusterAPIProviders) bootstrap(ctx context.Context, config unstructured.Unstructured) error {
	if config.Object["status"] != nil {
		return nil
	}
	return p.kinds["KubeadmConfig"].setStatus(ctx, config.GetName(), `{"dataSecretName": "join", "initialization": {"dataSecretCreated": true}}`)
}

func (p *ClusterAPIProviders) reconcileMachine(ctx context.Context, machine unstructured.Unstructured) error {
	name, machines := machine.GetName(), p.kinds["TestMachine"]
	switch {
	case machine.GetDeletionTimestamp() != nil:
		return p.finalize(ctx, machines, name)
	case p.launched[name]:
		return p.reportPressure(ctx, name)
	case p.failure != "":
		return machines.setStatus(ctx, name, `{"failureReason": "CreateError", "failureMessage": %q}`, p.failure)
	case p.broken != "":
		return machines.setStatus(ctx, name, `{"conditions": [{"type": "Ready", "status": "False", "reason": "LaunchFailed",
			"message": %q, "lastTransitionTime": %q}]}`, p.broken, machine.GetCreationTimestamp().Format(time.RFC3339))
	}
	return p.launch(ctx, machine)
}

func (p *ClusterAPIProviders) launch(ctx context.Context, machine unstructured.Unstructured) error {
	name, machines := machine.GetName(), p.kinds["TestMachine"]
	err := machines.patch(ctx, name, `{"metadata": {"finalizers": ["clouds.test/machine"]}, "spec": {"providerID": "sandbox://%s"}}`, name)
	if err != nil {
		return err
	}
	if err := machines.setStatus(ctx, name, `{"initialization": {"provisioned": true}, "conditions": null}`); err != nil {
		return err
	}
	i := slices.IndexFunc(p.pools, func(pool Pool) bool { return pool.Name == machine.GetLabels()[PoolLabel] })
	if i < 0 {
		return fmt.Errorf("machine %s is of no pool", name)
	}
	add := p.register
	if p.founding {
		add = p.Cluster.AddNode
	}
	err = add(ctx, p.node(name, p.pools[i].Name, p.pools[i].Zones[0], field(machine, "spec", "image"), nil))
	p.launched[name] = err == nil
	return err
}

// reportPressure adds the conditions that a real kubelet reports beside Ready. Cluster API calls no node healthy without them.
func (p *ClusterAPIProviders) reportPressure(ctx context.Context, name string) error {
	nodes := p.Cluster.Client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil, len(node.Status.Conditions) > 1:
		return err
	}
	_, err = nodes.PatchStatus(ctx, name, []byte(`{"status": {"conditions": [{"type": "MemoryPressure", "status": "False"},
		{"type": "DiskPressure", "status": "False"}, {"type": "PIDPressure", "status": "False"}]}}`))
	return err
}
