package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
)

func TestATierHasTheNamespacesThatItNamesOrElseTheDefault(t *testing.T) {
	for fields, want := range map[string][]string{
		"all: true":                                  {"default"},
		"namespace: shop, all: true":                 {"shop"},
		"namespaces: [shop, mail], names: [sts/db]":  {"shop", "mail"},
		`namespaces: ["a-${cluster}", b], all: true`: {"a-eu", "b"},
	} {
		tier, err := mustDecode(t, withTier("workloads: {"+fields+"}")).Tiers[0].Expand("eu", nil)
		require.NoError(t, err)
		assert.Equal(t, want, tier.Workloads.EachNamespace(), fields)
	}
}

func TestMistakesWithNamespacesAndAllAreRefused(t *testing.T) {
	const canary = ", strategy: Canary, restart: true"
	for fields, want := range map[string]string{
		"namespace: a, namespaces: [b], all: true":   "namespaces: can't be combined with namespace",
		"namespaces: [], all: true":                  "namespaces: is empty",
		"namespaces: [a, a], all: true":              `namespaces[1]: "a" is already used`,
		`namespaces: [a, "*"], all: true`:            `namespaces[1]: "*" is not a namespace`,
		"namespaces: [a]":                            "needs one of selector, names, all",
		"namespaces: [a], all: false":                "needs one of selector, names, all",
		"all: true, selector: a=b":                   "all: can't be combined with selector",
		"all: true, names: [sts/db]":                 "all: can't be combined with names",
		"all: true" + canary:                         "all: can't be combined with strategy Canary",
		"namespaces: [a, b], selector: a=b" + canary: "give each namespace a tier of its own",
		"namespaces: [a], manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}]": "can't be combined with manifests",
	} {
		t.Run(fields, func(t *testing.T) { requireProblem(t, withTier("workloads: {"+fields+"}"), want) })
	}
}

func TestAPlanKeepsItsDigestWhicheverContextItIsRunWith(t *testing.T) {
	usual := mustDecode(t, withTier("workloads: {selector: a=b}"))
	pointed := usual
	pointed.Destination = &plan.Destination{Context: "eu-1", Identity: "1234"}
	text, err := pointed.Encode()
	require.NoError(t, err)
	sent := mustDecode(t, string(text))
	assert.Equal(t, pointed.Destination, sent.Destination)
	assert.Equal(t, usual.Digest(), sent.Digest())
}

// A digest is that of the encoded plan, so a field that a plan leaves out must stay out of that.
func TestAPlanWithoutTheNewerFieldsIsEncodedAsTheFirstReleaseDid(t *testing.T) {
	text, err := mustDecode(t, withTier("workloads: {namespace: shop, selector: a=b, restart: true}")).Encode()
	require.NoError(t, err)
	assert.JSONEq(t, `{"apiVersion": "stagger/v1", "name": "shop",
		"tiers": [{"name": "web", "workloads": {"namespace": "shop", "selector": "a=b", "restart": true}}]}`, string(text))
}
