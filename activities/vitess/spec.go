package vitess

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// clusterSpec is what Stagger reads of a VitessCluster's spec.
type clusterSpec struct {
	Images         componentImages
	UpdateStrategy struct{ Type string }
	Cells          []struct {
		Name    string
		Gateway gateway
	}
	Keyspaces []struct {
		Name          string
		Images        componentImages
		Partitionings []partitioning
	}
}

// componentImages holds a string for each component but mysqld, whose image is under the name of its flavor.
type componentImages map[string]json.RawMessage

func specOf(cluster *unstructured.Unstructured) clusterSpec {
	// The operator's schema has checked the types.
	spec, _ := rollout.Unpack[clusterSpec](rollout.Pack(cluster.Object["spec"]))
	return spec
}

func shardImages(shard *unstructured.Unstructured) componentImages {
	field, _, _ := unstructured.NestedFieldNoCopy(shard.Object, "spec", "images")
	images, _ := rollout.Unpack[componentImages](rollout.Pack(field))
	return images
}

func (c componentImages) flavor() (name, image string) {
	flavors, _ := rollout.Unpack[map[string]string](c["mysqld"])
	for _, name := range slices.Sorted(maps.Keys(flavors)) {
		return name, flavors[name]
	}
	return "mysql80Compatible", ""
}

func (c componentImages) of(component string) string {
	if component == "mysqld" {
		_, image := c.flavor()
		return image
	}
	image, _ := rollout.Unpack[string](c[component])
	return image
}

// imagesPatch returns the merge patch that gives components their images, or nil if they have them.
func (s clusterSpec) imagesPatch(images plan.Images) plan.Document {
	differing := componentImages{}
	for component, image := range images {
		if s.Images.of(component) == image {
			continue
		}
		differing[component] = rollout.Pack(image)
		if flavor, _ := s.Images.flavor(); component == "mysqld" {
			differing[component] = rollout.Pack(map[string]string{flavor: image})
		}
	}
	if len(differing) == 0 {
		return nil
	}
	return rollout.Pack(map[string]map[string]componentImages{"spec": {"images": differing}})
}

// ownImage returns the image that a keyspace sets for a component, if it does.
func (s clusterSpec) ownImage(keyspace, component string) string {
	for _, k := range s.Keyspaces {
		if k.Name == keyspace {
			return k.Images.of(component)
		}
	}
	return ""
}

// dropped names the keyspaces and cells that another spec lacks.
func (s clusterSpec) dropped(after clusterSpec) []string {
	kept := after.parts()
	return slices.DeleteFunc(s.parts(), func(part string) bool { return slices.Contains(kept, part) })
}

func (s clusterSpec) parts() []string {
	var parts []string
	for _, keyspace := range s.Keyspaces {
		parts = append(parts, "keyspace "+keyspace.Name)
	}
	for _, cell := range s.Cells {
		parts = append(parts, "cell "+cell.Name)
	}
	return parts
}

// clusterPatch returns the plan's change to a VitessCluster, or nil if it has it already.
func (t *tier) clusterPatch(cluster *unstructured.Unstructured) plan.Document {
	if t.spec.Patch == nil {
		return specOf(cluster).imagesPatch(t.spec.Images)
	}
	// A patch that doesn't apply is left for the API server to explain.
	if after, err := patched(cluster, t.spec.Patch); err == nil && jsonpatch.Equal(rollout.Pack(after.Object), rollout.Pack(cluster.Object)) {
		return nil
	}
	return t.spec.Patch
}

func patched(object *unstructured.Unstructured, patch plan.Document) (*unstructured.Unstructured, error) {
	document := []byte(rollout.Pack(object.Object))
	operations, err := jsonpatch.DecodePatch(patch)
	if bytes.HasPrefix(bytes.TrimSpace(patch), []byte("[")) && err == nil {
		document, err = operations.Apply(document)
	} else {
		document, err = jsonpatch.MergePatch(document, patch)
	}
	if err != nil {
		return nil, err
	}
	var after unstructured.Unstructured
	return &after, after.UnmarshalJSON(document)
}

func (t *tier) immediate() *rollout.Failure {
	return rollout.Fail(t.clusterTarget().String(), "under updateStrategy Immediate the operator restarts tablets and gates together; "+
		`first run: kubectl -n %s patch %s --type merge -p '{"spec":{"updateStrategy":{"type":"External"}}}'`, t.namespace, t.clusterTarget())
}
