package vitess

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

// clusterSpec is what Stagger reads of a VitessCluster's spec.
type clusterSpec struct {
	Images         componentImages
	UpdateStrategy struct{ Type string }
	Cells          []cellSpec
	Keyspaces      []struct {
		Name          string
		Images        componentImages
		Partitionings []partitioning
	}
}

// cellSpec is what Stagger reads of a cell in a VitessCluster.
type cellSpec struct {
	Name    string
	Gateway *gateway
}

func (c cellSpec) gateway() gateway { return ptr.Deref(c.Gateway, gateway{}) }

// gateway is what Stagger reads of a cell's gates in a VitessCluster.
type gateway struct {
	Replicas   *int32
	Autoscaler struct{ MaxReplicas int32 }
	Strategy   appsv1.DeploymentStrategy
	ExtraFlags map[string]string
	Lifecycle  corev1.Lifecycle

	TerminationGracePeriodSeconds int64
}

// losesCapacity reports whether gates would stop before their successors are ready, under the defaults of the operator and of
// Kubernetes.
func (g gateway) losesCapacity() bool {
	if g.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return true
	}
	const defaultReplicas = 2
	replicas := cmp.Or(g.Autoscaler.MaxReplicas, ptr.Deref(g.Replicas, defaultReplicas))
	quarter := new(intstr.FromString("25%"))
	rolling := ptr.Deref(g.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	rolling.MaxUnavailable = cmp.Or(rolling.MaxUnavailable, quarter)
	rolling.MaxSurge = cmp.Or(rolling.MaxSurge, quarter)
	return losesCapacity(&rolling, replicas)
}

// componentImages has a string for each component but mysqld, whose image is under the name of its flavor.
type componentImages map[string]json.RawMessage

func specOf(cluster *custom) clusterSpec {
	// The operator's schema has checked the types.
	spec, _ := rollout.Unpack[clusterSpec](rollout.Pack(cluster.Object["spec"]))
	return spec
}

func (s clusterSpec) updatesImmediately() bool { return s.UpdateStrategy.Type == "Immediate" }

// shardImages returns the images of a VitessShard.
func shardImages(object *custom) componentImages {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "images")
	images, _ := rollout.Unpack[componentImages](rollout.Pack(field))
	return images
}

// flavor returns the field that has the MySQL image, and that image.
func (c componentImages) flavor() (name, image string) {
	flavors, _ := rollout.Unpack[map[string]string](c["mysqld"])
	for _, name := range slices.Sorted(maps.Keys(flavors)) {
		return name, flavors[name]
	}
	return "mysql80Compatible", ""
}

func (c componentImages) of(server string) string {
	if server == "mysqld" {
		_, image := c.flavor()
		return image
	}
	image, _ := rollout.Unpack[string](c[server])
	return image
}

// imagesPatch returns the merge patch that gives components their images, or nil if they have them.
func (s clusterSpec) imagesPatch(images plan.Images) plan.Document {
	differing := componentImages{}
	for server, image := range images {
		if s.Images.of(server) == image {
			continue
		}
		differing[server] = rollout.Pack(image)
		if flavor, _ := s.Images.flavor(); server == "mysqld" {
			differing[server] = rollout.Pack(map[string]string{flavor: image})
		}
	}
	if len(differing) == 0 {
		return nil
	}
	return rollout.Pack(map[string]map[string]componentImages{"spec": {"images": differing}})
}

// ownImage returns the image that a keyspace sets for a server, if it does.
func (s clusterSpec) ownImage(keyspace, server string) string {
	for _, k := range s.Keyspaces {
		if k.Name == keyspace {
			return k.Images.of(server)
		}
	}
	return ""
}

// dropped names the keyspaces and cells that another spec lacks.
func (s clusterSpec) dropped(after clusterSpec) []string {
	kept := after.parts()
	return slices.DeleteFunc(s.parts(), func(part string) bool { return slices.Contains(kept, part) })
}

// parts names the keyspaces and the cells.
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
func (t tier) clusterPatch(cluster *custom) plan.Document {
	if t.spec.Patch == nil {
		return specOf(cluster).imagesPatch(t.spec.Images)
	}
	// A patch that doesn't apply is left for the API server to explain.
	after, err := patched(cluster, t.spec.Patch)
	if err == nil && jsonpatch.Equal(rollout.Pack(after.Object), rollout.Pack(cluster.Object)) {
		return nil
	}
	return t.spec.Patch
}

// patched returns a copy of an object with a JSON Patch or a merge patch applied.
func patched(object *custom, patch plan.Document) (*custom, error) {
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
	var after custom
	return &after, after.UnmarshalJSON(document)
}
