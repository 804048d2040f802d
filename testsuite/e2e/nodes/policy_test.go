package nodes_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/chart"
	"stagger.dev/stagger/testsuite/clouds"
	"stagger.dev/stagger/testsuite/sandbox"
)

// The other tests of this package keep their objects in namespaces of their own, where the chart's policy has no say.
func TestJournalsPlaceholdersAndJobsPassTheChartsPolicyInKubeSystem(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	objects, err := chart.Render(ctx, r.Namespace,
		"rbacOnly=true,rbac.nodePools=true,rbac.aws=true,rbac.migrate=true,rbac.jobNamespaces={kube-system}",
		"settings.nodeActions[0].name=reboot,settings.nodeActions[0].job.image=tools:1,settings.nodeActions[0].job.command={reboot}")
	require.NoError(t, err)
	require.NoError(t, chart.Install(ctx, r.Cluster, "system:serviceaccount:"+r.Namespace+":stagger", objects))
	kubeconfig, err := r.Cluster.ServiceAccountKubeconfig(ctx, r.Namespace, "stagger")
	require.NoError(t, err)
	r.Setenv("KUBECONFIG", kubeconfig)
	r.Setenv("STAGGER_LOCK_NAMESPACE", metav1.NamespaceSystem)

	aws, managed := r.aws(), r.managed()
	r.pool(r.metalByJob(), "stays", "a")
	metal := r.nodeNames()[0]
	r.pool(aws, "group", "a")
	r.pool(managed, "moves", "a")
	r.deploy(sandbox.Deployment("web", 3, r.here()))
	aws.Publish()
	managed.Provision(clouds.Pool{Name: "moves", Zones: []string{"a"}})

	run := r.roll("order: Sequential")
	r.waitsFor("its Job has succeeded")
	require.NoError(t, r.Cluster.RebootNode(ctx, metal))
	run.RequireExit(0)

	require.Len(t, aws.Retired(), 1)
	jobs, err := r.Cluster.Client.BatchV1().Jobs(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, jobs.Items)
	require.NotContains(t, run.Output(), "Stagger may not")
}
