package workloads_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

func TestInitDraftsTheContextsNamespaceAndItsAnnotateLineIsTheOneThatThePreflightAsksFor(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	kubeconfig, err := clientcmd.LoadFromFile(s.Cluster.Kubeconfig)
	require.NoError(t, err)
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = s.Namespace
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, filepath.Join(s.Dir, "kubeconfig")))
	s.Setenv("KUBECONFIG", filepath.Join(s.Dir, "kubeconfig"))
	require.Contains(t, s.Start("init").RequireExit(2).Stderr(), "namespace "+s.Namespace+" of cluster sandbox has no StatefulSet")
	ref := s.Deploy(
		sandbox.Deployment("api", 1), sandbox.DaemonSet("agent"),
		sandbox.StatefulSet("cache", 3, sandbox.Image("redis:8"), sandbox.AcrossZones("a", "b", "c")))

	drafted := s.Run("init")

	s.Run("plan", s.File("plan.yaml", drafted.Stdout()))
	annotate := regexp.MustCompile("kubectl .*").FindString(drafted.Stderr())
	require.Contains(t, drafted.Stdout(), "#   "+annotate+"\n")
	restart := s.File("restart.yaml", strings.ReplaceAll(drafted.Stdout(), "# restart: true", "restart: true"))
	require.Contains(t, strings.Join(strings.Fields(s.Start("plan", restart).RequireExit(2).Output()), " "), annotate)
	ref.Require(t, referee.Untouched("app"))

	// These pods run no Redis, so they get the other value that the note offers.
	kubectl, err := programs.Kubectl().Path(t.Context(), "kubectl")
	require.NoError(t, err)
	arguments := strings.Replace(strings.TrimPrefix(annotate, "kubectl"), "=redis", "=none", 1)
	harness.Launch(t, s.Command("sh", "-c", `exec "$0"`+arguments, kubectl)).RequireExit(0)
	require.Regexp(t, `(?s)/stateful .*Wave 1: zone a.*approval first-zone.*Wave 3: zone c.*/daemons .*Wave 3: zone c.*/stateless `,
		s.Run("plan", restart).Output())
}

func TestInitNamesTheRightThatItLacks(t *testing.T) {
	t.Parallel()
	s := suite.Embedded(t)
	kubeconfig, err := s.Cluster.UserKubeconfig(t.Context(), s.Name,
		rbacv1.PolicyRule{Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"namespaces"}})
	require.NoError(t, err)

	refusal := s.Start("init", "-n", s.Namespace, "--kubeconfig", kubeconfig).RequireExit(2)

	require.Regexp(t, `cannot list resource "statefulsets" .* in the namespace "`+s.Namespace+`"; grant that permission`, refusal.Stderr())
	require.Empty(t, refusal.Stdout())
}
