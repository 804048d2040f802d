package workloads

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/activities/guard"
	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/config/plan"
)

// previewOf returns a preview that has no cluster, for the checks that need none.
func previewOf(spec plan.Workloads) *preview {
	return &preview{tier: &tier{task: *(&scene{spec: spec}).task()}}
}

func annotated(key, value string) func(*fixture) {
	return func(f *fixture) { f.state.Object.SetAnnotations(map[string]string{key: value}) }
}

func TestThePreviewRefusesWhatAWorkloadCannotGive(t *testing.T) {
	hook := &plan.BeforeStop{Port: 80}
	paused := func(f *fixture) { f.state.Object.(*appsv1.Deployment).Spec.Paused = true }
	for _, c := range []struct {
		spec     plan.Workloads
		workload *fixture
		// want is empty if nothing is refused.
		want string
	}{
		{plan.Workloads{Strategy: plan.Recreate}, db("n"), "statefulset/db can't take strategy Recreate"},
		{plan.Workloads{BeforeStop: hook}, web("n"), "deployment/web can't get beforeStop"},
		{plan.Workloads{BeforeStop: hook, Expect: &plan.Expect{}}, singleton("a", "n"), "deployment/a can't get beforeStop"},
		{plan.Workloads{BeforeStop: hook}, singleton("a", "n"), ""},
		{plan.Workloads{BeforeStop: hook}, db("n"), ""},
		{plan.Workloads{}, web("n").and(paused), "deployment/web is paused"},
		{plan.Workloads{RequiredRollout: "none"}, db("n"), "would leave pods outdated for good"},
		{plan.Workloads{RequiredRollout: "maxUnavailable"}, singleton("a", "n"), "has no meaning under Recreate"},
		{plan.Workloads{}, web("n").and(annotated(requiredAnnotation, "most")), `"most" is not full`},
		{plan.Workloads{}, db("n").and(annotated(requiredAnnotation, "most")), ""},
		{plan.Workloads{}, web("n").and(annotated(timeoutAnnotation, "soon")), `"soon" is not a duration`},
	} {
		p := previewOf(c.spec)
		p.checkRules(c.workload.state.Workload)
		require.Equal(t, c.want == "", len(p.Problems) == 0, "%s: %v", c.want, p.Problems)
		require.Contains(t, strings.Join(p.Problems, "\n"), c.want)
	}
}

func TestThePreviewWarnsOfWhatMaySurprise(t *testing.T) {
	two := &plan.Amount{Value: 2}
	for want, c := range map[string]struct {
		spec     plan.Workloads
		workload *fixture
	}{
		"already has a change pending":          {plan.Workloads{}, db("on")},
		"as soon as it is synced":               {plan.Workloads{Expect: &plan.Expect{}}, web("n")},
		"something else has to delete its pods": {plan.Workloads{Strategy: plan.Watch}, db("n")},
		"maxUnavailable doesn't apply to it":    {plan.Workloads{MaxUnavailable: two}, web("n")},
		"statefulset/db has no pods":            {plan.Workloads{}, db("")},
		"has none of the containers":            {plan.Workloads{Images: plan.Images{"app": "app:2"}}, db("n")},
		"which go last, one at a time: db-0":    {plan.Workloads{}, db("n").in("")},
		"only lengthens the outage":             {plan.Workloads{MaxUnavailable: two}, db("nnnn").ordered()},
	} {
		var future *apps.Workload
		switch typed := c.workload.state.Object.(type) {
		case *appsv1.StatefulSet:
			future = apps.Of(typed.DeepCopy())
		case *appsv1.Deployment:
			future = apps.Of(typed.DeepCopy())
		}
		future.Template.Spec.Hostname = "changed"
		p := previewOf(c.spec)
		p.warnOfChange(c.workload.state, future)
		p.warnOfZones(c.workload.state)
		require.Len(t, p.Warnings, 1, want)
		require.Contains(t, p.Warnings[0], want)
	}
}

func TestThePreviewAsksTheGuardsAboutEachPodThatWillStop(t *testing.T) {
	for behaviour, c := range map[string]struct {
		present, future *fixture
		want            []guard.Reason
	}{
		"all that exist, for another template":                     {db("no_t"), db("").edited(), slices.Repeat([]guard.Reason{guard.Replace}, 2)},
		"the outdated, for a pending change":                       {db("no"), db(""), []guard.Reason{guard.Replace}},
		"those that Kubernetes would roll":                         {web("n"), web("").edited(), []guard.Reason{guard.KubernetesRoll}},
		"those with a pending change, once OnDelete is taken away": {db("no"), web(""), []guard.Reason{guard.KubernetesRoll}},
		"none of a template that stays as it is":                   {web("no"), web(""), nil},
	} {
		p := previewOf(plan.Workloads{})
		p.noteStops(c.present.state, c.future.state.Workload)
		var reasons []guard.Reason
		for _, stop := range p.stops {
			reasons = append(reasons, stop.Reason)
		}
		require.Equal(t, c.want, reasons, behaviour)
	}
}

// requireSays requires one line that contains want, or none if that is empty.
func requireSays(t *testing.T, behaviour, want string, lines []string) {
	t.Helper()
	if want == "" {
		require.Empty(t, lines, behaviour)
		return
	}
	require.Len(t, lines, 1, behaviour)
	require.Contains(t, lines[0], want, behaviour)
}

func TestASetLeavesOnDeleteOnlyIfThatReplacesNoPodOrThePlanAcceptsIt(t *testing.T) {
	const refusal = "takes statefulset/db from OnDelete to RollingUpdate"
	for behaviour, c := range map[string]struct {
		strategy    plan.Strategy
		pods        string
		newTemplate bool
		partition   int32
		problem     string
	}{
		"with a new template":            {pods: "nn", newTemplate: true, problem: refusal},
		"with a change pending":          {pods: "no", problem: refusal},
		"under strategy OnDelete too":    {strategy: plan.OnDelete, pods: "no", problem: refusal},
		"with every pod up to date":      {pods: "nn"},
		"behind a partition for all":     {pods: "nn", newTemplate: true, partition: 2},
		"under strategy Watch, as asked": {strategy: plan.Watch, pods: "no", newTemplate: true},
	} {
		state := db(c.pods).state
		changed := state.Object.(*appsv1.StatefulSet).DeepCopy()
		changed.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
			Type: apps.RollingUpdate, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &c.partition},
		}
		if c.newTemplate {
			changed.Spec.Template.Spec.Hostname = "changed"
		}
		p := previewOf(plan.Workloads{Strategy: c.strategy})
		p.checkNewStrategy(state, apps.Of(changed))
		requireSays(t, behaviour, c.problem, p.Problems)
	}
}

func TestADaemonSetLeavesNodesOnlyIfThePlanAcceptsIt(t *testing.T) {
	tolerant := corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}}
	inZone := func(zone string) corev1.PodSpec {
		return corev1.PodSpec{NodeSelector: map[string]string{plan.DefaultZoneLabel: zone}}
	}
	for behaviour, c := range map[string]struct {
		strategy         plan.Strategy
		own              appsv1.DaemonSetUpdateStrategyType
		present, future  corev1.PodSpec
		problem, warning string
	}{
		"a toleration is dropped":            {present: tolerant, problem: "leaves 1 of its 3 nodes (node-c)"},
		"a selector is narrowed":             {present: tolerant, future: inZone("a"), problem: "put it in a tier with strategy Watch"},
		"Watch is no way out under OnDelete": {own: apps.OnDelete, present: tolerant, problem: "with kubectl first"},
		"no node is left":                    {present: tolerant, future: inZone("typo"), problem: "would run on none of its 3 nodes"},
		"Watch accepts it":                   {strategy: plan.Watch, present: tolerant, warning: "leaves 1 of its 3 nodes"},
		"a taint that came after the pod":    {future: corev1.PodSpec{Hostname: "changed"}},
	} {
		setWith := func(spec corev1.PodSpec) *appsv1.DaemonSet {
			return &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{
				Template: corev1.PodTemplateSpec{Spec: spec}, UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: c.own},
			}}
		}
		state := newFixture(setWith(c.present), "nnn").state
		state.Places[2].Node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
		p := previewOf(plan.Workloads{Strategy: c.strategy})
		p.checkNodes(state, apps.Of(setWith(c.future)))
		requireSays(t, behaviour, c.problem, p.Problems)
		requireSays(t, behaviour, c.warning, p.Warnings)
	}
}
