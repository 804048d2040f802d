// Package drain takes the pods off a node, within their disruption budgets and with the consent of guards.
package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/rollout"
)

// A Guard has a say in the eviction of pods that need more care than a disruption budget gives. It is asked about
// every pod that a drain would evict, and answers with zero values for those that are not its own.
//
// The request is that of the nodePools tier. A *rollout.Failure halts the rollout; any other error is waited out.
type Guard interface {
	// Judge says whether the pod could go now. It reads only, and runs with every survey, so it must be cheap. It is
	// also asked about terminating pods, for their claims, and by the preflight, which reports a failure as a problem.
	Judge(ctx context.Context, request rollout.Request, pod *corev1.Pod) (Ruling, error)

	// Clear runs right before the eviction of a pod that Judge let go, and decides from live state. It may do a
	// preparing write, such as a reparent. Unless it returns something to wait for, the pod is evicted at once.
	// An earlier call for the same pod may have succeeded, or may still be running.
	Clear(ctx context.Context, request rollout.Request, pod *corev1.Pod) (waitsFor string, err error)
}

// A Cleaner is a Guard whose Clear may leave something half done, if its worker dies.
type Cleaner interface {
	// Cleanup finishes that when the tier ends, and describes what it could not.
	Cleanup(ctx context.Context, request rollout.Request) (left []string, err error)
}

// A Ruling is a guard's view of one pod.
type Ruling struct {
	// Claims are counted over the pods of all nodes being drained that are terminating or are cleared together. Once a
	// pod is gone its claims are free, so it is for WaitsFor to hold the next pod until the replacement is healthy.
	Claims []rollout.Claim
	// WaitsFor holds the eviction. It is worded like rollout.Progress.WaitsFor.
	WaitsFor string
	// Recheck asks for another ruling after this long, for what can't be watched.
	Recheck time.Duration
}
