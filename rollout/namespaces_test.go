package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

func TestASkipThatNamesANamespaceAppliesOnlyThere(t *testing.T) {
	skipped := []string{"shop/db-0", "deployment/web"}
	assert.Contains(t, rollout.SkipsIn(skipped, "shop"), "db-0")
	assert.NotContains(t, rollout.SkipsIn(skipped, "mail"), "db-0")
	assert.Contains(t, rollout.SkipsIn(skipped, "deployment"), "deployment/web")
}

func TestOnlyATierWithSeveralNamespacesNeedsThemInTheNamesOfItsUnits(t *testing.T) {
	several := &plan.Workloads{Namespaces: []string{"shop", "mail"}}
	for unit, lacks := range map[string]bool{
		"db-0": true, "pod/db-0": true, "deployment/web": true, "agent@node-1": true,
		"shop/db-0": false, "shop/deployment/web": false, "shop/agent@node-1": false,
	} {
		assert.Equal(t, lacks, rollout.LacksNamespace(several, unit), unit)
		assert.False(t, rollout.LacksNamespace(&plan.Workloads{Namespaces: []string{"shop"}}, unit), unit)
		assert.False(t, rollout.LacksNamespace(nil, unit), unit)
	}
}
