package vitess

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/activities/vitess/shard"
	"stagger.dev/stagger/rollout"
)

// partitioning is one division of a keyspace into shards. It is either equal or listed.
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

// fitsIn reports whether another is the same pool, with at least as many tablets.
func (p pool) fitsIn(other pool) bool {
	same := other.Cell == p.Cell && other.Type == p.Type && other.Name == p.Name
	return same && other.Replicas >= p.Replicas
}

// external reports whether some tablets run over a MySQL that Vitess does not manage.
func (p partitioning) external() bool {
	pools := slices.Clone(p.Equal.ShardTemplate.TabletPools)
	for _, listed := range p.Custom.Shards {
		pools = append(pools, listed.TabletPools...)
	}
	return slices.ContainsFunc(pools, func(p pool) bool { return p.ExternalDatastore != nil || isExternalPool(p.Type) })
}

// shrunk names the pools to which the spec gives fewer tablets than their shards have. The operator drains the surplus as
// soon as a shard is released, under none of the interlocks.
func (s clusterSpec) shrunk(objects []*custom) (names []string) {
	for _, object := range objects {
		name := shardNameOf(object)
		goal, wanted := s.poolsOf(name)
		if !wanted {
			continue
		}
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "tabletPools")
		pools, _ := rollout.Unpack[[]pool](rollout.Pack(field))
		for _, now := range pools {
			if now.Replicas > 0 && !slices.ContainsFunc(goal, now.fitsIn) {
				names = append(names, fmt.Sprintf("the %s pool of shard %s in cell %s", now.Type, name, now.Cell))
			}
		}
	}
	return names
}

// poolsOf returns the pools that the spec gives a shard. The last partitioning that has the shard decides, as in the operator.
func (s clusterSpec) poolsOf(name shard.Name) (pools []pool, wanted bool) {
	start, end, _ := strings.Cut(name.Shard, "-")
	for _, keyspace := range s.Keyspaces {
		if keyspace.Name != name.Keyspace {
			continue
		}
		for _, p := range keyspace.Partitionings {
			if isOneOf(p.Equal.Parts, start, end) {
				pools, wanted = p.Equal.ShardTemplate.TabletPools, true
			}
			for _, listed := range p.Custom.Shards {
				if listed.KeyRange.Start == start && listed.KeyRange.End == end {
					pools, wanted = listed.TabletPools, true
				}
			}
		}
	}
	return pools, wanted
}

// isOneOf reports whether a key range is as wide as one of so many equal parts, however its bounds were rounded.
func isOneOf(parts int, start, end string) bool {
	whole := math.Pow(16, float64(max(len(start), len(end), 2)))
	from, _ := strconv.ParseUint(start, 16, 64)
	to, _ := strconv.ParseUint(end, 16, 64)
	// An open end is that of the whole key space.
	width := cmp.Or(float64(to), whole) - float64(from)
	return parts > 0 && math.Abs(width-whole/float64(parts)) < 1
}
