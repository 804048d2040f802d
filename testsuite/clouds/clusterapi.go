package clouds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/testsuite/sandbox"
)

// FirstKubernetes is the version at which a Cluster of Cluster API begins.
const FirstKubernetes = "v1.34.3"

const (
	coreGroup         = "cluster.x-k8s.io"
	bootstrapGroup    = "bootstrap." + coreGroup
	controlPlaneGroup = "controlplane." + coreGroup
)

// ClusterAPI plays the MachineDeployment, MachineSet and Machine controllers under OnDelete, for one Cluster that kubeadm
// bootstraps. At v1beta1 it plays a release before 1.9, which has no condition Available and no MachineDrainRules.
type ClusterAPI struct {
	simulation
	management                  *sandbox.Cluster
	version                     string
	deployments, sets, machines objects
	clusters, controlPlanes     objects

	pools   []*deployment
	born    map[string]time.Time
	stalled bool
	// kubernetes has the Kubernetes version of each machine template that is not at FirstKubernetes.
	kubernetes   map[int]string
	controlPlane controlPlane
	// closedGate is why the readiness gate of new machines doesn't pass.
	closedGate string
}

// A deployment is what the simulated controller remembers of a MachineDeployment.
type deployment struct {
	Pool
	name string
	// revisions counts the template's changes. creating is the version of the set that may create machines.
	revisions, creating int
	sets                map[int]bool
	// held is why the preflight checks keep it from creating a machine.
	held string
}

// NewClusterAPI starts the simulation, with its resources in a management cluster at one API version.
func NewClusterAPI(tb testing.TB, site Site, management *sandbox.Cluster, version string) *ClusterAPI {
	c := &ClusterAPI{simulation: simulation{Site: site, tb: tb}, management: management, version: version, born: map[string]time.Time{}}
	c.kubernetes = map[int]string{}
	var crds []sandbox.CRD
	define := func(group, kind string) objects {
		crd := sandbox.CRD{Group: group, Kind: kind, Versions: []string{version}}
		crds = append(crds, crd)
		return objectsOf(management, crd, site.Name)
	}
	c.clusters, c.controlPlanes = define(coreGroup, "Cluster"), define(controlPlaneGroup, "KubeadmControlPlane")
	c.deployments, c.sets, c.machines = define(coreGroup, "MachineDeployment"), define(coreGroup, "MachineSet"), define(coreGroup, "Machine")
	if version != "v1beta1" {
		define(coreGroup, "MachineDrainRule")
	}
	require.NoError(tb, management.InstallCRDs(tb.Context(), crds...))
	c.createCluster()
	c.run(100*time.Millisecond, c.reconcile)
	return c
}

// AddPool implements Cloud. All machines are in the pool's first zone, as a MachineDeployment has one failure domain.
func (c *ClusterAPI) AddPool(pool Pool) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx := c.tb.Context()
	d := &deployment{Pool: pool, name: c.scoped(pool.Name), sets: map[int]bool{}}
	require.NoError(c.tb, c.deployments.create(ctx, `{"metadata": {"name": %q},
		"spec": {"clusterName": %q, "replicas": %d, %s, "template": %s}}`,
		d.name, c.Name, len(pool.Zones), c.strategy("OnDelete"), c.template(d, 1)))
	require.NoError(c.tb, c.reconcileDeployment(ctx, d))
	for range pool.Zones {
		name, err := c.createMachine(ctx, d)
		require.NoError(c.tb, errors.Join(err, c.join(ctx, d, name, "1", c.Cluster.AddNode), c.reportUp(ctx, name)))
	}
	c.pools = append(c.pools, d)
	where := ""
	if c.management != c.Cluster {
		where = ", managementCluster: " + c.management.Name
	}
	return fmt.Sprintf("{name: %s, clusterAPI: {machineDeployment: %s/%s%s}}", pool.Name, c.Name, d.name, where)
}

// Publish implements Cloud.
func (c *ClusterAPI) Publish() { c.SetVersion(2) }

// SetVersion points every deployment at a machine template.
func (c *ClusterAPI) SetVersion(version int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.pools {
		require.NoError(c.tb, c.deployments.patch(c.tb.Context(), d.name, `{"spec": {"template": %s}}`, c.template(d, version)))
	}
}

// PublishKubernetes is Publish with another Kubernetes version. It leaves the control plane as it is.
func (c *ClusterAPI) PublishKubernetes(version string) {
	c.mu.Lock()
	c.kubernetes[2] = version
	c.mu.Unlock()
	c.Publish()
}

// CloseGate keeps new machines from turning Available, as a readiness gate does. An empty reason opens it.
func (c *ClusterAPI) CloseGate(reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closedGate = reason
}

// SetStrategy changes every deployment's rollout strategy.
func (c *ClusterAPI) SetStrategy(strategy string) {
	for _, d := range c.pools {
		require.NoError(c.tb, c.deployments.patch(c.tb.Context(), d.name, `{"spec": {%s}}`, c.strategy(strategy)))
	}
}

// Stall keeps the MachineDeployment controller from noticing changes. Old sets then go on creating machines.
func (c *ClusterAPI) Stall(stalled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = stalled
}

// Machines implements Cloud.
func (c *ClusterAPI) Machines() int {
	machines, err := c.machines.list(c.tb.Context(), "")
	require.NoError(c.tb, err)
	return len(machines)
}

func (c *ClusterAPI) strategy(name string) string {
	if c.version == "v1beta1" {
		return fmt.Sprintf(`"strategy": {"type": %q}`, name)
	}
	return fmt.Sprintf(`"rollout": {"strategy": {"type": %q}}`, name)
}

func (c *ClusterAPI) template(d *deployment, version int) string {
	const format = `{"spec": {"version": %q, "failureDomain": %q, "infrastructureRef": {"kind": "TestMachineTemplate", "name": "%d"},
		"bootstrap": {"configRef": %s}}}`
	return fmt.Sprintf(format, c.kubernetesOf(version), d.Zones[0], version, c.reference(bootstrapGroup, "KubeadmConfigTemplate", "join"))
}

func (c *ClusterAPI) kubernetesOf(version int) string {
	return cmp.Or(c.kubernetes[version], FirstKubernetes)
}

func (c *ClusterAPI) reference(group, kind, name string) string {
	if c.version == "v1beta1" {
		return fmt.Sprintf(`{"apiVersion": "%s/v1beta1", "kind": %q, "name": %q}`, group, kind, name)
	}
	return fmt.Sprintf(`{"apiGroup": %q, "kind": %q, "name": %q}`, group, kind, name)
}

func (d *deployment) set(version int) string { return fmt.Sprintf("%s-%d", d.name, version) }

func (c *ClusterAPI) reconcile(ctx context.Context) error {
	deployments, deploymentsErr := c.deployments.list(ctx, "")
	machines, machinesErr := c.machines.list(ctx, "")
	if err := errors.Join(deploymentsErr, machinesErr); err != nil {
		return err
	}
	var errs []error
	for _, d := range c.pools {
		for _, object := range deployments {
			observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
			if object.GetName() == d.name && observed < object.GetGeneration() && !c.stalled {
				errs = append(errs, c.reconcileDeployment(ctx, d))
			}
		}
		errs = append(errs, c.reconcileMachines(ctx, d, machines))
	}
	return errors.Join(errs...)
}
