package workloads_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestThePreviewRefusesWhatCouldNotWorkAndSaysWhatToDo(t *testing.T) {
	s := offstage(t)
	ref := s.Deploy(inZone("a", 1), sandbox.Deployment("web", 1))

	for workloads, phrases := range map[string][]string{
		`selector: app=webb`:                                                             {"matches no workload", "app=web"},
		`names: [deployment/db-a, deployment/webb]`:                                      {"statefulset/db-a", "deployment/webb does not exist"},
		`selector: app=db, images: {ap: "app:2"}`:                                        {`no workload has a container named "ap"`, "app"},
		`selector: app, beforeStop: {port: 80}`:                                          {"deployment/web can't get beforeStop"},
		`selector: app=web, patch: {spec: {replicaz: 2}}`:                                {"deployment/web", "replicaz"},
		`manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, dta: {}}]`:   {"configmap/c", "dta"},
		`manifests: [{apiVersion: v1, kind: ConfigMop, metadata: {name: c}}]`:            {"ConfigMop"},
		`manifests: [{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: b}}]`: {"plans are stored in the workflow's history"},
	} {
		requireAll(t, s.Start("plan", s.tier(workloads)).RequireExit(refused).Output(), phrases...)
	}
	ref.Require(t, referee.Untouched(db), referee.Untouched(web))
}

func TestFieldsThatGitOpsManagesAreRefusedForEveryKindUnlessOverridden(t *testing.T) {
	s := offstage(t)
	s.Deploy(inZone("a", 0), sandbox.Deployment("web", 0), sandbox.DaemonSet("agent", sandbox.OnNodes("no", "such")))
	const sync = `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"app:git"}]}}}}`
	s.patch("argocd-controller", "statefulset/db-a", sync)
	s.patch("kustomize-controller", "deployment/web", sync)
	s.patch("helm-controller", "daemonset/agent", sync)

	output := s.Start("plan", s.tier(`selector: app, images: {app: "app:2"}`)).RequireExit(refused).Output()

	requireAll(t, output, "statefulset/db-a: Argo CD manages", "deployment/web: Flux manages", "daemonset/agent: Flux manages", "overrideGitOps")
	s.Run("plan", s.tier(`selector: app, restart: true`))
	s.Worker()
	s.Run("run", s.tier(`selector: app, images: {app: "app:2"}, overrideGitOps: true`))
	require.Equal(t, "app:2", s.deployment("web").Spec.Template.Spec.Containers[0].Image)
}

func TestAMissingPermissionIsNamedBeforeAnyChange(t *testing.T) {
	s := offstage(t)
	s.Deploy(inZone("a", 1))
	kubeconfig, err := s.Cluster.UserKubeconfig(t.Context(), s.Namespace,
		rbacv1.PolicyRule{Verbs: []string{"get", "list", "watch"}, APIGroups: []string{"*"}, Resources: []string{"*"}},
		rbacv1.PolicyRule{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"leases", "configmaps", "events", "pods"}})
	require.NoError(t, err)
	s.Setenv("KUBECONFIG", kubeconfig)

	requireAll(t, s.Start("plan", s.tier(toApp2)).RequireExit(refused).Output(), `cannot patch resource "statefulsets"`)
	requireAll(t, s.Start("plan", s.tier("selector: app=db")).RequireExit(refused).Output(), "may not create pods/eviction")
}
