package clusterapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoMachineIsGivenUpWhileNoneWouldBeCreated(t *testing.T) {
	type edit = func(*state)
	plane := func(wanted, running string) edit { return func(s *state) { s.setControlPlane(wanted, running) } }
	at := func(version string) edit { return plane(version, version) }
	skip := func(checks string) edit {
		return func(s *state) { s.deployment.Metadata.Annotations[skipChecksAnnotation] = checks }
	}
	skipOnSet := func(i int) edit {
		return func(s *state) { s.sets[i].Metadata.Annotations[skipChecksAnnotation] = allChecks }
	}
	noKubeadm := func(s *state) { s.deployment.Spec.Template.Spec.Bootstrap.ConfigRef.Kind = "TalosConfigTemplate" }
	v1beta1 := func(s *state) {
		s.deployment.Spec.Template.Spec.Bootstrap.ConfigRef = reference{APIVersion: "bootstrap.cluster.x-k8s.io/v1beta1", Kind: "KubeadmConfigTemplate"}
	}
	halfWay := func(s *state) {
		s.controlPlane = decode[controlPlane](t, `{"spec": {"version": "v1.35.0"}, "status": {"versions": [{"version": "v1.35.0"}, {"version": "v1.34.3"}]}}`)
	}
	topologyAt := func(version string) edit { return func(s *state) { s.cluster.Spec.Topology.Version = version } }
	for name, c := range map[string]struct {
		edits              []edit
		blockedBy, refusal string
	}{
		"the same version":              {},
		"another patch":                 {edits: []edit{at("v1.35.2")}},
		"no control plane":              {edits: []edit{at("")}},
		"a version with no patch":       {edits: []edit{plane("v1.35", "v1.35.4")}},
		"provisioning":                  {edits: []edit{plane("v1.35.0", "")}, blockedBy: "control plane of Cluster fleet/eu to reach version v1.35.0"},
		"upgrading":                     {edits: []edit{plane("v1.35.0", "v1.34.3")}, blockedBy: "to reach"},
		"upgrading, by its versions":    {edits: []edit{halfWay}, blockedBy: "to reach"},
		"upgrading to another build":    {edits: []edit{plane("v1.35.0+k3s2", "v1.35.0+k3s1")}, blockedBy: "to reach"},
		"upgrading, unchecked":          {edits: []edit{plane("v1.35.0", "v1.34.3"), skip(stableCheck)}},
		"about to upgrade":              {edits: []edit{topologyAt("v1.36.0")}, blockedBy: "to reach version v1.36.0"},
		"a topology at another patch":   {edits: []edit{topologyAt("v1.35.2"), at("v1.35.2")}, blockedBy: "to get version v1.35.2"},
		"ahead of the control plane":    {edits: []edit{at("v1.34.3"), noKubeadm}, refusal: kubeletSkewCheck},
		"three minors behind":           {edits: []edit{at("v1.38.0"), noKubeadm}},
		"four minors behind":            {edits: []edit{at("v1.39.0"), noKubeadm}, refusal: kubeletSkewCheck},
		"behind, with kubeadm":          {edits: []edit{at("v1.36.0")}, refusal: kubeadmSkewCheck},
		"behind, under v1beta1":         {edits: []edit{at("v1.36.0"), v1beta1}, refusal: kubeadmSkewCheck},
		"behind, with nothing to roll":  {edits: []edit{at("v1.36.0"), (*state).finish}},
		"behind, unchecked":             {edits: []edit{at("v1.36.0"), skip(stableCheck + ", " + kubeadmSkewCheck)}},
		"behind, another check skipped": {edits: []edit{at("v1.36.0"), skip(stableCheck)}, refusal: kubeadmSkewCheck},
		"skipped on the new set":        {edits: []edit{at("v1.36.0"), skipOnSet(1)}},
		"skipped on the old set":        {edits: []edit{at("v1.36.0"), skipOnSet(0)}, refusal: kubeadmSkewCheck},
	} {
		t.Run(name, func(t *testing.T) {
			s := upgrade(t)
			for _, edit := range c.edits {
				edit(&s)
			}
			group := judged(t, s, goal{})
			requireSays(t, group.Members[0].BlockedBy, c.blockedBy)
			requireSays(t, group.Refusal, c.refusal)
			assert.Equal(t, c.blockedBy != "", len(group.Warnings) == 1)
		})
	}
}
