package vitess_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
	"stagger.dev/stagger/testsuite/vitess/fake"
	"stagger.dev/stagger/testsuite/vitess/operator"
)

const next = "vitess/lite:v24.0.1"

var suite = harness.Suite{Rights: []string{"rbac.workloads=false,rbac.vitess=true"}}

// beforeTests is replaced by the tests on real nodes.
var beforeTests = func() {}

func TestMain(m *testing.M) {
	beforeTests()
	defer suite.Stop()
	m.Run()
}

// site is a Vitess cluster, with a Stagger and a referee for it.
type site struct {
	*harness.Stagger
	t      *testing.T
	layout vitess.Layout
	ref    *referee.Referee
	// fake is nil for real Vitess.
	fake *fake.Vitess
	// tablets and gates are selectors.
	tablets, gates string
}

func newSite(t *testing.T, stagger *harness.Stagger, layout vitess.Layout) *site {
	return &site{Stagger: stagger, t: t, layout: layout, tablets: layout.Select("vttablet"), gates: layout.Select("vtgate")}
}

// install brings a fake Vitess cluster up.
func install(t *testing.T, layout vitess.Layout) *site {
	t.Parallel()
	return installOn(t, suite.Service(t), layout)
}

func installOn(t *testing.T, stagger *harness.Stagger, layout vitess.Layout) *site {
	s := newSite(t, stagger, layout.WithDefaults())
	s.fake = fake.Start(s.Cluster, s.Namespace, s.layout)
	if layout.Operator {
		stop, err := operator.StandIn(t.Context(), s.Cluster, s.Namespace)
		require.NoError(t, err)
		t.Cleanup(stop)
	}
	require.NoError(t, s.Cluster.Create(t.Context(), s.Namespace, s.layout.Objects()...))
	require.NoError(t, s.layout.WaitPods(t.Context(), s.Cluster, s.Namespace))
	s.fake.Elect()
	s.ref = referee.Watch(t, s.Cluster, s.Namespace)
	return s
}

func forBothKinds(t *testing.T, layout vitess.Layout, test func(*testing.T, *site)) {
	t.Parallel()
	for name, withOperator := range map[string]bool{"operator": true, "plain": false} {
		t.Run(name, func(t *testing.T) {
			layout := layout
			layout.Operator = withOperator
			test(t, install(t, layout))
		})
	}
}

// tier writes a plan of one vitess tier. A field that starts with "-" belongs to the tier, and not to its vitess.
func (s *site) tier(fields ...string) string {
	plan := "tiers:\n  - name: db\n    vitess:\n      namespace: $NAMESPACE\n"
	if s.layout.Operator {
		plan += "      vitessCluster: shop\n"
	}
	for _, field := range fields {
		if own, ofTier := strings.CutPrefix(field, "-"); ofTier {
			plan += "    " + own + "\n"
		} else {
			plan += "      " + field + "\n"
		}
	}
	return s.Plan(plan)
}

// plan is tier with new images for the tablets, and for everything else.
func (s *site) plan(tablets, others string, fields ...string) string {
	change := []string{fmt.Sprintf("images: {vttablet: %q, vtgate: %q, vtctld: %[2]q, vtorc: %[2]q}", tablets, others)}
	if !s.layout.Operator {
		change = []string{
			fmt.Sprintf("tablets: {selector: component=vttablet, images: {vttablet: %q}}", tablets),
			fmt.Sprintf("control: {selector: component=vtctld, images: {vtctld: %q}}", others),
			fmt.Sprintf("gates: {selector: component=vtgate, images: {vtgate: %q}}", others),
		}
	}
	return s.tier(append(change, fields...)...)
}

func (s *site) inShard(name string) string {
	return fmt.Sprintf("%s,%s=%s", s.tablets, s.layout.Label("shard"), vitess.SafeName(name))
}

// requireRuns fails unless every tablet and gate that has not ended is Ready with an image.
func (s *site) requireRuns(image string) {
	s.t.Helper()
	for _, selector := range []string{s.tablets, s.gates} {
		pods, err := s.Cluster.Pods(s.t.Context(), s.Namespace, selector, sandbox.HasNotEnded)
		require.NoError(s.t, err)
		require.NotEmpty(s.t, pods)
		for _, pod := range pods {
			require.True(s.t, sandbox.IsReady(&pod), pod.Name)
			require.Equal(s.t, image, vitess.Server(&pod).Image, pod.Name)
		}
	}
}

// requireSafe holds the whole run against what every rollout promises.
func (s *site) requireSafe(further ...referee.Rule) {
	s.t.Helper()
	s.ref.Require(s.t, append(further,
		referee.OneDownPerShard(s.tablets, s.layout.Label("shard")), referee.KeepsCapacity(s.gates), referee.NoLitter(s.Name))...)
	if s.fake != nil {
		require.Empty(s.t, s.fake.Harm())
	}
}
