package starter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestAPrintedPlanIsThePlanThatWasGiven(t *testing.T) {
	given, err := plan.Decode([]byte(`apiVersion: stagger/v1
name: shop
tiers:
  - name: db
    workloads:
      selector: app=db
      maxUnavailable: 25%
      patch: {metadata: {annotations: {a: "true", b: "007", c: "two\nlines", d: "\u001b[2J", e: "no", g: "<&>", f: "a\u202eb"}}}
    afterFirstWave: [{soak: 10m}]
  - name: web
    workloads: {names: [deployment/web], images: {app: "app:2"}}
`))
	require.NoError(t, err)
	digest := given.Digest()
	given.Tiers[0].Workloads.RequiredRollout = "full"
	answer, err := rollout.Unpack[rollout.StoredPlan](rollout.Pack(rollout.StoredPlan{Plan: given, Digest: digest}))
	require.NoError(t, err)

	text, err := planYAML(answer)
	require.NoError(t, err)
	require.Contains(t, text, "apiVersion: stagger/v1\nname: shop\ntiers:\n  - name: db\n")
	require.NotContains(t, text, "\x1b")
	require.NotContains(t, text, "\u202e")
	printed, err := plan.Decode([]byte(text))
	require.NoError(t, err, text)
	require.Equal(t, digest, printed.Digest(), text)
}
