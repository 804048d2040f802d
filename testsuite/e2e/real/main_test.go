//go:build realnodes && linux

// Package real_test runs Stagger against real kubelets. It needs root: see `make test-real`.
package real_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
)

var (
	suite = harness.Suite{Rights: []string{"rbac.workloads=true"}}
	// A test that disturbs a node of this cluster is not parallel, and so has the cluster to itself.
	shared realnodes.Shared
)

func TestMain(m *testing.M) {
	realnodes.Isolate(programs.Temporal(), programs.Helm())
	defer suite.Stop()
	m.Run()
}

// server is an image whose /cgi-bin/ready answers with 200 if a shell condition holds, and otherwise with 503.
func server(condition string) realnodes.Image {
	return realnodes.Image{
		Script: "echo serving; httpd -p 8080 -h /www; " + realnodes.Idle,
		Files: map[string]string{"/www/cgi-bin/ready": `#!/bin/sh
while test -e /gate/stalled; do sleep 1; done
if ` + condition + `; then status='200 OK'; else status='503 Service Unavailable'; fi
printf 'HTTP/1.0 %s\r\n\r\n' "$status"
`},
	}
}

func readinessProbe() *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/cgi-bin/ready", Port: intstr.FromInt32(8080)}},
		PeriodSeconds: 1, TimeoutSeconds: 30,
	}
}

func probed(template *corev1.PodTemplateSpec) {
	template.Spec.Containers[0].ReadinessProbe = readinessProbe()
}

// mount gives every container a volume at /NAME.
func mount(name string, source corev1.VolumeSource) func(*corev1.PodTemplateSpec) {
	return func(template *corev1.PodTemplateSpec) {
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		for i := range template.Spec.Containers {
			container := &template.Spec.Containers[i]
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
		}
	}
}

func scratchVolume() sandbox.Option {
	return sandbox.Template(mount("scratch", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}))
}

// A gate is a folder that pods have at /gate, through which a test steers their probes.
type gate struct {
	t   *testing.T
	dir string
}

func newGate(t *testing.T) gate { return gate{t, t.TempDir()} }

func (g gate) mount(template *corev1.PodTemplateSpec) {
	mount("gate", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: g.dir}})(template)
}

func (g gate) open() { require.NoError(g.t, os.WriteFile(filepath.Join(g.dir, "open"), nil, 0o600)) }

// stall keeps servers from answering a probe. A new kubelet calls a pod unready until its first probe has passed, and
// otherwise that may be over before it is reported.
func (g gate) stall() (release func()) {
	path := filepath.Join(g.dir, "stalled")
	require.NoError(g.t, os.WriteFile(path, nil, 0o600))
	return func() { require.NoError(g.t, os.Remove(path)) }
}

func push(t *testing.T, cluster *realnodes.Cluster, images map[string]realnodes.Image) {
	t.Helper()
	for name, image := range images {
		require.NoError(t, cluster.Push(t.Context(), name, image))
	}
}

func waitPods(t *testing.T, s *harness.Stagger, selector string, count int, conditions ...func(*corev1.Pod) bool) []corev1.Pod {
	t.Helper()
	pods, err := s.Cluster.WaitPods(t.Context(), s.Namespace, selector, count, conditions...)
	require.NoError(t, err)
	return pods
}

// logStatesOnFailure has a failed test log what the kubelets reported.
func logStatesOnFailure(t *testing.T, ref *referee.Referee) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		timeline, err := ref.Timeline(context.WithoutCancel(t.Context()))
		require.NoError(t, err)
		for _, event := range timeline {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				t.Log(pod.Name, pod.Spec.Containers[0].Image, describe(pod, event.Deleted))
			}
		}
	})
}

func restarted(times int32) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount >= times
	}
}
