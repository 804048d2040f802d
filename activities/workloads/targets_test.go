package workloads

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube/apps"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/system"
	"stagger.dev/stagger/rollout"
)

// namesakes is a tier with the same workload in the namespaces shop and mail.
func namesakes(workload func() *fixture) *scene {
	sc := newScene(1)
	sc.spec.Namespaces = []string{"shop", "mail"}
	for _, namespace := range sc.spec.Namespaces {
		f := workload()
		f.Target.Namespace = namespace
		f.state.Target, f.history.Target = f.Target, f.Target
		for _, place := range f.state.Places {
			place.Pod.UID += "-in-" + types.UID(namespace)
		}
		sc.workloads = append(sc.workloads, f)
	}
	return sc
}

func TestNamesakesInTwoNamespacesAreSeparateUnits(t *testing.T) {
	set := func() *fixture { return db("o") }
	deployment := func() *fixture { return web("nn").fresh(rolls) }
	for behaviour, c := range map[string]struct {
		scene *scene
		want  []string
	}{
		"each set has a budget of its own":      {namesakes(set), []string{"shop/db-0", "mail/db-0"}},
		"each Deployment has a wave of its own": {namesakes(deployment), []string{"shop/deployment/web"}},
		"a skipped pod is that of one":          {namesakes(set).and(skipping("shop/db-0")), []string{"mail/db-0"}},
	} {
		require.Equal(t, c.want, c.scene.starts(), behaviour)
	}

	sc := namesakes(deployment).and(skipping("shop/deployment/web"))
	require.True(t, sc.task().skips(sc.workloads[0].Target))
	require.False(t, sc.task().skips(sc.workloads[1].Target))
}

func TestALookBackNamesTheNamespaceOfWhatIsDown(t *testing.T) {
	sc := namesakes(func() *fixture { return db("u") }).and(skipping("shop/db-0"))
	var checkup rollout.Checkup
	for _, f := range sc.workloads {
		sc.task().examine(&checkup, f.state, now)
	}
	require.Len(t, checkup.Ailing, 1)
	require.Equal(t, "mail/db-0", checkup.Ailing[0].Unit)
	require.Contains(t, checkup.Ailing[0].WaitsFor, "mail/db-0 to be available")
}

func TestThePreviewKeepsTheSameWarningForEachNamespace(t *testing.T) {
	p := previewOf(plan.Workloads{Namespaces: []string{"shop", "mail"}})
	for _, namespace := range p.spec.Namespaces {
		require.NoError(t, p.inNamespace(namespace, func() error {
			p.Warn("deployment/web has no pods")
			return rollout.Fail("deployment/web", "is paused")
		}))
	}
	require.Equal(t, []string{"namespace shop: deployment/web has no pods", "namespace mail: deployment/web has no pods"}, p.Warnings)
	require.Equal(t, []string{"namespace shop: deployment/web: is paused", "namespace mail: deployment/web: is paused"}, p.Problems)
}

func TestAllLeavesOutWhatSomethingElseLooksAfter(t *testing.T) {
	owned := db("n").state.Workload
	owned.Object.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Prometheus", Name: "main", Controller: new(true)}})
	canary := web("n").state.Workload
	canary.Object.SetLabels(map[string]string{apps.ContenderLabel: "web-contender"})
	const leftOut = "statefulset/db (owned by Prometheus main), deployment/web (the canary of a rollout)"

	p := previewOf(plan.Workloads{All: true})
	p.checkAll("shop", []*apps.Workload{owned, canary, singleton("a", "n").state.Workload})
	require.Empty(t, p.Problems)
	require.Len(t, p.Warnings, 1)
	require.Contains(t, p.Warnings[0], "in namespace shop, all leaves out "+leftOut+";")

	p.checkAll("mail", []*apps.Workload{owned, canary})
	p.checkAll("mial", nil)
	require.Len(t, p.Problems, 2)
	require.Contains(t, p.Problems[0], "no workload to roll in namespace mail, since it leaves out "+leftOut)
	require.Contains(t, p.Problems[1], "in namespace mial; check the namespace")
}

func TestDeploymentsKeepTheirOrderWhereverTheirPodsAre(t *testing.T) {
	waves := func(workloads ...*fixture) (names []string) {
		for _, wave := range newScene(1, workloads...).survey().Waves {
			names = append(names, wave.Name)
		}
		return names
	}
	deployment := func(name, zone string) *fixture { return rolled(name, apps.RollingUpdate, "n").fresh(rolls).in(zone) }
	for _, zones := range [][2]string{{"a", "b"}, {"b", "a"}, {"a", "a"}, {"", "a"}} {
		require.Equal(t, []string{"deployment/api", "deployment/web"}, waves(deployment("api", zones[0]), deployment("web", zones[1])), zones)
	}
	require.Equal(t, []string{"zone b", "deployment/api"}, waves(deployment("api", "a"), deployment("web", "b").and(pinnedTo("b"))))
}

// The first release put a Deployment in the wave of the zone that its pods happened to be in.
func TestARollThatBeganInAZonesWaveEndsThereAndTheRestFollows(t *testing.T) {
	api := rolled("api", apps.RollingUpdate, "n").fresh(rolls).and(pinnedTo("a"))
	sc := newScene(1, api, web("n").fresh(rolls))
	require.Equal(t, "zone a", sc.turn()[0].Wave)
	api.state.Template.Spec.NodeSelector = nil

	api.did(changes.Change).with("u")
	require.Empty(t, sc.starts())
	api.with("n")
	require.Equal(t, []string{"deployment/web"}, sc.starts())
}

func TestThePreviewPointsOutPodsWhoseReadyProvesLittle(t *testing.T) {
	probe := corev1.Container{ReadinessProbe: &corev1.Probe{}}
	spec := func(spec corev1.PodSpec) func(*fixture) { return func(f *fixture) { f.state.Template.Spec = spec } }
	for behaviour, c := range map[string]struct {
		present, future *fixture
		unprobed        bool
	}{
		"a new template with no probe": {web("n"), web("").edited(), true},
		"a pending one":                {web("o"), web(""), true},
		"nothing to roll":              {web("n"), web(""), false},
		"no pods":                      {web(""), web("").edited(), false},
		"the change adds a probe":      {web("n"), web("").and(spec(corev1.PodSpec{Containers: []corev1.Container{{}, probe}})), false},
		"a sidecar has one":            {web("n"), web("").and(spec(corev1.PodSpec{InitContainers: []corev1.Container{probe}})), false},
		"a readiness gate":             {web("n"), web("").and(spec(corev1.PodSpec{ReadinessGates: []corev1.PodReadinessGate{{}}})), false},
		"a guard asks the pods":        {db("n"), db("").edited().and(annotated(system.Annotation, "etcd")), false},
	} {
		p := previewOf(plan.Workloads{})
		p.noteRoll(c.present.state, c.future.state.Workload)
		require.Equal(t, c.unprobed, len(p.unprobed) == 1, behaviour)
	}

	var preview rollout.Preview
	apps.WarnOfUnprobed(&preview, []string{"a", "b", "c", "d", "e", "f", "g"})
	require.Len(t, preview.Warnings, 1)
	require.Contains(t, preview.Warnings[0], "7 workloads have no readiness probe (a, b, c, d, e and 2 more)")
}
