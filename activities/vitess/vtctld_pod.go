package vitess

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/vitess/vtctld"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/rollout"
)

// This file reaches vtctld through its pod, as a plan does that names no endpoint.

// vtctldPod is a Ready pod of vtctld.
type vtctldPod struct {
	cluster *kube.Cluster
	pod     *corev1.Pod
}

func (s *session) findVtctld(ctx context.Context) (vtctldPod, error) {
	cluster, err := s.fleet.Connect(ctx, s.pinned)
	if err != nil {
		return vtctldPod{}, err
	}
	pods, err := podsRunning(ctx, cluster, s.namespace, s.vitessCluster, "vtctld")
	if err != nil {
		return vtctldPod{}, err
	}
	pods = slices.DeleteFunc(pods, notServing)
	if len(pods) == 0 {
		return vtctldPod{}, fmt.Errorf("namespace %s has no Ready pod with a container named vtctld; start one, or name an endpoint as vtctld",
			s.namespace)
	}
	return vtctldPod{cluster: cluster, pod: pods[0]}, nil
}

func (v vtctldPod) port() int { return portOf(v.pod, "vtctld", "grpc", 15999) }

// inside returns the way to run reparents in the pod. They go to the address on which Stagger's own connections arrive.
func (v vtctldPod) inside() vtctld.Pod {
	host := "localhost"
	if v.cluster.Settings.PodAccess == config.Direct {
		host = v.pod.Status.PodIP
	}
	return vtctld.Pod{
		Name: v.pod.Name, Server: net.JoinHostPort(host, strconv.Itoa(v.port())),
		Exec: func(ctx context.Context, command []string) (int, string, error) {
			return v.cluster.ExecInPod(ctx, v.pod, "vtctld", command)
		},
	}
}

func (s *session) dialVtctld(ctx context.Context) (net.Conn, error) {
	found, err := s.findVtctld(ctx)
	if err != nil {
		return nil, err
	}
	return found.cluster.DialPod(ctx, found.pod, found.port())
}

// promote reparents from within vtctld's pod. An endpoint is called directly, since its credentials must not go to a pod that
// a plan has picked.
func (s *session) promote(ctx context.Context, p vtctld.Promotion) error {
	if s.endpoint != "" {
		client, err := s.vtctld()
		if err != nil {
			return err
		}
		return client.Promote(ctx, p)
	}
	found, err := s.findVtctld(ctx)
	if err != nil {
		return err
	}
	return found.inside().Promote(ctx, p)
}

// vtctldNeeds returns the rights with which vtctld and the gates are reached.
func (t tier) vtctldNeeds(cluster *kube.Cluster) []kube.Need {
	needs := cluster.DialNeeds(t.namespace)
	if t.spec.Vtctld == "" {
		needs = append(needs, kube.Need{Verbs: "create", Resource: "pods/exec", Namespace: t.namespace})
	}
	return needs
}

// checkReparents is the preflight of the way in which reparents will be made.
func (c connection) checkReparents(ctx context.Context, preview *rollout.Preview) error {
	if c.spec.Vtctld != "" {
		preview.Warn("the worker itself calls the endpoint %s, so its death during a reparent can fail queries", c.spec.Vtctld)
		return nil
	}
	found, err := c.topology.session.findVtctld(ctx)
	if err != nil {
		return err
	}
	_, err = c.topology.session.canReparent.Get(found.pod.UID, keyspaceMaxAge, func() (struct{}, error) {
		return struct{}{}, found.inside().Check(ctx)
	})
	return err
}
