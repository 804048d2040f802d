package plan_test

import (
	"strings"
	"testing"
)

// refusals are edits of the full plan: the text, its replacement, and the one problem that follows.
type refusals [][3]string

func (r refusals) run(t *testing.T) {
	for _, edit := range r {
		t.Run(edit[2], func(t *testing.T) { requireProblem(t, edited(t, edit[0], edit[1]), edit[2]) })
	}
}

func TestBadCommonFieldsAreRefused(t *testing.T) {
	refusals{
		{"stagger/v1", "v1", `apiVersion: "v1" is not known`},
		{"name: shop-v42", "name: shop/v42", "name: must be 1 to 63"},
		{"name: shop-v42", "name: " + strings.Repeat("a", 64), "name: must be 1 to 63"},
		{"[team-chat]", "[a, a]", `notify[1]: "a" is already used`},
		{"[team-chat]", "[https://example.com]", "notify[0]: must name an endpoint"},
		{"Mon,", "Monday,", `did you mean "Mon"?`},
		{"[Mon, Tue, Wed, Thu]", "[]", "days: is empty"},
		{`"09:00"`, "9am", `from: "9am" is not a time of day`},
		{`"09:00"`, "24:00", "a day begins at 00:00"},
		{`"16:00"`, "24:01", `to: "24:01" is not a time of day`},
		{"Europe/Berlin", "Berlin", "is not a time zone"},
		{"Europe/Berlin", "Local", "is not a time zone"},
		{"name: cdc", "name: db", `tiers[3].name: "db" is already used on line`},
		{`["role=data"]`, "[]", "clusters: is empty"},
		{`["role=data"]`, `["role in data"]`, "is neither a cluster's name nor"},
		{"progressTimeout: 10m", "progressTimeout: 0s", "must be more than zero"},
		{"progressTimeout: 10m", "progressTimeout: 1d", "the largest unit is h"},
		{"progressTimeout: 10m", "progressTimeout: -1m", "is negative"},
		{"irreversible: true", "irreversible: maybe", "is neither true nor false"},
		{"irreversible: true", "workloads: {selector: a=b}", "vitess: can't be combined with workloads"},
		{"  - name: cdc", "  - name: idle\n  - name: cdc", "tiers[3]: needs one of workloads, nodePools, vitess"},
		{"${cluster}-a", "${region}-a", `"${region}" is not a known variable`},
		{"${cluster}-a", "${cluster-a", "is not a known variable"},
	}.run(t)
	requireProblem(t, "apiVersion: stagger/v1\nname: a\ntiers: []", "needs at least one tier")
}

func TestBadStepsAreRefused(t *testing.T) {
	const capacity, traffic = "{incumbent: 100, contender: 10}", "{incumbent: 90, contender: 10}"
	refusals{
		{"name: europe", "name: canary", "steps[1].name"},
		{"[eu-1]", "[]", "the first step must reach a cluster"},
		{"region=eu", "region=(eu", "is not a label selector"},
		{"region=eu", "region=${cluster}", "is not filled in here"},
		{"maxParallelClusters: 2", "maxParallelClusters: 0", "must be more than zero"},
		{"maxParallelClusters: 2", "maxParallelClusters: 1.5", "is not a whole number"},
		{"maxParallelClusters: 2", "capacity: " + capacity, "the last step rolls its clusters fully"},
		{"maxParallelClusters: 2", "traffic: " + traffic, "needs capacity"},
		{capacity, "{incumbent: 100, contender: 101}", "capacity.contender: must be from 0 to 100"},
		{traffic, "{incumbent: 90}", "traffic.contender: is required"},
		{capacity, "{incumbent: 100, contender: 0}", "traffic.contender: sends traffic to a side that has no capacity"},
		{capacity, "{incumbent: 0, contender: 100}", "traffic.incumbent: sends traffic"},
		{traffic, "{incumbent: 0, contender: 0}", "is zero on both sides"},
		{traffic, "{incumbent: -1, contender: 1}", "traffic.incumbent: must be from 0"},
		{"httpRoute: web\n      trafficDelay: 1m", "", "needs a Canary tier with an httpRoute"},
		{"deployment/web", "sts/web", "only a Deployment can have a canary"},
		{`images: {app: "web:2"}`, "", "Canary needs a change"},
		{`images: {app: "web:2"}`, "manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]", "can't be combined with strategy Canary"},
		{"httpRoute: web", "httpRoute: web\n      maxUnavailable: 2", "has no effect under strategy Canary"},
	}.run(t)
	plain := withTier("workloads: {selector: a=b}")
	requireProblem(t, plain+"steps: [{name: a, extendTo: [a], capacity: "+capacity+"}, {name: b}]", "the plan has none")
	requireProblem(t, plain+"steps: []", "steps: is empty")
}

func TestBadHoldsAreRefused(t *testing.T) {
	refusals{
		{"approval: first-zone", "approval: europe", `"europe" is already used`},
		{"approval: first-zone", "approval: first zone", "approval: must be 1 to 63"},
		{"soak: 10m", "{}", "needs one of approval, soak, check"},
		{"soak: 10m", "{soak: 1m, approval: a}", "soak: can't be combined with approval"},
		{"soak: 10m", "soak: 0s", "must be more than zero"},
		{"betweenWaves:", "during:", "during takes only checks"},
		{"max: 0.01, ", "", "needs min or max"},
		{"max: 0.01", "max: 0.01, min: 1", "min: is more than max"},
		{"max: 0.01", "max: .nan", "is not a number"},
		{"max: 0.01", "max: 1%", "is not a number"},
		{"query: under_replicated_partitions, ", "", "query: is required"},
		{`"${cluster}"}'`, `"${labels.}"}'`, "is not a known variable"},
		{"under_replicated_partitions", strings.Repeat("a", 17_000), "is longer than 16 KiB"},
		{"timeout: 20m", "timeout: 30s", "must be longer than `for`"},
		{"timeout: 20m", "interval: 1ms", "interval: must be from 100ms to 5m"},
		{"{webhook: smoke-test}", "{for: 1m}", "needs one of prometheus, webhook"},
		{"{webhook: smoke-test}", "{webhook: a, max: 1}", "max: belongs to a prometheus check"},
		{"{webhook: smoke-test}", "{webhook: 'https://example.com'}", "a plan holds no address"},
	}.run(t)
}

func TestBadWorkloadsAreRefused(t *testing.T) {
	const patch = "patch: {spec: {minReadySeconds: 5}}"
	refusals{
		{"namespace: default", "namespace: Default", "is not a namespace"},
		{"selector: app=ingester", "selector: ''", "would match everything"},
		{"selector: app=ingester", "selector: 'app: ingester'", "is not a label selector"},
		{"selector: app=ingester", "", "needs one of selector, names"},
		{"namespace: default", "names: [sts/a]", "names: can't be combined with selector"},
		{"[deployment/cdc]", "[cdc]", "has no kind"},
		{"[deployment/cdc]", "[deploymnet/cdc]", `did you mean "deployment"?`},
		{"[deployment/cdc]", "[deployment/cdc, deploy/cdc]", "is already used"},
		{`"app:2"`, `"app:"`, "is not an image"},
		{`{app: "app:2"}`, "{}", "images: is empty"},
		{"namespace: default", "restart: true", "restart: can't be combined with images"},
		{"namespace: default", "expect: {images: {app: a}}", "expect: can't be combined with images"},
		{"maxUnavailable: 2", "maxUnavailable: 0%", "no pod could be replaced"},
		{"maxUnavailable: 2", "maxUnavailable: 101%", "is more than 100%"},
		{"maxUnavailable: 2", "requiredRollout: none", "except on the last tier"},
		{"requiredRollout: 90%", "requiredRollout: 90", "is not a percentage"},
		{"maxUnavailable: 2", "httpRoute: web", "needs strategy Canary"},
		{"maxUnavailable: 2", "trafficDelay: 1m", "needs an httpRoute"},
		{"maxUnavailable: 2", "trafficDelay: 0s", "must be more than zero"},
		{"port: 8080", "port: 0", "port: must be from 1 to 65535"},
		{"path: /prepare", "path: prepare", "must begin with /"},
		{patch, "patch: 'spec: {}'", "must be an object to merge"},
		{patch, "patch: [{op: replace, path: /a}]", "patch[0].value: is required by replace"},
		{patch, "patch: [{op: delete, path: /a}]", "is not a JSON Patch operation"},
	}.run(t)
}
