package worker

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/config/system"
)

func tierOfKind(t *testing.T, kind plan.Kind) (tier plan.Tier) {
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"name": "db", %q: {}}`, kind), &tier))
	return tier
}

func TestEveryKindThatAPlanMayHaveIsWired(t *testing.T) {
	kindOf := kinds(nil, nil, config.Settings{})
	require.NotEmpty(t, plan.Kinds())
	for _, kind := range plan.Kinds() {
		tier := tierOfKind(t, kind)
		require.Equal(t, kind, tier.Kind(), "Kind must return the field's JSON name")
		require.NotNil(t, kindOf(tier), "add %s to worker/kinds.go", kind)
	}
}

func TestAKindFromALaterVersionIsNotTakenForAnother(t *testing.T) {
	require.Nil(t, kinds(nil, nil, config.Settings{})(tierOfKind(t, "fromTheFuture")))
}

func TestEveryProviderThatAPoolMayHaveIsServedByOne(t *testing.T) {
	require.NotEmpty(t, plan.Providers())
	for _, key := range plan.Providers() {
		var pool plan.Pool
		require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{%q: {}}`, key), &pool))
		serving := 0
		for _, provider := range providers(nil, nil, config.Settings{}) {
			if provider.Serves(pool) {
				serving++
			}
		}
		require.Equal(t, 1, serving, "add %s to worker/kinds.go", key)
	}
}

func TestEveryKindOfReplicatedSystemHasADriver(t *testing.T) {
	for _, kind := range system.Kind("").Values() {
		require.NotNil(t, drivers()[system.Kind(kind)], "add %s to worker/kinds.go", kind)
	}
}
