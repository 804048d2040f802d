package plan

import (
	"slices"

	"stagger.dev/stagger/config/strict"
)

// provider is the part of a pool that says who supplies its nodes. A field of Pool whose type is a provider is decoded,
// validated and has its variables filled in with no further wiring.
type provider interface {
	// keepsNodes says that the provider acts on the nodes that are there, and replaces none. Such a pool has work each time
	// that it is rolled, and its nodes never get younger. Workflows decide by it, so its answer must never change.
	keepsNodes() bool
	// validate reports each mistake at its field.
	validate(at strict.Field)
}

// providerFields lists the fields of Pool that are a provider.
var providerFields = fieldsThatAre[Pool, provider]()

// Providers lists the providers that a pool may have, as the plan spells them.
func Providers() (keys []string) {
	for _, field := range providerFields {
		keys = append(keys, field.Key)
	}
	return keys
}

// keepsNodes reports whether the pool's provider acts on its nodes in place.
func (p Pool) keepsNodes() bool {
	return slices.ContainsFunc(providerFields.setIn(p), func(set chosen[provider]) bool { return set.option.keepsNodes() })
}

func (*AWSPool) keepsNodes() bool        { return false }
func (*ClusterAPIPool) keepsNodes() bool { return false }
func (*KarpenterPool) keepsNodes() bool  { return false }
func (*MigratePool) keepsNodes() bool    { return false }
func (*InPlacePool) keepsNodes() bool    { return true }
