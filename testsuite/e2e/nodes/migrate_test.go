package nodes_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

// requireAllOn requires that the pods of a selector run on the nodes of another.
func (r *rig) requireAllOn(pods, nodes string) {
	r.t.Helper()
	running := r.seen().Last().Pods(pods)
	require.NotEmpty(r.t, running)
	for _, pod := range running {
		require.Contains(r.t, r.nodeNames(nodes), pod.Spec.NodeName, pod.Name)
	}
}

func TestAMigrationToAFullSizedPoolMovesEachPodOnceAndItsActionRemovesEachOldMachine(t *testing.T) {
	r := newRig(t)
	cloud := r.managed()
	cloud.WithAction = true
	r.pool(cloud, "p", "a", "a", "b")
	r.deploy(sandbox.Deployment("web", 3, r.here(), takesCPU()), sandbox.StatefulSet("db", 2, r.here(), takesCPU()))
	original := r.nodeNames()
	cloud.Provision(clouds.Pool{Name: "p", Zones: []string{"a", "a", "b"}})

	forecast := unwrapped(r.Start("plan", r.plan()).RequireExit(0))
	for _, name := range original {
		assert.Contains(t, forecast, name)
	}
	r.roll("maxUnavailable: 2").RequireExit(0)

	assert.ElementsMatch(t, original, cloud.Retired())
	assert.Len(t, r.seen().Disrupted("app in (web, db)"), 5)
	r.seen().Require(t, referee.DrainedFirst("app in (web, db)"), referee.DrainsInTurn(zone, "app in (web, db)"))
	r.requireAllOn("app in (web, db)", clouds.VersionLabel+"=2")
	r.requireClean()
}

func TestAMigrationToAPoolThatIsTooSmallStopsBeforeAPodLosesItsPlace(t *testing.T) {
	r := newRig(t)
	cloud := r.managed()
	r.pool(cloud, "p", "a", "a")
	r.deploy(sandbox.Deployment("web", 4, r.here(), takesCPU()))
	cloud.Provision(clouds.Pool{Name: "p", Zones: []string{"a"}})

	r.roll("progressTimeout: 6s")
	r.haltsOn("Insufficient cpu")

	assert.Len(t, r.cordons(), 1)
	assert.Len(t, r.seen().Disrupted("app=web"), 2)
	assert.Empty(t, r.seen().Last().Down("app=web"))
	r.Run("abort", r.Name)
	r.requireNoObjectsLeft()
}

func TestAMigrationToABrokenPoolRollsBackByItself(t *testing.T) {
	r := newRig(t)
	cloud := r.managed()
	r.pool(cloud, "p", "a")
	r.deploy(sandbox.Deployment("web", 1, r.here()), sandbox.DaemonSet("agent", r.here()))
	cloud.Spoil(clouds.DeadAgent)

	r.roll("onFailure: Rollback")
	r.WaitState(r.Name, rollout.RolledBack)

	assert.Empty(t, r.cordons())
	r.requireClean()
}

func TestAZoneWithBoundVolumesThatTheNewPoolDoesNotServeIsRefused(t *testing.T) {
	r := newRig(t)
	cloud := r.managed()
	r.pool(cloud, "p", "a", "b")
	r.volumeIn("data", zone, "b")
	r.deploy(sandbox.StatefulSet("db", 1, r.here(), claiming("data")))
	cloud.Provision(clouds.Pool{Name: "p", Zones: []string{"a"}})
	assert.Contains(t, r.refused(), "/db-0 is bound to zone b, which the new nodes don't serve")

	cloud.Provision(clouds.Pool{Name: "p", Zones: []string{"b"}})
	r.Start("plan", r.plan()).RequireExit(0)
}

func claiming(name string) sandbox.Option {
	return sandbox.Template(func(template *corev1.PodTemplateSpec) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
		template.Spec.Volumes = []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	})
}

// volumeIn creates a claim that is bound to a volume which only the nodes with a label can reach.
func (r *rig) volumeIn(name, label, value string) {
	ctx, core := r.t.Context(), r.Cluster.Client.CoreV1()
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	reach := corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
	volume, err := core.PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: r.Namespace + "-" + name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: r.Namespace, Name: name},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{reach}}},
			}},
		},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = core.PersistentVolumes().Delete(context.Background(), volume.Name, metav1.DeleteOptions{}) })
	_, err = core.PersistentVolumeClaims(r.Namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		// The sandbox has no controller that binds claims.
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume.Name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
}
