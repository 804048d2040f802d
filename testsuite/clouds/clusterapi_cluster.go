package clouds

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/testsuite/sandbox"
)

// What follows is what a user of Cluster API writes. The Cluster, its class and its control plane have the site's name.

var _ Cloud = (*ClusterAPIProviders)(nil)

// AddCluster creates a Cluster whose MachineDeployments are written by hand, with AddPool.
func (p *ClusterAPIProviders) AddCluster() {
	p.addTemplates()
	p.Create("TestCluster", p.Name, `{}`)
	p.Create("TestControlPlane", p.Name, `{"version": %q}`, FirstKubernetes)
	p.Create("Cluster", p.Name, `{"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443},
		"infrastructureRef": {"apiGroup": %q, "kind": "TestCluster", "name": %[3]q},
		"controlPlaneRef": {"apiGroup": %[2]q, "kind": "TestControlPlane", "name": %[3]q}}`, infrastructureGroup, controlPlaneGroup, p.Name)
}

// AddClusterOfClass creates a ClusterClass and a Cluster of it, to whose topology AddPool adds.
func (p *ClusterAPIProviders) AddClusterOfClass() {
	p.hasTopology = true
	p.addTemplates()
	p.Create("TestClusterTemplate", p.Name, `{"template": {"spec": {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}}}}`)
	p.Create("TestControlPlaneTemplate", p.Name, `{"template": {"spec": {}}}`)
	p.Create("ClusterClass", p.Name, `{"infrastructure": %s, "controlPlane": %s, "workers": %s}`,
		templateRef(infrastructureGroup, "TestClusterTemplate", p.Name), templateRef(controlPlaneGroup, "TestControlPlaneTemplate", p.Name),
		workerClasses(1))
	p.Create("Cluster", p.Name, `{"topology": {"classRef": {"name": %q}, "version": %q}}`, p.Name, FirstKubernetes)
}

func templateRef(group, kind, name string) string {
	return fmt.Sprintf(`{"templateRef": {"apiVersion": "%s/v1beta2", "kind": %q, "name": %q}}`, group, kind, name)
}

func workerClasses(version int) string {
	return fmt.Sprintf(`{"machineDeployments": [{"class": "worker", "bootstrap": %s, "infrastructure": %s}]}`,
		templateRef(bootstrapGroup, "KubeadmConfigTemplate", "join"),
		templateRef(infrastructureGroup, "TestMachineTemplate", fmt.Sprint("image-", version)))
}

// addTemplates creates the machine templates, and the Secret through which Cluster API reaches the workload cluster.
func (p *ClusterAPIProviders) addTemplates() {
	p.Create("KubeadmConfigTemplate", "join", `{"template": {"spec": {"format": "cloud-config"}}}`)
	for _, version := range []string{"1", "2"} {
		p.Create("TestMachineTemplate", "image-"+version, `{"template": {"spec": {"image": %q}}}`, version)
	}
	kubeconfig, err := os.ReadFile(p.Cluster.AdminKubeconfig)
	require.NoError(p.tb, err)
	require.NoError(p.tb, p.Cluster.Create(p.tb.Context(), p.Name, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name + "-kubeconfig", Labels: map[string]string{"cluster.x-k8s.io/cluster-name": p.Name}},
		Data:       map[string][]byte{"value": kubeconfig},
	}))
}

// AddPool implements Cloud. All machines are in the pool's first zone. It returns once Cluster API calls them Available.
func (p *ClusterAPIProviders) AddPool(pool Pool) string {
	p.mu.Lock()
	p.pools, p.founding = append(p.pools, pool), true
	p.mu.Unlock()
	if p.hasTopology {
		p.writeTopology()
	} else {
		p.createDeployment(pool)
	}
	var name string
	require.NoError(p.tb, sandbox.Until(p.tb.Context(), func(ctx context.Context) error {
		machines, err := p.kinds["Machine"].list(ctx, PoolLabel+"="+pool.Name)
		if err != nil || len(machines) < len(pool.Zones) || slices.ContainsFunc(machines, unavailable) {
			return fmt.Errorf("the machines of pool %s are not Available (%w): %v", pool.Name, err, machines)
		}
		name = machines[0].GetLabels()[deploymentLabel]
		return nil
	}))
	p.mu.Lock()
	defer p.mu.Unlock()
	p.founding = false
	return fmt.Sprintf("{name: %s, clusterAPI: {machineDeployment: %s/%s}}", pool.Name, p.Name, name)
}

func unavailable(machine unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(machine.Object, "status", "conditions")
	return !slices.ContainsFunc(conditions, func(entry any) bool {
		condition, _ := entry.(map[string]any)
		return condition["type"] == "Available" && condition["status"] == "True"
	})
}

func (p *ClusterAPIProviders) createDeployment(pool Pool) {
	p.Create("MachineDeployment", p.scoped(pool.Name), `{"clusterName": %q, "replicas": %d, "rollout": {"strategy": {"type": "OnDelete"}},
		"template": {"metadata": {"labels": {%q: %q}}, "spec": {"clusterName": %[1]q, "version": %[5]q, "failureDomain": %q,
			"bootstrap": {"configRef": {"apiGroup": %q, "kind": "KubeadmConfigTemplate", "name": "join"}},
			"infrastructureRef": {"apiGroup": %q, "kind": "TestMachineTemplate", "name": "image-1"}}}}`,
		p.Name, len(pool.Zones), PoolLabel, pool.Name, FirstKubernetes, pool.Zones[0], bootstrapGroup, infrastructureGroup)
}

func (p *ClusterAPIProviders) writeTopology() {
	var entries []string
	for _, pool := range p.pools {
		entries = append(entries, fmt.Sprintf(`{"class": "worker", "name": %q, "replicas": %d, "failureDomain": %q,
			"metadata": {"labels": {%q: %q}}, "rollout": {"strategy": {"type": "OnDelete"}}}`,
			strings.ToLower(pool.Name), len(pool.Zones), pool.Zones[0], PoolLabel, pool.Name))
	}
	p.Patch("Cluster", `{"spec": {"topology": {"workers": {"machineDeployments": [%s]}}}}`, strings.Join(entries, ", "))
}

// Publish implements Cloud.
func (p *ClusterAPIProviders) Publish() { p.SetVersion(2) }

// SetVersion points every deployment, or the class, at a machine template. Only 1 and 2 exist.
func (p *ClusterAPIProviders) SetVersion(version int) {
	if p.hasTopology {
		p.Patch("ClusterClass", `{"spec": {"workers": %s}}`, workerClasses(version))
		return
	}
	p.Patch("MachineDeployment", `{"spec": {"template": {"spec": {"infrastructureRef": {"name": "image-%d"}}}}}`, version)
}

// Machines implements Cloud.
func (p *ClusterAPIProviders) Machines() int { return len(p.List("Machine")) }

// List returns the site's objects of a kind.
func (p *ClusterAPIProviders) List(kind string) []unstructured.Unstructured {
	all, err := p.kinds[kind].list(p.tb.Context(), "")
	require.NoError(p.tb, err)
	return all
}

// Create creates an object with a spec. It tries again while a webhook refuses, as one does until its cache shows what the
// object refers to.
func (p *ClusterAPIProviders) Create(kind, name, spec string, args ...any) {
	require.NoError(p.tb, sandbox.Until(p.tb.Context(), func(ctx context.Context) error {
		return p.kinds[kind].create(ctx, `{"metadata": {"name": %q}, "spec": %s}`, name, fmt.Sprintf(spec, args...))
	}))
}

// Patch applies a merge patch to each of the site's objects of a kind. It tries again like Create.
func (p *ClusterAPIProviders) Patch(kind, format string, args ...any) {
	for _, object := range p.List(kind) {
		require.NoError(p.tb, sandbox.Until(p.tb.Context(), func(ctx context.Context) error {
			return p.kinds[kind].patch(ctx, object.GetName(), format, args...)
		}))
	}
}
