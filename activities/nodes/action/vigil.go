package action

import (
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	// vouchEvery is how often a worker notes on the node that its command still runs.
	vouchEvery = 10 * time.Second
	// longestSilence is how long a run may go without that before its command is taken for lost. It leaves a node that the
	// command has rebooted the time to turn NotReady.
	longestSilence = 90 * time.Second
	// lookEvery is how often a survey looks at a run that has not ended. A pause of more than longestPause between two
	// looks is an outage, in which the command's worker may not have got through either.
	lookEvery    = 5 * time.Second
	longestPause = 3 * lookEvery
	// forgetAfter ends the vigil over a node that nobody looks at any more.
	forgetAfter = time.Hour
)

// vigils time the silence of runs. They count only what this worker has watched, so no two clocks are compared.
type vigils struct {
	mu     sync.Mutex
	byNode map[types.UID]vigil
}

// A vigil is one unbroken watch of a run that has not changed.
type vigil struct {
	run             string
	began, lastLook time.Time
}

// look notes how a node's run stands, and returns for how long it has been watched standing still while the node was Ready.
func (v *vigils) look(node *corev1.Node, now time.Time) (silence time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.byNode == nil {
		v.byNode = map[types.UID]vigil{}
	}
	maps.DeleteFunc(v.byNode, func(_ types.UID, old vigil) bool { return now.Sub(old.lastLook) > forgetAfter })
	watch, run := v.byNode[node.UID], node.Annotations[pool.ActionAnnotation]
	goesOn := watch.run == run && now.Sub(watch.lastLook) <= longestPause && kube.NodeReady(node)
	if !goesOn {
		watch = vigil{run: run, began: now}
	}
	watch.lastLook = now
	v.byNode[node.UID] = watch
	return now.Sub(watch.began)
}
