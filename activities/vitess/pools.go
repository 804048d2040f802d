package vitess

import "slices"

// partitioning is one division of a keyspace into shards. It is either equal or custom.
type partitioning struct {
	Equal struct {
		Parts         int
		ShardTemplate struct{ TabletPools []pool }
	}
	Custom struct {
		Shards []struct {
			KeyRange    struct{ Start, End string }
			TabletPools []pool
		}
	}
}

// pool is some of a shard's tablets.
type pool struct {
	Cell, Type, Name  string
	Replicas          int
	ExternalDatastore *struct{}
}

func (p partitioning) external() bool {
	pools := slices.Clone(p.Equal.ShardTemplate.TabletPools)
	for _, shard := range p.Custom.Shards {
		pools = append(pools, shard.TabletPools...)
	}
	return slices.ContainsFunc(pools, func(p pool) bool { return p.ExternalDatastore != nil || isExternalPool(p.Type) })
}
