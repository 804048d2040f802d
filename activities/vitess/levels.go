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
