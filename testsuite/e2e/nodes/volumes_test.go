package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestAMachineWithALocalVolumeIsGivenUpOnlyIfThePlanAcceptsTheLoss(t *testing.T) {
	providers(t, (*rig).metal, func(t *testing.T, r *rig, cloud clouds.Cloud) {
		r.pool(cloud, "p", "a")
		r.volumeIn("local", corev1.LabelHostname, r.nodeNames()[0])
		r.volumeIn("zonal", zone, "a")
		r.deploy(sandbox.StatefulSet("db", 1, r.here(), claiming("local")), sandbox.StatefulSet("web", 1, r.here(), claiming("zonal")))
		cloud.Publish()

		switch cloud.(type) {
		case *clouds.Metal:
			assert.NotContains(t, unwrapped(r.Run("plan", r.plan())), "would lose")
		case *clouds.Managed:
			assert.Contains(t, r.refused(), "can reach; move its data first")
		default:
			refusal := r.refused("drain: {deleteEmptyDirData: true}")
			assert.Contains(t, refusal, "/db-0 would lose the data in its volume")
			assert.NotContains(t, refusal, "/web-0")
			accepting := r.plan("drain: {exceptions: [{selector: app=db, deleteLocalVolumeData: true}]}")
			assert.Contains(t, unwrapped(r.Run("plan", accepting)), "as deleteLocalVolumeData accepts")
		}
	})
}
