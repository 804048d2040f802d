package service_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/testsuite/chart"
	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/sandbox"
)

const (
	kubeSystem = metav1.NamespaceSystem
	// byThePolicy is in each denial of the chart's policy, and in none of a role's.
	byThePolicy = "Stagger may not"
	// anyPatch lifts the refusal of the roles, which grant no patch on Leases and ConfigMaps, and no delete on the latter.
	anyPatch = "rbac.extraRules[0].apiGroups={,coordination.k8s.io},rbac.extraRules[0].resources={configmaps,leases}," +
		"rbac.extraRules[0].verbs={patch,delete}"
)

var dryRun = []string{metav1.DryRunAll}

// grant installs the chart's rights, and returns the service account's client and its namespace.
func grant(t *testing.T, s *harness.Stagger, values ...string) (worker kubernetes.Interface, home string) {
	t.Helper()
	home = s.Cluster.Namespace(t)
	objects, err := chart.Render(t.Context(), home, append([]string{"rbacOnly=true"}, values...)...)
	require.NoError(t, err)
	user := "system:serviceaccount:" + home + ":stagger"
	require.NoError(t, chart.Install(t.Context(), s.Cluster, user, objects))
	worker, err = chart.ClientOf(s.Cluster, user)
	require.NoError(t, err)
	return worker, home
}

// A writer is the client of one kind of object.
type writer[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// tryWrites returns the answer to each kind of write to an object, which an administrator creates and removes meanwhile.
func tryWrites[T metav1.Object](t *testing.T, admin, client writer[T], object T) map[string]error {
	t.Helper()
	ctx, name, answers := t.Context(), object.GetName(), map[string]error{}
	_, answers["create"] = client.Create(ctx, object, metav1.CreateOptions{DryRun: dryRun})
	stored, err := admin.Create(ctx, object, metav1.CreateOptions{})
	require.NoError(t, err)
	stored.SetLabels(map[string]string{"by": "update"})
	_, answers["update"] = client.Update(ctx, stored, metav1.UpdateOptions{})
	_, answers["patch"] = client.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata": {"labels": {"by": "patch"}}}`), metav1.PatchOptions{})
	if answers["delete"] = client.Delete(ctx, name, metav1.DeleteOptions{}); answers["delete"] != nil {
		require.NoError(t, admin.Delete(ctx, name, metav1.DeleteOptions{}))
	}
	return answers
}

func tryConfigMap(t *testing.T, s *harness.Stagger, client kubernetes.Interface, name string) map[string]error {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return tryWrites(t, s.Cluster.Client.CoreV1().ConfigMaps(kubeSystem), client.CoreV1().ConfigMaps(kubeSystem), object)
}

func tryLease(t *testing.T, s *harness.Stagger, client kubernetes.Interface, name string) map[string]error {
	object := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return tryWrites(t, s.Cluster.Client.CoordinationV1().Leases(kubeSystem), client.CoordinationV1().Leases(kubeSystem), object)
}

func TestTheChartsWorkerWritesNoConfigMapOrLeaseInKubeSystemButItsOwn(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	byDefault, _ := grant(t, s)
	withMoreRoles, _ := grant(t, s, anyPatch)
	unprotected, _ := grant(t, s, anyPatch, "rbac.kubeSystem.protect=false")

	type attempt func(*testing.T, *harness.Stagger, kubernetes.Interface, string) map[string]error
	for name, try := range map[string]attempt{
		"aws-auth": tryConfigMap, "stagger": tryConfigMap, "stagger-lock-a": tryConfigMap,
		"kube-controller-manager": tryLease, "kube-scheduler": tryLease, "not-stagger-freeze": tryLease,
	} {
		for verb, err := range try(t, s, byDefault, name) {
			require.ErrorContains(t, err, "forbidden", "%s %s", verb, name)
		}
		for verb, err := range try(t, s, withMoreRoles, name) {
			require.ErrorContains(t, err, byThePolicy, "%s %s", verb, name)
		}
		for verb, err := range try(t, s, unprotected, name) {
			require.NoError(t, err, "%s %s with no policy", verb, name)
		}
	}
	for name, try := range map[string]attempt{
		"stagger-record-a": tryConfigMap, "stagger-asg-a": tryConfigMap,
		"stagger-lock-a": tryLease, "stagger-alive-a": tryLease, "stagger-system-a": tryLease,
	} {
		for verb, err := range try(t, s, withMoreRoles, name) {
			require.NoError(t, err, "%s %s", verb, name)
		}
	}
}

func TestThePolicyHoldsAGroupOfExtraSubjectsButNoAdministratorInIt(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	grant(t, s, "rbac.extraSubjects[0].kind=Group,rbac.extraSubjects[0].name="+s.Name)
	member, err := chart.ClientOf(s.Cluster, "ana", s.Name)
	require.NoError(t, err)
	administrator, err := chart.ClientOf(s.Cluster, "ben", s.Name, "system:masters")
	require.NoError(t, err)

	require.ErrorContains(t, tryConfigMap(t, s, member, s.Name)["update"], byThePolicy)
	require.NoError(t, tryConfigMap(t, s, administrator, s.Name)["update"])
}

func TestAWorkloadInKubeSystemIsDrainedButRolledOnlyIfTheChartNamesIt(t *testing.T) {
	t.Parallel()
	s, ctx := suite.Service(t), t.Context()
	require.NoError(t, s.Cluster.Create(ctx, kubeSystem, sandbox.Deployment("dns", 1), sandbox.Deployment("proxy", 1)))
	running, err := s.Cluster.WaitPods(ctx, kubeSystem, "app in (dns, proxy)", 2, sandbox.IsReady)
	require.NoError(t, err)
	worker, home := grant(t, s, "rbac.nodePools=true,rbac.canary=true,rbac.kubeSystem.allow={dns}")
	pods, deployments, proxy := worker.CoreV1().Pods(kubeSystem), worker.AppsV1().Deployments(kubeSystem), running[1].Name
	patchPod := func(patch string) error {
		_, err := pods.Patch(ctx, proxy, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
		return err
	}
	patchDeployment := func(patch string) error {
		_, err := deployments.Patch(ctx, "proxy", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun})
		return err
	}
	forwardTo := func(pod string) error {
		return worker.CoreV1().RESTClient().Post().Namespace(kubeSystem).Resource("pods").Name(pod).SubResource("portforward").Do(ctx).Error()
	}

	require.ErrorContains(t, patchDeployment(`{"spec": {"template": {"spec": {"serviceAccountName": "a-controller"}}}}`), byThePolicy)
	require.ErrorContains(t, patchPod(`{"spec": {"containers": [{"name": "app", "image": "app:2"}]}}`), byThePolicy)
	require.ErrorContains(t, forwardTo(proxy), byThePolicy)
	_, err = deployments.Create(ctx, sandbox.Deployment("another", 1), metav1.CreateOptions{DryRun: dryRun})
	require.ErrorContains(t, err, byThePolicy)

	require.NoError(t, patchDeployment(`{"metadata": {"labels": {"a": "b"}}, "spec": {"replicas": 0}}`))
	require.NoError(t, patchPod(`{"metadata": {"annotations": {"a": "b"}}}`))
	require.NoError(t, pods.Delete(ctx, proxy, metav1.DeleteOptions{DryRun: dryRun}))
	require.NoError(t, pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: proxy}}))
	// The request is no stream, so the kubelet refuses it. It has got that far, though.
	require.NotContains(t, forwardTo(running[0].Name).Error(), byThePolicy)

	kubeconfig, err := s.Cluster.ServiceAccountKubeconfig(ctx, home, "stagger")
	require.NoError(t, err)
	s.Setenv("KUBECONFIG", kubeconfig)
	s.Worker()
	planFor := func(name string) string {
		return s.Plan("tiers: [{name: system, workloads: {namespace: kube-system, names: [deployment/" + name + "], images: {app: 'app:2'}}}]")
	}
	require.Contains(t, s.Start("run", planFor("proxy")).RequireExit(2).Output(), "rbac.kubeSystem.allow")
	s.Run("run", planFor("dns"))
	_, err = s.Cluster.WaitPods(ctx, kubeSystem, "app=dns", 1, sandbox.IsReady, sandbox.Runs("app:2"))
	require.NoError(t, err)
}

func TestAPodThatTheWorkerCreatesInKubeSystemCanBorrowNothing(t *testing.T) {
	t.Parallel()
	s, ctx := suite.Embedded(t), t.Context()
	worker, _ := grant(t, s, "rbac.nodePools=true,rbac.migrate=true,rbac.jobNamespaces={kube-system}",
		"settings.nodeActions[0].name=reboot,settings.nodeActions[0].job.image=tools:1,settings.nodeActions[0].job.command={reboot}")
	defaults, err := config.Load(nil)
	require.NoError(t, err)
	placeholder := func(edit func(*corev1.PodSpec)) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "stagger-room-a"}, Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false),
			Containers: []corev1.Container{{
				Name: "a", Image: defaults.Placeholders.Image, SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false)},
			}},
		}}
		edit(&pod.Spec)
		_, err := worker.CoreV1().Pods(kubeSystem).Create(ctx, pod, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	job := func(edit func(*corev1.PodSpec)) error {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "stagger-reboot-a"}}
		job.Spec.Template.Spec = corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "a", Image: "tools:1", Command: []string{"reboot"}}},
		}
		edit(&job.Spec.Template.Spec)
		_, err := worker.BatchV1().Jobs(kubeSystem).Create(ctx, job, metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	require.NoError(t, placeholder(func(*corev1.PodSpec) {}))
	require.NoError(t, placeholder(func(pod *corev1.PodSpec) {
		pod.Containers[0].Env = []corev1.EnvVar{{Name: "KUBERNETES_SERVICE_HOST", Value: "added.by.aks"}}
	}))
	require.NoError(t, job(func(*corev1.PodSpec) {}))

	secret := corev1.LocalObjectReference{Name: "token"}
	for name, edit := range map[string]func(*corev1.PodSpec){
		"a service account": func(pod *corev1.PodSpec) {
			pod.ServiceAccountName, pod.AutomountServiceAccountToken = "a-controller", new(true)
		},
		"a Secret as a volume": func(pod *corev1.PodSpec) {
			pod.Volumes = []corev1.Volume{{Name: "a", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name}}}}
		},
		"a Secret as variables": func(pod *corev1.PodSpec) {
			pod.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: secret}}}
		},
		"a variable":      func(pod *corev1.PodSpec) { pod.Containers[0].Env = []corev1.EnvVar{{Name: "PATH", Value: "/"}} },
		"another image":   func(pod *corev1.PodSpec) { pod.Containers[0].Image = "app:1" },
		"another command": func(pod *corev1.PodSpec) { pod.Containers[0].Command = []string{"sh"} },
		"arguments":       func(pod *corev1.PodSpec) { pod.Containers[0].Args = []string{"now"} },
		"a second container": func(pod *corev1.PodSpec) {
			pod.Containers = append(pod.Containers, corev1.Container{Name: "b", Image: "app:1"})
		},
		"an init container":  func(pod *corev1.PodSpec) { pod.InitContainers = []corev1.Container{{Name: "b", Image: "app:1"}} },
		"the host's network": func(pod *corev1.PodSpec) { pod.HostNetwork = true },
	} {
		require.ErrorContains(t, placeholder(edit), byThePolicy, "a placeholder with %s", name)
		require.ErrorContains(t, job(edit), byThePolicy, "a Job with %s", name)
	}
}

func TestAClusterThatCanHaveNoPolicyGetsTheChartOnlyOnRequest(t *testing.T) {
	t.Parallel()
	old := []string{"--kube-version", "1.29.15-eks-1", "--set", "rbacOnly=true"}
	_, err := chart.Helm(t.Context(), "template", "default", old...)
	require.ErrorContains(t, err, "rbac.kubeSystem.protect=false")
	rendered, err := chart.Helm(t.Context(), "template", "default", append(old, "--set", "rbac.kubeSystem.protect=false")...)
	require.NoError(t, err)
	require.NotContains(t, string(rendered), "ValidatingAdmissionPolicy")
}
