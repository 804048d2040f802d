package canary

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

var (
	forward = rollout.Goal{}
	back    = rollout.Goal{Undo: true}
	half    = step(50, 50)
)

func hasChange(s *site) { s.incumbent = running("web", "app:2", 4) }

func deleted(s *site) { s.incumbent = nil }

func leaving(s *site) { s.leaving = true }

func edited(s *site) {
	s.incumbent = running("web", "app:3", s.incumbent.Desired)
	s.incumbent.Object.SetGeneration(2)
}

func scaledTo(replicas int) func(*site) {
	return func(s *site) { s.incumbent = running("web", "app:1", replicas) }
}

func TestWhatIsDueAtASite(t *testing.T) {
	abandoned := func(s *site) { s.contender = running("web-contender", "app:9", 1) }
	replaced := func(s *site) { s.Began = s.Began.Add(time.Hour) }
	autoscaled := func(s *site) { s.autoscaler = &autoscalingv2.HorizontalPodAutoscaler{} }
	sized := func(s *site) { s.base = s.updated(s.base) }
	for behaviour, c := range map[string]struct {
		site *site
		// want is the move's ID without the Deployment, or "" for none.
		want string
	}{
		"a canary begins with its baseline":              {untouched(half), "prepare/0"},
		"one at its step needs nothing":                  {halved(half), ""},
		"an incumbent with the change needs no canary":   {untouched(half).after(hasChange), ""},
		"unless an abandoned one has to be put away":     {untouched(forward).after(hasChange, abandoned), "prepare/0"},
		"which may have left the incumbent paused":       {untouched(forward).after(abandoned, pause), "prepare/0"},
		"a rollback of nothing does nothing":             {untouched(back), ""},
		"a rollback refills the incumbent":               {halved(back), "scale/incumbent/4"},
		"a rollback needs no incumbent":                  {halved(back).after(deleted), "scale/contender/0"},
		"a rollback leaves somebody's edit alone":        {halved(back).after(edited), "scale/incumbent/4"},
		"a cleanup ignores the goal":                     {halved(forward).after(leaving), "scale/incumbent/4"},
		"a promotion is covered first":                   {halved(forward), "scale/contender/4"},
		"a promoted incumbent is refilled":               {halved(forward).after(promote), "scale/incumbent/4"},
		"going back to a step begins by covering":        {halved(half).after(promote), "scale/contender/4"},
		"somebody's extra replicas make a new baseline":  {halved(half).after(scaledTo(8)), "prepare/0"},
		"a replacing plan updates the contender":         {halved(half).after(replaced), "retarget/the plan of 0001-01-01T01:00:00Z"},
		"an autoscaled contender is sized for each goal": {halved(half).after(autoscaled), "prepare/0"},
		"an autoscaler's replicas are not written":       {halved(half).after(scaledTo(4), autoscaled, sized), ""},
		"one that came to an emptied incumbent is idle":  {halved(back).after(scaledTo(0), autoscaled), "scale/incumbent/4"},
	} {
		t.Run(behaviour, func(t *testing.T) {
			found := c.site.found(t)
			if c.want == "" {
				assert.Zero(t, found.due)
			} else {
				assert.Equal(t, "deployment/web/"+c.want, found.move(found.due).ID)
			}
		})
	}
}

func TestAGoalThatCannotBePursuedFails(t *testing.T) {
	withdrawn := func(s *site) {
		s.Began = time.Unix(1, 0)
		s.Goal.Withdraw = true
		s.base = s.closingBaseline()
		s.Goal.Withdraw = false
		s.contender = nil
	}
	for behaviour, c := range map[string]struct {
		site *site
		want string
	}{
		"the incumbent is gone":          {halved(half).after(deleted), "does not exist in namespace shop"},
		"somebody has paused it":         {untouched(half).after(pause), "is paused"},
		"somebody has edited it":         {halved(half).after(edited), "is superseded"},
		"or did so after the promotion":  {halved(forward).after(promote, edited), "is superseded"},
		"or while the canary was halted": {halved(half).after(withdrawn, edited), "is superseded"},
	} {
		_, err := c.site.look()
		assert.ErrorContains(t, err, c.want, behaviour)
	}
}

func TestAnImageThatAdmissionRewritesToThePresentOneNeedsNoCanary(t *testing.T) {
	s := untouched(forward)
	f := s.factsOfSides()

	require.NoError(t, s.aim(&f, func() (changes.Effect, error) { return changes.Effect{}, nil }))

	assert.Zero(t, f.next())
}

func TestGoingBackToAStepUndoesOnlyThisPlansPromotion(t *testing.T) {
	s := halved(half).after(promote)
	require.Equal(t, []int{0}, s.dueOperation().Undoes)

	s.Began = time.Unix(1, 0)
	assert.Nil(t, s.dueOperation())
	s.Goal = back
	assert.NotNil(t, s.dueOperation())
}

func TestTrafficWaitsForASidesServiceToHaveEndpoints(t *testing.T) {
	s := halved(half)
	s.base.Route, s.base.Services = "web", []string{"web"}
	shiftWith := func(weights plan.Shares, listed ...string) act {
		var endpoints []*discoveryv1.EndpointSlice
		for _, service := range listed {
			endpoints = append(endpoints, &discoveryv1.EndpointSlice{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: service}},
				Endpoints:  []discoveryv1.Endpoint{{}},
			})
		}
		f := s.factsOfSides()
		s.judgeServices(&f, nil, endpoints)
		return f.shift(weights)
	}

	assert.Equal(t, "service/web-incumbent to have an endpoint", shiftWith(half.Traffic, "web").waitsFor)
	assert.Equal(t, "service/web-contender to have an endpoint", shiftWith(half.Traffic, "web", "web-incumbent").waitsFor)
	assert.Equal(t, shift, shiftWith(half.Traffic, "web", "web-incumbent", "web-contender").verb)
	assert.Equal(t, shift, shiftWith(plan.Shares{Incumbent: 100}, "web", "web-incumbent").verb, "a side with no traffic needs none")
	assert.Equal(t, shift, shiftWith(half.Traffic).verb, "something other than EndpointSlices finds the pods")
}

func TestTheSidesAreFencedOnlyWhileEachServiceGoesOnSelectingItsSide(t *testing.T) {
	type services = map[string]*corev1.Service
	for harm, apply := range map[string]func(*site, services){
		"":                             func(*site, services) {},
		"the incumbent is resumed":     func(s *site, _ services) { deploymentOf(s.incumbent.Workload).Spec.Paused = false },
		"it has another template":      func(s *site, _ services) { s.hash = "later" },
		"a Service is gone":            func(_ *site, all services) { delete(all, "web-contender") },
		"a Service is somebody else's": func(_ *site, all services) { all["web-incumbent"].Labels = nil },
	} {
		s := halved(half).after(pause)
		s.base.Route, s.base.Services, s.hash = "web", []string{"web"}, "first"
		original := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
		all := services{"web-incumbent": s.sideService(original, incumbent), "web-contender": s.sideService(original, contender)}
		apply(s, all)

		var f facts
		s.judgeServices(&f, all, nil)

		assert.Equal(t, harm == "", f.fenced, harm)
		assert.True(t, f.hasServices, harm)
	}
}

func TestTheServiceOfAnIncumbentThatIsStuckInAnUpdateGoesByThePodsThatWork(t *testing.T) {
	s := untouched(half)
	for i, hash := range []string{"broken", "working", "working", "working"} {
		s.incumbent.Places[i].Pod.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash}
		s.incumbent.Places[i].Updated = hash == "broken"
	}
	assert.Empty(t, workingHash(s.incumbent), "an update that goes on is waited for")

	crash(s.incumbent)
	s.base = s.updated(baseline{Route: "web"})
	_, hash := s.sideLabel(incumbent)
	assert.Equal(t, "working", hash)
}

func TestAContenderStartsEmptyAndHasPodsOfItsOwn(t *testing.T) {
	s := untouched(half).after(pause)

	spec := s.contenderOf(s.incumbent.Workload).Spec

	labels := map[string]string{"app": "web", contenderLabel: "web-contender"}
	assert.Equal(t, labels, spec.Selector.MatchLabels)
	assert.Equal(t, labels, spec.Template.Labels)
	assert.Zero(t, *spec.Replicas)
	assert.False(t, spec.Paused)
	assert.Len(t, s.incumbent.Template.Labels, 1, "the incumbent is a cache's")
}

func TestThePreflightWarnsIfEveryNodeThatMayHaveAPodIsTaken(t *testing.T) {
	var nodes []*corev1.Node
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{corev1.LabelHostname: name}}})
	}
	s := untouched(half)
	assert.Empty(t, s.roomWarning(nodes[:4]))

	s.incumbent.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: s.incumbent.Template.Labels}},
		},
	}}
	assert.Empty(t, s.roomWarning(nodes))
	nodes[4].Spec.Unschedulable = true
	assert.Contains(t, s.roomWarning(nodes), "by its anti-affinity, and all 4 are taken")

	s.incumbent.Template.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	assert.Contains(t, s.roomWarning(nodes), "by its host port")
}
