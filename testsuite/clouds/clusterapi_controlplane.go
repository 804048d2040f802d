package clouds

import (
	"fmt"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/version"
)

// A controlPlane has the Kubernetes version that it is asked for, and the one that it runs.
type controlPlane struct{ wanted, running string }

func (c *ClusterAPI) createCluster() {
	ctx := c.tb.Context()
	require.NoError(c.tb, c.clusters.create(ctx, `{"metadata": {"name": %q}, "spec": {"controlPlaneRef": %s}}`,
		c.Name, c.reference(controlPlaneGroup, "KubeadmControlPlane", c.Name)))
	require.NoError(c.tb, c.controlPlanes.create(ctx, `{"metadata": {"name": %q}}`, c.Name))
	c.SetControlPlane(FirstKubernetes, FirstKubernetes)
}

// SetControlPlane sets the version that the control plane is asked for, and the one that it runs.
func (c *ClusterAPI) SetControlPlane(wanted, running string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.controlPlane = controlPlane{wanted: wanted, running: running}
	require.NoError(c.tb, c.controlPlanes.patch(c.tb.Context(), c.Name, `{"spec": {"version": %q}}`, wanted))
	require.NoError(c.tb, c.controlPlanes.setStatus(c.tb.Context(), c.Name, `{"version": %q}`, running))
}

// preflight says why a MachineSet may create no machine of a Kubernetes version, or returns "".
func (p controlPlane) preflight(kubernetes string) string {
	switch {
	case p.running != p.wanted:
		return "the control plane is not stable (preflight check failed)"
	case version.MustParse(kubernetes).Minor() != version.MustParse(p.wanted).Minor():
		return fmt.Sprintf("kubeadm can't join %s to a control plane at %s (preflight check failed)", kubernetes, p.wanted)
	}
	return ""
}
