package nodes_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/rollout"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestARollbackOfAPoolHaltsIfItsRecordHasBeenReplaced(t *testing.T) {
	r := newRig(t)
	r.firstZoneRolled(r.aws())
	record := r.Record()
	record.Annotations["stagger.dev/rollout-id"] = "another"
	_, err := r.Cluster.Client.CoreV1().ConfigMaps(record.Namespace).Update(t.Context(), record, metav1.UpdateOptions{})
	require.NoError(t, err)

	r.Run("rollback", r.Name)

	require.Contains(t, r.WaitState(r.Name, rollout.Halted).Reason, "the rollback record has been replaced")
}

func TestConfigurationIsNotRestoredPastAPoolThatTurnsOutIrreversible(t *testing.T) {
	r := newRig(t)
	cloud := r.metal()
	r.oneNode(cloud)
	settings := r.Cluster.Client.CoreV1().ConfigMaps(r.Namespace)
	_, err := settings.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.NoError(t, r.Cluster.Create(t.Context(), r.Namespace, patchingConfigMaps()...))
	r.Worker()
	r.Run("run", r.Plan(`
tiers:
  - name: settings
    workloads: {namespace: $NAMESPACE, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: new}}]}
  - name: nodes
    nodePools: {pools: [`+strings.Join(r.pools, ", ")+`]}`))

	r.Start("rollback", r.Name).RequireExit(1)

	live, err := settings.Get(t.Context(), "settings", metav1.GetOptions{})
	require.NoError(t, err)
	require.Equal(t, "new", live.Data["mode"])
	require.Contains(t, strings.Join(r.Status(r.Name).Left, " "), "the node action reboot can't be undone")
}

// patchingConfigMaps lets Stagger apply the ConfigMaps of a namespace.
func patchingConfigMaps() []runtime.Object {
	name := metav1.ObjectMeta{Name: "manifests"}
	return []runtime.Object{
		&rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"patch"}}}},
		&rbacv1.RoleBinding{
			ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: sandbox.StaggerUser}},
		},
	}
}
