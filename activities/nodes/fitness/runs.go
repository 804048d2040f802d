package fitness

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Runs has the run of each agent's pod on a node, by the pod's UID. Such a pod outlives a reboot, and until the kubelet has
// looked at it again, its status is still that of before.
type Runs map[types.UID]Run

// A Run is how far a pod's containers had come. It changes whenever one of them starts again.
type Run struct {
	// Restarts is the sum of their restarts, and Started the latest of their starts, in seconds of the node's own clock.
	Restarts int32 `json:"n,omitempty"`
	Started  int64 `json:"at,omitempty"`
}

// RunsOf returns the runs of the agents among some pods, or nil.
func RunsOf(pods []*corev1.Pod) (runs Runs) {
	for _, pod := range agentPods(pods) {
		if runs == nil {
			runs = Runs{}
		}
		runs[pod.UID] = runOf(pod)
	}
	return runs
}

func runOf(pod *corev1.Pod) (run Run) {
	for _, status := range pod.Status.ContainerStatuses {
		run.Restarts += status.RestartCount
		if running := status.State.Running; running != nil {
			run.Started = max(run.Started, running.StartedAt.Unix())
		}
	}
	return run
}

// unchanged reports whether a pod still shows the run that was noted.
func (r Runs) unchanged(pod *corev1.Pod) bool {
	earlier, noted := r[pod.UID]
	return noted && earlier == runOf(pod)
}

// settling reports whether a noted pod has restarted no more often since than a reboot and a slow start explain. Its count
// of restarts is that of all its life, and would pass for a crash loop at its first exit.
func (r Runs) settling(pod *corev1.Pod) bool {
	const restartsPerContainer = 4
	earlier, noted := r[pod.UID]
	return noted && int(runOf(pod).Restarts-earlier.Restarts) < restartsPerContainer*len(pod.Status.ContainerStatuses)
}
