package vitess

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// hierarchy has the objects through which the operator hands a VitessCluster's spec down.
type hierarchy struct{ keyspaces, shards, cells []*custom }

// of returns the objects of a resource.
func (h hierarchy) of(resource string) []*custom {
	switch resource {
	case keyspaces:
		return h.keyspaces
	case shards:
		return h.shards
	case cells:
		return h.cells
	}
	return nil
}

func (h hierarchy) all() []*custom { return slices.Concat(h.keyspaces, h.shards, h.cells) }

func (h hierarchy) shardsOf(keyspace *custom) []*custom {
	name := keyspaceOf(keyspace)
	return slices.DeleteFunc(slices.Clone(h.shards), func(object *custom) bool { return keyspaceOf(object) != name })
}

// mixedMySQL reports whether a change of the MySQL image has reached only some shards. The operator gives the gates the
// version of whichever shard it happens to list first, so their template may then change at any time.
func (h hierarchy) mixedMySQL() bool {
	images := map[string]bool{}
	for _, object := range h.shards {
		images[shardImages(object).of("mysqld")] = true
	}
	return len(images) > 1 && slices.ContainsFunc(slices.Concat(h.keyspaces, h.shards), isScheduled)
}

// dropOrphans leaves out, and names, what the spec no longer has and the operator won't delete. The operator never looks
// at the release of such an object.
func (h *hierarchy) dropOrphans(cluster *custom) (notes []string) {
	without := func(objects []*custom, kind string, orphaned func(*custom) bool) (kept []*custom) {
		for _, object := range objects {
			if orphaned(object) {
				notes = append(notes, kind+"/"+object.GetName()+" is no longer in the VitessCluster's spec, and Stagger leaves it alone")
			} else {
				kept = append(kept, object)
			}
		}
		return kept
	}
	inOrphanedKeyspace := func(object *custom) bool { return statusLists(cluster, "orphanedKeyspaces", keyspaceOf(object)) }

	h.cells = without(h.cells, "vitesscell", func(cell *custom) bool {
		return statusLists(cluster, "orphanedCells", cell.GetLabels()[cellLabel])
	})
	h.keyspaces = without(h.keyspaces, "vitesskeyspace", inOrphanedKeyspace)
	parents := map[string]*custom{}
	for _, keyspace := range h.keyspaces {
		parents[keyspaceOf(keyspace)] = keyspace
	}
	h.shards = without(h.shards, "vitessshard", func(object *custom) bool {
		name := shardNameOf(object)
		parent := parents[name.Keyspace]
		orphanedAlone := parent != nil && statusLists(parent, "orphanedShards", name.Shard)
		return orphanedAlone || inOrphanedKeyspace(object)
	})
	return notes
}

// statusLists reports whether a map in an object's status has a key.
func statusLists(object *custom, field, key string) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(object.Object, "status", field, key)
	return found
}
