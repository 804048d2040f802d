package service_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/testsuite/chart"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/sandbox"
)

// install puts the chart in a namespace of its own, under the strictest pod security, and returns its pods and its user.
func install(t *testing.T, s *harness.Stagger, values ...string) (workers []corev1.Pod, user string) {
	t.Helper()
	ctx, home := t.Context(), s.Cluster.Namespace(t)
	_, err := s.Cluster.Client.CoreV1().Namespaces().Patch(ctx, home, types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	objects, err := chart.Render(ctx, home, append([]string{
		"image.repository=stagger,image.tag=v1", "temporal.address=" + s.Temporal.Address, "settings.lockNamespace=" + home,
	}, values...)...)
	require.NoError(t, err)
	user = "system:serviceaccount:" + home + ":stagger"
	require.NoError(t, chart.Install(ctx, s.Cluster, user, objects))
	workers, err = s.Cluster.WaitPods(ctx, home, "app.kubernetes.io/name=stagger", 2, sandbox.IsReady)
	require.NoError(t, err)
	return workers, user
}

// runAs starts a worker as the kubelet would start a pod's: with its arguments, variables, settings and service account.
func runAs(t *testing.T, s *harness.Stagger, pod corev1.Pod) monitored {
	t.Helper()
	settings, err := s.Cluster.Client.CoreV1().ConfigMaps(pod.Namespace).Get(t.Context(), pod.Spec.Volumes[0].ConfigMap.Name, metav1.GetOptions{})
	require.NoError(t, err)
	for name, text := range settings.Data {
		s.File(name, text)
	}
	kubeconfig, err := s.Cluster.ServiceAccountKubeconfig(t.Context(), pod.Namespace, pod.Spec.ServiceAccountName)
	require.NoError(t, err)
	container := pod.Spec.Containers[0]
	cmd := s.Command(s.Binary, container.Args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig}
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+strings.Replace(variable.Value, container.VolumeMounts[0].MountPath, s.Dir, 1))
	}
	cmd.Env = append(cmd.Env, "STAGGER_MONITOR_ADDRESS=127.0.0.1:0", "HOME="+s.Dir, "TMPDIR="+s.Dir)
	return monitor(t, harness.Launch(t, cmd))
}

func TestTheChartsWorkerDoesTheMainJobWithRightsInOneNamespaceOnly(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	ref := s.Deploy(sandbox.SampleJob(1)...)
	workers, user := install(t, s, "settings.taskQueue="+s.Name, "rbac.namespaces={"+s.Namespace+"}")
	require.NotEqual(t, workers[0].Spec.NodeName, workers[1].Spec.NodeName, "the sandbox has one node in each zone")
	worker, container := runAs(t, s, workers[0]), workers[0].Spec.Containers[0]
	worker.await(container.LivenessProbe.HTTPGet.Path, "200 ")
	worker.await(container.ReadinessProbe.HTTPGet.Path, "200 ")

	require.NotContains(t, s.Run("run", s.Plan(mainJob)).Output(), "forbidden")

	ref.Require(t, mainJobRules(s)...)
	for _, act := range []authorizationv1.ResourceAttributes{
		{Verb: "list", Resource: "pods", Namespace: metav1.NamespaceDefault},
		{Verb: "update", Resource: "configmaps", Namespace: metav1.NamespaceSystem},
		{Verb: "get", Resource: "secrets", Namespace: s.Namespace},
		{Verb: "create", Resource: "pods", Subresource: "exec", Namespace: s.Namespace},
		{Verb: "delete", Group: "apps", Resource: "deployments", Namespace: s.Namespace},
		{Verb: "patch", Resource: "nodes"},
	} {
		for _, who := range []string{user, sandbox.StaggerUser} {
			allowed, err := chart.Allowed(t.Context(), s.Cluster, who, act)
			require.NoError(t, err)
			// The suite's own user has the chart's defaults: every namespace, and locks in kube-system.
			assert.Equal(t, who == sandbox.StaggerUser && (act.Verb == "list" || act.Verb == "update"), allowed, "%s: %s", who, &act)
		}
	}
}

func TestAKindOfTierThatIsSwitchedOffIsRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	s := suite.Service(t)
	deploy(s, 1)
	workers, _ := install(t, s, "settings.taskQueue="+s.Name, "rbac.workloads=false")
	runAs(t, s, workers[0]).await("/readyz", "200 ")
	require.Contains(t, s.Start("run", plan(s, "app:2", "")).RequireExit(2).Output(), "may not get, list, watch pods")
}

func TestTheAPIServerAcceptsTheChartWithEverythingSwitchedOn(t *testing.T) {
	t.Parallel()
	workers, _ := install(t, suite.Service(t),
		"rbac.canary=true,rbac.vitess=true,rbac.nodePools=true,rbac.clusterAPI=true,rbac.karpenter=true,rbac.migrate=true",
		"rbac.aws=true,rbac.jobNamespaces={default},rbac.systems.default.secrets={a,b},rbac.systems.default.exec=true",
		"temporal.tls.enabled=true,temporal.tls.serverName=t,temporal.tls.clientSecret=a,temporal.tls.caSecret=b,temporal.apiKeySecret=c",
		"kubeconfigSecret=d,encryptionSecret=k,extraEnv[0].name=X,extraEnv[0].value=x,podLabels.team=db",
		"extraVolumes[0].name=e,extraVolumes[0].secret.secretName=e,extraVolumeMounts[0].name=e,extraVolumeMounts[0].mountPath=/run/e")
	container := workers[0].Spec.Containers[0]
	var mounts []string
	for _, mount := range container.VolumeMounts {
		mounts = append(mounts, mount.MountPath)
	}
	for _, variable := range container.Env {
		if filepath.IsAbs(variable.Value) && variable.Value != "/dev/shm" {
			assert.Contains(t, mounts, filepath.Dir(variable.Value), variable.Name)
		}
	}
	assert.Contains(t, container.Env, corev1.EnvVar{Name: "STAGGER_ENCRYPTION_KEY_FILE", Value: "/etc/stagger/encryption/keys"})
	assert.Contains(t, mounts, "/run/e")
	assert.Contains(t, container.Env, corev1.EnvVar{Name: "TMPDIR", Value: "/dev/shm"}, "the root file system is read-only")
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	for values, complaint := range map[string]string{
		"image.repository=r,image.tag=t":        "set temporal.address",
		"rbacOnly=true,rbac.namespace={shop}":   "'namespace' not allowed",
		"rbacOnly=true,rbac.karpenter=true":     "need rbac.nodePools",
		"rbacOnly=true,settings.lockNamespace=": "lockNamespace",
	} {
		_, err := chart.Render(t.Context(), "default", values)
		assert.ErrorContains(t, err, complaint)
	}
}
