//go:build realnodes && linux

package real_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/sandbox"
)

// runOnce runs an image to its end, and returns its log.
func runOnce(t *testing.T, name string, image realnodes.Image, options ...sandbox.Option) string {
	nodes := shared.Cluster(t)
	namespace := nodes.Namespace(t)
	require.NoError(t, nodes.Push(t.Context(), name, image))
	pod := sandbox.Pod("once", append(options, sandbox.Image(name))...)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	require.NoError(t, nodes.Create(t.Context(), namespace, pod))
	_, err := nodes.WaitPods(t.Context(), namespace, "", 1, sandbox.HasEnded)
	require.NoError(t, err)
	log, err := nodes.Client.CoreV1().Pods(namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
	require.NoError(t, err)
	return string(log)
}

func TestAnImageRunsAProgramOfThisMachineWithItsLibraries(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("make")
	require.NoError(t, err)
	log := runOnce(t, "tools:make", realnodes.Image{
		Script: "exec make -s -f /Makefile", Programs: []string{program}, Files: map[string]string{"/Makefile": "all: ; echo made"},
	})
	require.Equal(t, "made\n", log)
}

func TestAPodReachesTheAPIServerAndAPodOnAnotherNode(t *testing.T) {
	t.Parallel()
	nodes := shared.Cluster(t)
	namespace := nodes.Namespace(t)
	push(t, nodes, map[string]realnodes.Image{"app:1": server("true")})
	require.NoError(t, nodes.Deploy(t.Context(), namespace, sandbox.Pod("peer", sandbox.InZone("a"), sandbox.Template(probed))))
	peers, err := nodes.Pods(t.Context(), namespace, "")
	require.NoError(t, err)
	apiServer, err := url.Parse(nodes.Config.Host)
	require.NoError(t, err)

	log := runOnce(t, "tools:network", realnodes.Image{Script: fmt.Sprintf(
		"wget -q -O /dev/null http://%s:8080/cgi-bin/ready && echo peer; nc %s %s < /dev/null && echo server",
		peers[0].Status.PodIP, apiServer.Hostname(), apiServer.Port())}, sandbox.InZone("b"))

	require.Equal(t, "peer\nserver\n", log)
}

func TestCgroupsAndKernelSettingsAreReadOnlyToAKubelet(t *testing.T) {
	t.Parallel()
	shared.Cluster(t)
	names, err := filepath.Glob("/proc/[0-9]*/comm")
	require.NoError(t, err)
	kubelets := 0
	for _, path := range names {
		name, _ := os.ReadFile(path)
		mounts, err := os.ReadFile(filepath.Join(filepath.Dir(path), "mounts"))
		if string(name) != "kubelet\n" || err != nil || len(mounts) == 0 {
			continue
		}
		kubelets++
		require.Contains(t, string(mounts), " /proc/sys proc ro,")
		require.Regexp(t, ` cgroup2? ro,`, string(mounts))
		for mount := range strings.Lines(string(mounts)) {
			require.NotRegexp(t, ` cgroup2? rw,`, mount)
		}
	}
	require.GreaterOrEqual(t, kubelets, 3)
}
