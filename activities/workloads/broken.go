package workloads

import (
	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
)

// broken reports whether an outdated pod that is not available should be deleted rather than waited for.
func (s *survey) broken(m *member, p *apps.Place) bool {
	switch {
	case p.Pod == nil, p.Terminating(), p.Serving, p.Unreachable():
		return false
	case p.Hopeless != "", kube.Finished(p.Pod):
		return true
	case s.Goal.Undo && !kube.Relapsed(p.Pod):
		// A rollback has no reason to see a pod with the change through its start.
		return true
	}
	left := kube.PodBrokenIn(p.Pod, m.state.Template, s.Tier.Timeout(), s.now)
	s.recheckIn(left)
	return left <= 0
}
