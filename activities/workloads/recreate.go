package workloads

import (
	"slices"

	"stagger.dev/stagger/rollout"
)

// recreateWaitsFor says why the template of a Recreate Deployment must not change yet, or "".
//
// The controller waits only for pods of other ReplicaSets. If the template goes back to that of a pod that is still
// stopping, or that it has just decided to stop, the pod gets a twin.
func (s *survey) recreateWaitsFor(m *member) string {
	if failure := unreachablePod(m); failure != nil {
		s.failWorkload(m, failure)
		return failure.Object + " to stop"
	}
	if !m.state.Observed {
		return "the controller to observe " + m.name
	}
	if len(m.state.Leaving) > 0 {
		return m.state.Leaving[0].Pod.Name + " to stop"
	}
	if at := slices.IndexFunc(m.state.Places, isOld); at >= 0 && !m.state.Paused() {
		return m.state.Places[at].Pod.Name + " to stop"
	}
	return ""
}

// unreachablePod fails a Recreate Deployment that has to stop a pod on a node that is not ready. Nothing can tell whether
// its program has ended.
func unreachablePod(m *member) *rollout.Failure {
	for _, p := range slices.Concat(m.state.Leaving, m.state.Places) {
		mustStop := m.templateToCome || !p.Updated || p.Terminating()
		if p.Pod != nil && p.Unreachable() && mustStop {
			return rollout.Fail("pod/"+p.Pod.Name,
				"is on node %s, which is unreachable, so it may still be running, and Stagger never force-deletes; "+
					"bring the node back, or power it off and delete it, then resume", p.Node.Name)
		}
	}
	return nil
}
