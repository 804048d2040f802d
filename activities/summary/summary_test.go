package summary_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/activities/summary"
	"stagger.dev/stagger/rollout"
)

func workload(container string) string {
	return "spec: {template: {spec: {containers: [{name: proxy, image: 'envoy:1'}, {name: app, " + container + "}]}}}"
}

func upgrade(namespace, target, from, to string) rollout.Change {
	return rollout.Change{Namespace: namespace, Target: target, Before: workload("image: " + from), After: workload("image: " + to)}
}

func TestWhatADiffIsSummedUpAs(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		before, after string
		lines         []string
	}{
		"an image": {workload("image: app:1"), workload("image: app:2"), []string{"containers[app].image: app:1 → app:2"}},
		"a restart": {
			"spec: {template: {}}", "spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}", []string{"restarted"},
		},
		"a new object": {"", workload("image: app:2"), []string{
			"created", "containers[app].image: (none) → app:2", "containers[proxy].image: (none) → envoy:1",
		}},
		"images before the rest": {
			workload("image: app:1, args: [a], resources: {limits: {cpu: 1}}"), workload("image: app:2, args: [b], resources: {limits: {cpu: 2}}"),
			[]string{"containers[app].image: app:1 → app:2", "containers[app].resources.limits.cpu: 1 → 2", "containers[app].args changes"},
		},
		"a VitessCluster": {"spec: {images: {vttablet: a, mysqld: {mysql80Compatible: b}}}", "spec: {images: {vttablet: c, mysqld: {mysql80Compatible: d}}}",
			[]string{"images.mysqld.mysql80Compatible: b → d", "images.vttablet: a → c"}},
		"many fields": {"data: {}", "data: {a: 1, b: 1, c: 1, d: 1, e: 1, f: 1}", []string{
			"data.a changes", "data.b changes", "data.c changes", "data.d changes", "and 2 more fields",
		}},
	} {
		require.Equal(t, test.lines, summary.Change(rollout.Change{Before: test.before, After: test.after}).Lines(), name)
	}
}

func TestNoValueThatCouldBeASecretIsKept(t *testing.T) {
	t.Parallel()
	for _, shape := range []string{
		workload("env: [{name: PASSWORD, value: %s}]"), workload("env: [{name: image, value: %s}]"), workload("args: [--token, %s]"),
		workload("readinessProbe: {httpGet: {httpHeaders: [{name: version, value: %s}]}}"),
		"data: {image: %s}", "metadata: {annotations: {version: %s}}", "spec: {password: %s}",
		"spec: {values: {images: {registry: {password: %s}}}}", workload("env: [{name: A, image: %s}]"),
		"spec: {image: {pullPassword: %s}}", "spec: {resources: [{name: db, password: %s}]}",
	} {
		change := summary.Change(rollout.Change{Before: fmt.Sprintf(shape, "hunter1"), After: fmt.Sprintf(shape, "hunter2")})
		require.Len(t, change.Fields, 1, shape)
		require.NotContains(t, string(rollout.Pack(change)), "hunter", shape)
	}
}

func TestTargetsShareAnEntryOnlyIfTheirNamespaceAndChangeAreTheSame(t *testing.T) {
	t.Parallel()
	var subjects []string
	for _, change := range summary.Changes(rollout.Preview{Changes: []rollout.Change{
		upgrade("shop", "a", "v1", "v2"), upgrade("shop", "b", "v0", "v2"), upgrade("shop", "c", "v1", "v2"), upgrade("blog", "a", "v1", "v2"),
	}}) {
		subjects = append(subjects, change.Subject())
	}
	require.Equal(t, []string{"a, c in namespace shop", "b in namespace shop", "a in namespace blog"}, subjects)
}

func TestAChangeOnTopOfAPendingOneGoesFromWhatThePodsRun(t *testing.T) {
	t.Parallel()
	const template = "spec: {containers: [{name: app, image: %s}]}"
	pending := rollout.Change{Namespace: "shop", Target: "db", Before: fmt.Sprintf(template, "v1"), After: fmt.Sprintf(template, "v2")}
	changes := summary.Changes(rollout.Preview{Pending: []rollout.Change{pending}, Changes: []rollout.Change{upgrade("shop", "db", "v2", "v3")}})
	require.Len(t, changes, 1)
	require.Equal(t, []string{"containers[app].image: v1 → v3"}, changes[0].Lines())
}

func TestALargeTierIsSummedUpInLittleRoomWithEveryTargetCounted(t *testing.T) {
	t.Parallel()
	var preview rollout.Preview
	for i := range 2000 {
		preview.Changes = append(preview.Changes, upgrade("shop", fmt.Sprint("deployment/web-", i), fmt.Sprint("v", i%100), "new"))
	}
	changes, counted := summary.Changes(preview), 0
	for _, change := range changes {
		counted += len(change.Targets) + change.MoreTargets
	}
	require.Equal(t, 2000, counted)
	require.Less(t, len(rollout.Pack(changes)), 16<<10)
}
