package starter

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/rollout"
)

func TestAContextFitsOnlyARolloutThatHasItsClusterAndNoOther(t *testing.T) {
	eu, us := rollout.Cluster{Name: "eu", Identity: "1"}, rollout.Cluster{Name: "us", Identity: "2"}
	for behaviour, c := range map[string]struct {
		clusters []rollout.Cluster
		picked   rollout.Cluster
		// refusal is empty if the context fits.
		refusal string
	}{
		"the same cluster":                {[]rollout.Cluster{eu}, eu, ""},
		"under the worker's name for it":  {[]rollout.Cluster{{Name: "in-cluster", Identity: "1"}}, eu, ""},
		"by its name while it is down":    {[]rollout.Cluster{eu}, rollout.Cluster{Name: "eu"}, ""},
		"another cluster":                 {[]rollout.Cluster{eu}, us, "shop is in cluster eu, and --context picks us"},
		"another one that is down":        {[]rollout.Cluster{eu}, rollout.Cluster{Name: "us"}, "is in cluster eu"},
		"another one of the same name":    {[]rollout.Cluster{eu}, rollout.Cluster{Name: "eu", Identity: "2"}, "another cluster named eu"},
		"one of several":                  {[]rollout.Cluster{eu, us}, eu, "has the clusters eu, us"},
		"clusters that are not known yet": {nil, eu, "leave that flag out"},
	} {
		if err := objectionToContext("shop", c.clusters, c.picked); c.refusal == "" {
			assert.NoError(t, err, behaviour)
		} else {
			assert.ErrorContains(t, err, c.refusal, behaviour)
		}
	}
}
