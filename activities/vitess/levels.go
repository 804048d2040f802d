package vitess

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// levels has the objects through which the operator hands a VitessCluster's spec on, by resource.
type levels map[string][]metav1.Object

func (t *tier) readLevels(ctx context.Context) (levels, error) {
	all := levels{}
	for _, resource := range []string{keyspaces, shards, cells} {
		objects, err := t.custom(resource).Select(ctx, t.ownLabels())
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			all[resource] = append(all[resource], object)
		}
	}
	return all, nil
}

// mixedMySQL reports whether a change of the MySQL image has reached only some shards. The operator gives the gates the
// version of whichever shard it happens to list first, so their template may then change at any time.
func (l levels) mixedMySQL() bool {
	images := map[string]bool{}
	for _, object := range l[shards] {
		images[shardImages(object.(*unstructured.Unstructured)).of("mysqld")] = true
	}
	return len(images) > 1 && slices.ContainsFunc(slices.Concat(l[keyspaces], l[shards]), func(o metav1.Object) bool { return has(o, scheduled) })
}

// dropOrphans leaves out, and names, what the spec no longer has and the operator won't delete. The operator never looks
// at the release of such an object.
func (l levels) dropOrphans(cluster *unstructured.Unstructured) (notes []string) {
	lists := func(parent metav1.Object, field, name string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(parent.(*unstructured.Unstructured).Object, "status", field, name)
		return found
	}
	drop := func(resource, kind string, orphaned func(metav1.Object) bool) {
		l[resource] = slices.DeleteFunc(l[resource], func(object metav1.Object) bool {
			if !orphaned(object) {
				return false
			}
			notes = append(notes, kind+"/"+object.GetName()+" is no longer in the VitessCluster's spec, and Stagger leaves it alone")
			return true
		})
	}
	drop(cells, "vitesscell", func(o metav1.Object) bool { return lists(cluster, "orphanedCells", o.GetLabels()[cellLabel]) })
	drop(keyspaces, "vitesskeyspace", func(o metav1.Object) bool { return lists(cluster, "orphanedKeyspaces", o.GetLabels()[keyspaceLabel]) })
	parents := map[string]metav1.Object{}
	for _, keyspace := range l[keyspaces] {
		parents[keyspace.GetLabels()[keyspaceLabel]] = keyspace
	}
	drop(shards, "vitessshard", func(o metav1.Object) bool {
		name := shardNameOf(o)
		parent := parents[name.Keyspace]
		return lists(cluster, "orphanedKeyspaces", name.Keyspace) || parent != nil && lists(parent, "orphanedShards", name.Shard)
	})
	return notes
}
