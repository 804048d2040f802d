package canary

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"stagger.dev/stagger/config/plan"
)

func parseRoute(t *testing.T, rest string) *unstructured.Unstructured {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {name: web, namespace: shop, generation: 2}\n" + rest))
	require.NoError(t, err)
	var route unstructured.Unstructured
	require.NoError(t, route.UnmarshalJSON(data))
	return &route
}

func TestARouteIsSplitAndRestoredAroundWhatIsNotTheCanarys(t *testing.T) {
	const others = `
  - backendRefs: [{name: web, namespace: other}, {name: web, kind: Bucket}]
  - filters: [{type: RequestRedirect}]
`
	base := baseline{Services: []string{"web"}, Weights: map[int]int64{1: 7}}
	whole := parseRoute(t, `
spec:
  rules:
  - backendRefs: [{name: web, port: 80, filters: [{type: URLRewrite}]}]
  - backendRefs: [{name: web, port: 81, weight: 7}]`+others)
	weights := plan.Shares{Incumbent: 9, Contender: 1}
	split := base.withWeights(whole, weights)
	require.Equal(t, parseRoute(t, `
spec:
  rules:
  - backendRefs:
    - {name: web-incumbent, port: 80, weight: 9, filters: [{type: URLRewrite}]}
    - {name: web-contender, port: 80, weight: 1, filters: [{type: URLRewrite}]}
  - backendRefs: [{name: web-incumbent, port: 81, weight: 9}, {name: web-contender, port: 81, weight: 1}]`+others), split)
	require.Equal(t, whole, base.withWeights(split, plan.Shares{}))

	isSplit, read := base.weightsIn(split)
	require.True(t, isSplit)
	require.Equal(t, weights, read)
	isSplit, _ = base.weightsIn(whole)
	require.False(t, isSplit)

	listAt(split.Object, "spec", "rules")[0]["backendRefs"] = []any{fields{"name": "web"}}
	_, read = base.weightsIn(split)
	require.NotEqual(t, weights, read, "a rule that was put back by hand needs another shift")
}

func TestARouteIsAcceptedOnlyByEveryParentAtItsPresentGeneration(t *testing.T) {
	const accepted = "{type: Accepted, status: 'True', observedGeneration: 2}"
	for second, waitsFor := range map[string]string{
		accepted: "",
		"":       "httproute/web to be accepted by b",
		"{type: Accepted, status: 'True', observedGeneration: 1}":                                                "httproute/web to be accepted by b",
		accepted + ", {type: ResolvedRefs, status: 'False', observedGeneration: 1}":                              "",
		accepted + ", {type: ResolvedRefs, status: 'False', observedGeneration: 2, reason: Gone, message: nope}": "httproute/web to be accepted by b, which says Gone: nope",
	} {
		require.Equal(t, waitsFor, unaccepted(parseRoute(t, `
spec: {parentRefs: [{name: a}, {name: b}]}
status:
  parents:
  - {parentRef: {name: a, namespace: shop}, conditions: [`+accepted+`]}
  - {parentRef: {name: b}, conditions: [`+second+`]}
  - {parentRef: {name: former}, conditions: [{type: Accepted, status: 'False', observedGeneration: 2}]}
`)), second)
	}
}

func TestASidesNameIsValidWhateverTheOriginals(t *testing.T) {
	long := strings.Repeat("a", 62)
	for _, name := range []string{"web", "web.v2", long} {
		require.Empty(t, validation.IsDNS1035Label(sideName(name, contender)))
	}
	require.NotEqual(t, sideName(long+"a", contender), sideName(long+"b", contender))
}
