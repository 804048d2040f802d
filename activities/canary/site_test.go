package canary

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// running is a Deployment with all its pods available.
func running(name, image string, replicas int) *apps.State {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Generation: 1}}
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	deployment.Spec.Template.Labels = map[string]string{"app": "web"}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: image}}
	state := &apps.State{Workload: apps.Of(deployment), Observed: true, Desired: replicas}
	for i := range replicas {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name + "-" + strconv.Itoa(i), CreationTimestamp: metav1.Now()}}
		state.Places = append(state.Places, apps.Place{Pod: pod, Updated: true, Health: kube.Health{Serving: true, Available: true}})
	}
	return state
}

func crash(state *apps.State) {
	state.Places[0].Health = kube.Health{Why: "is restarting", Hopeless: "is crash-looping"}
}

func pause(s *site) { deploymentOf(s.incumbent.Workload).Spec.Paused = true }

// untouched is a site with four pods of app:1, under a plan for app:2.
func untouched(goal rollout.Goal) *site {
	workloads := &plan.Workloads{Images: plan.Images{"app": "app:2"}}
	request := rollout.Request{Goal: goal, Tier: plan.Tier{Workloads: workloads, ProgressTimeout: plan.Duration(time.Hour)}}
	state := running("web", "app:1", 4)
	return &site{tier: &tier{Request: request, namespace: "shop"}, target: state.Target, incumbent: state, now: time.Now()}
}

// halved is untouched once each side has two pods, with no route.
func halved(goal rollout.Goal) *site {
	s := untouched(goal)
	s.base = s.updated(baseline{})
	s.incumbent = running("web", "app:1", 2)
	s.contender = running("web-contender", "app:2", 2)
	s.contender.Object.SetAnnotations(map[string]string{versionAnnotation: s.version()})
	return s
}

// promote gives the incumbent the change, as the canary does.
func promote(s *site) {
	s.incumbent = running("web", "app:2", s.incumbent.Desired)
	s.history.Entries = []changes.Entry{{
		Operation: changes.Operation{Purpose: changes.Change}, Rolls: true,
		Receipt: &changes.Receipt{Generation: 1, Fingerprint: changes.Fingerprint(s.incumbent.Object)},
	}}
}

// look is find for a site that is at hand. It expects the plan's edit to change the template.
func (s *site) look() (finding, error) {
	f := s.factsOfSides()
	err := s.aim(&f, func() (changes.Effect, error) { return changes.Effect{Differs: true, Rolls: true}, nil })
	return s.decide(f), err
}

func (s *site) found(t *testing.T) finding {
	t.Helper()
	found, err := s.look()
	require.NoError(t, err)
	return found
}

// after returns the site with some changes.
func (s *site) after(edits ...func(*site)) *site {
	for _, edit := range edits {
		edit(s)
	}
	return s
}
