package clusterapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
)

// A MachineSet creates no machine until its preflight checks pass. It runs them only once it lacks one, which is too late
// for the machine that was given up. So this file foresees them, from the objects that they read.

// The checks, as the annotation that skips them names them.
const (
	allChecks         = "All"
	stableCheck       = "ControlPlaneIsStable"
	kubeletSkewCheck  = "KubernetesVersionSkew"
	kubeadmSkewCheck  = "KubeadmVersionSkew"
	topologySkewCheck = "ControlPlaneVersionSkew"
)

// maxKubeletSkew is how many minor versions a kubelet may be behind its control plane.
const maxKubeletSkew = 3

// controlPlane has the fields that Cluster API's contract gives a control plane of any kind.
type controlPlane struct {
	Spec struct {
		Version string `json:"version"`
	} `json:"spec"`
	Status struct {
		// Version is the lowest that runs. Newer providers list all in Versions.
		Version  string `json:"version"`
		Versions []struct {
			Version string `json:"version"`
		} `json:"versions"`
	} `json:"status"`
}

// settled reports whether the control plane has been provisioned, and none of it is behind the version that it is asked for.
func (c controlPlane) settled() bool {
	for _, running := range c.Status.Versions {
		if isBehind(running.Version, c.Spec.Version) {
			return false
		}
	}
	return len(c.Status.Versions) > 0 || !isBehind(c.Status.Version, c.Spec.Version)
}

// isBehind compares Kubernetes versions. Another build of the same release is behind too, as is a version that can't be read.
func isBehind(running, wanted string) bool {
	have, haveErr := version.Parse(running)
	want, wantErr := version.Parse(wanted)
	if haveErr != nil || wantErr != nil {
		return running != wanted
	}
	otherBuild := want.BuildMetadata() != "" && want.BuildMetadata() != have.BuildMetadata()
	rebuilt := otherBuild && have.EqualTo(want)
	return have.LessThan(want) || rebuilt
}

// runs reports whether a check applies to the deployment's next machine. None does without a control plane that has a version.
func (s state) runs(check string) bool {
	skipped := s.deployment.Metadata.Annotations[skipChecksAnnotation]
	for _, set := range s.sets {
		if revision(set.Metadata) == revision(s.deployment.Metadata) {
			skipped = cmp.Or(skipped, set.Metadata.Annotations[skipChecksAnnotation])
		}
	}
	skips := slices.ContainsFunc(strings.Split(skipped, ","), func(name string) bool {
		name = strings.TrimSpace(name)
		return name == check || name == allChecks
	})
	return s.controlPlane.Spec.Version != "" && !skips
}

// controlPlaneWait is what to wait for while the control plane is being provisioned or upgraded, or is about to be.
func (s state) controlPlaneWait() string {
	if !s.runs(stableCheck) {
		return ""
	}
	return s.controlPlaneUpgrade()
}

// controlPlaneUpgrade is controlPlaneWait, whether or not the check is skipped.
func (s state) controlPlaneUpgrade() string {
	wanted := s.controlPlane.Spec.Version
	switch {
	case wanted == "":
		return ""
	case s.upgradeIsPending():
		wanted = s.cluster.Spec.Topology.Version
	case s.controlPlane.settled():
		return ""
	}
	return fmt.Sprintf("the control plane of %s to reach version %s", s.cluster, wanted)
}

// versionWait is what to wait for while a Cluster with a topology has a control plane at another version than the deployment's.
func (s state) versionWait() string {
	wanted, own := s.controlPlane.Spec.Version, s.deployment.Spec.Template.Spec.Version
	applies := s.cluster.Spec.Topology.Version != "" && own != "" && s.runs(topologySkewCheck)
	if !applies || own == wanted {
		return ""
	}
	return fmt.Sprintf("%s to get version %s, which its control plane has", s.id(), wanted)
}

// skew says why Cluster API would create no machine of a Kubernetes version under the present control plane, or returns "".
func (s state) skew(kubernetes string) string {
	own, ownErr := version.Parse(kubernetes)
	plane, planeErr := version.Parse(s.controlPlane.Spec.Version)
	if ownErr != nil || planeErr != nil {
		return ""
	}
	kubeadm := schema.GroupKind{Group: "bootstrap." + apiGroup, Kind: "KubeadmConfigTemplate"}
	usesKubeadm := s.deployment.Spec.Template.Spec.Bootstrap.ConfigRef.groupKind() == kubeadm
	outsideKubeletSkew := own.Minor() > plane.Minor() || own.Minor()+maxKubeletSkew < plane.Minor()
	var check string
	switch {
	case outsideKubeletSkew && s.runs(kubeletSkewCheck):
		check = kubeletSkewCheck
	case usesKubeadm && own.Minor() != plane.Minor() && s.runs(kubeadmSkewCheck):
		check = kubeadmSkewCheck
	default:
		return ""
	}
	return fmt.Sprintf("Cluster API creates no machine of version %s while the control plane is at %s (its preflight check %s)",
		kubernetes, s.controlPlane.Spec.Version, check)
}
