package clouds

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/testsuite/sandbox"
)

// ClusterAPI plays the MachineDeployment, MachineSet and Machine controllers under OnDelete.
type ClusterAPI struct {
	simulation
	management                  *sandbox.Cluster
	version                     string
	deployments, sets, machines objects

	pools   []*deployment
	born    map[string]time.Time
	stalled bool
}

// A deployment is what the simulated controller remembers of a MachineDeployment.
type deployment struct {
	Pool
	name string
	// revisions counts the template's changes. creating is the version of the set that may create machines.
	revisions, creating int
	sets                map[int]bool
}

// NewClusterAPI starts the simulation, with its resources in a management cluster at one API version.
func NewClusterAPI(tb testing.TB, site Site, management *sandbox.Cluster, version string) *ClusterAPI {
	c := &ClusterAPI{simulation: simulation{Site: site, tb: tb}, management: management, version: version, born: map[string]time.Time{}}
	for kind, into := range map[string]*objects{"MachineDeployment": &c.deployments, "MachineSet": &c.sets, "Machine": &c.machines} {
		crd := sandbox.CRD{Group: "cluster.x-k8s.io", Kind: kind, Versions: []string{version}}
		require.NoError(tb, management.InstallCRDs(tb.Context(), crd))
		*into = objectsOf(management, crd, site.Name)
	}
	c.run(100*time.Millisecond, c.reconcile)
	return c
}

// AddPool implements Cloud. All machines are in the pool's first zone, as a MachineDeployment has one failure domain.
func (c *ClusterAPI) AddPool(pool Pool) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx := c.tb.Context()
	d := &deployment{Pool: pool, name: c.scoped(pool.Name), sets: map[int]bool{}}
	require.NoError(c.tb, c.deployments.create(ctx, `{"metadata": {"name": %q}, "spec": {"replicas": %d, %s, "template": %s}}`,
		d.name, len(pool.Zones), c.strategy("OnDelete"), d.template(1)))
	require.NoError(c.tb, c.reconcileDeployment(ctx, d))
	for range pool.Zones {
		name, err := c.createMachine(ctx, d)
		require.NoError(c.tb, errors.Join(err, c.join(ctx, d, name, "1")))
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
	for _, d := range c.pools {
		require.NoError(c.tb, c.deployments.patch(c.tb.Context(), d.name, `{"spec": {"template": %s}}`, d.template(version)))
	}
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

func (d *deployment) template(version int) string {
	const format = `{"spec": {"failureDomain": %q, "infrastructureRef": {"kind": "TestMachineTemplate", "name": "%d"}}}`
	return fmt.Sprintf(format, d.Zones[0], version)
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
