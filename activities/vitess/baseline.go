package vitess

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/kube/changes"
	"stagger.dev/stagger/rollout"
)

// baseline is an entry of the rollback record: what the operator had handed on before a change was made or adopted.
//
// A release names no revision, so in a rollback it could hand on an edit that no preflight has seen. A rollback therefore
// releases only what has departed from the baseline, and restarts no pod of it unless that has brought it back.
type baseline struct {
	// Specs has a digest of each keyspace, shard, cell and control Deployment. It is empty for a keyspace that was
	// already ahead of one of its shards.
	Specs map[types.UID]string `json:"specs"`
	// Programs has one of each control Deployment's images and flags. The operator merges the rest of a template, so that
	// may never be the same again.
	Programs map[types.UID]string `json:"programs"`
	// Outdated has the tablet pods that were behind their shard.
	Outdated map[types.UID]bool `json:"outdated,omitempty"`
}

func (t *tier) baselines() (entries kube.Entries[baseline], prefix string) {
	return kube.EntriesOf[baseline](t.cluster.Record(t.Owner)), "baselines/" + t.clusterTarget().Key() + "/"
}

func (t *tier) recordBaseline(ctx context.Context, in *installation, step changes.Operation) error {
	entries, prefix := t.baselines()
	_, err := entries.Put(ctx, prefix+strconv.Itoa(step.Index), in.baseline())
	return err
}

func (in *installation) baseline() baseline {
	b := baseline{Specs: map[types.UID]string{}, Programs: map[types.UID]string{}, Outdated: map[types.UID]bool{}}
	for _, object := range slices.Concat(in.levels[keyspaces], in.levels[shards], in.levels[cells]) {
		b.Specs[object.GetUID()] = heldDigest(object)
	}
	for _, keyspace := range in.levels[keyspaces] {
		if slices.ContainsFunc(in.shardsOf(keyspace), func(shard metav1.Object) bool { return has(shard, scheduled) }) {
			b.Specs[keyspace.GetUID()] = ""
		}
	}
	for _, s := range in.control {
		b.Specs[s.Object.GetUID()], b.Programs[s.Object.GetUID()] = heldDigest(s.Object), s.program()
	}
	for _, pod := range in.tabletPods {
		if has(pod, scheduled) {
			b.Outdated[pod.UID] = true
		}
	}
	return b
}

// readBaseline goes back as far as the rollback does, which includes the plans that this one replaced.
func (t *tier) readBaseline(ctx context.Context, history changes.History) (baseline, error) {
	entries, prefix := t.baselines()
	recorded, err := entries.List(ctx, prefix)
	merged := baseline{Specs: map[types.UID]string{}, Programs: map[types.UID]string{}}
	for _, entry := range slices.Backward(history.Entries) {
		if b, found := recorded[prefix+strconv.Itoa(entry.Index)]; found && history.AnswersFor(entry) {
			maps.Copy(merged.Specs, b.Specs)
			maps.Copy(merged.Programs, b.Programs)
			merged.Outdated = b.Outdated
		}
	}
	return merged, err
}

// heldDigest leaves out the fields that the operator hands on with no release.
func heldDigest(object metav1.Object) string {
	custom, ok := object.(*unstructured.Unstructured)
	if !ok {
		return changes.Fingerprint(object)
	}
	without := func(value any, names ...string) map[string]any {
		fields, _ := value.(map[string]any)
		fields = maps.Clone(fields)
		for _, name := range names {
			delete(fields, name)
		}
		return fields
	}
	spec := without(custom.Object["spec"], "annotations", "turndownPolicy", "updateStrategy")
	if gateway := spec["gateway"]; gateway != nil {
		spec["gateway"] = without(gateway, "replicas")
	}
	return digestOf(spec)
}

func (s *service) program() string {
	var words []string
	if own := containerNamed(s.Template.Spec.Containers, s.Object.GetLabels()[componentLabel]); own != nil {
		words = slices.Concat([]string{own.Image}, own.Command, own.Args)
	}
	return digestOf(words)
}

func digestOf[T any](value T) string { return fmt.Sprintf("%.8x", sha256.Sum256(rollout.Pack(value))) }

// departed is false for an object that has been created since.
func (b baseline) departed(object metav1.Object) bool {
	before, known := b.Specs[object.GetUID()]
	return known && before != heldDigest(object)
}

// due reports whether the operator holds a change for an object that is to be released.
func (in *installation) due(object metav1.Object) bool {
	return has(object, scheduled) && (in.before == nil || in.before.departed(object))
}

func (in *installation) shardsOf(keyspace metav1.Object) []metav1.Object {
	name := keyspace.GetLabels()[keyspaceLabel]
	return slices.DeleteFunc(slices.Clone(in.levels[shards]), func(shard metav1.Object) bool { return shard.GetLabels()[keyspaceLabel] != name })
}

// stray names something that has been handed all there is, and is still not as it was. A keyspace shows that before any
// of its shards is released.
func (in *installation) stray() string {
	for _, keyspace := range in.levels[keyspaces] {
		if !settled(keyspace) || has(keyspace, scheduled) {
			return ""
		}
	}
	for _, keyspace := range in.levels[keyspaces] {
		if in.before.Specs[keyspace.GetUID()] != "" && slices.ContainsFunc(in.shardsOf(keyspace), in.before.departed) {
			return "keyspace " + keyspace.GetLabels()[keyspaceLabel]
		}
	}
	for _, object := range in.levels[shards] {
		if settled(object) && !has(object, scheduled) && in.before.departed(object) {
			return "shard " + shardNameOf(object).String()
		}
	}
	for _, s := range slices.Concat(in.gates, in.control) {
		if s.stray && !s.ignored {
			return s.Target.String()
		}
	}
	return ""
}
