package vitess

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/vitess/shard"
)

// This file has what Stagger knows of vitess-operator.
//
// The operator hands a VitessCluster's spec down a hierarchy: to keyspaces, their shards and their pods, and to cells and
// their gates. Under updateStrategy External it withholds a change at each level. It marks the object as scheduled, applies
// the change once somebody has marked the object as released, and removes both marks in the same write.

// The operator's resources.
const (
	clusters  = "vitessclusters"
	cells     = "vitesscells"
	keyspaces = "vitesskeyspaces"
	shards    = "vitessshards"
)

// The operator's labels.
const (
	clusterLabel   = "planetscale.com/cluster"
	componentLabel = "planetscale.com/component"
	cellLabel      = "planetscale.com/cell"
	keyspaceLabel  = "planetscale.com/keyspace"
	shardLabel     = "planetscale.com/shard"
	poolLabel      = "planetscale.com/tablet-type"
	uidLabel       = "planetscale.com/tablet-uid"
)

// The operator's annotations.
const (
	scheduled = "rollout.planetscale.com/scheduled"
	released  = "rollout.planetscale.com/released"
	// cascade has the operator release a shard's pods by itself. Stagger never sets it.
	cascade      = "rollout.planetscale.com/cascade"
	drainStarted = "drain.planetscale.com/started"
	// comparedWith is the generation of its shard that a pod was last compared with, not the one that it runs.
	comparedWith = "planetscale.com/observed-shard-generation"
)

// custom is one of the operator's own objects.
type custom = unstructured.Unstructured

func operatorResource(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "planetscale.com", Version: "v2", Resource: resource}
}

func has(object metav1.Object, annotation string) bool {
	_, found := object.GetAnnotations()[annotation]
	return found
}

func isScheduled(object *custom) bool { return has(object, scheduled) }

// settled reports whether the operator has consumed any release of an object, and has been over its children since. Its
// other status fields are computed before the children are written, and prove nothing.
func settled(object *custom) bool {
	observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	return observed >= object.GetGeneration() && !has(object, released)
}

// firstUnsettled returns an object that is not settled, or nil.
func firstUnsettled(objects []*custom) *custom {
	for _, object := range objects {
		if !settled(object) {
			return object
		}
	}
	return nil
}

func keyspaceOf(object metav1.Object) string { return object.GetLabels()[keyspaceLabel] }

// labelledShard returns the shard of a pod or a VitessShard, with open ends spelled as the labels do: "x-80".
func labelledShard(object metav1.Object) shard.Name {
	own := object.GetLabels()
	return shard.Name{Keyspace: own[keyspaceLabel], Shard: own[shardLabel]}
}

// shardNameOf returns the name that Vitess has for a VitessShard: "-80".
func shardNameOf(object *custom) shard.Name {
	name, _, _ := unstructured.NestedString(object.Object, "spec", "name")
	return shard.Name{Keyspace: keyspaceOf(object), Shard: name}
}
