package plan

import (
	"maps"
	"slices"

	"stagger.dev/stagger/config/strict"
)

func (v *Vitess) validate(at strict.Field, _ bool) {
	checkNamespace(at.Key("namespace"), v.Namespace)
	VitessDrain{Vtctld: v.Vtctld, BufferCooldown: v.BufferCooldown, MaxReplicationLag: v.MaxReplicationLag}.validate(at)
	checkPositive(at.Key("maxParallelShards"), v.MaxParallelShards)
	namesWorkloads := v.Tablets != nil || v.Gates != nil || v.Control != nil
	switch {
	case v.VitessCluster != "" && namesWorkloads:
		at.Key("vitessCluster").Refuse("can't be combined with tablets, control or gates, which are for an installation with no operator")
	case v.VitessCluster != "":
		v.validateCluster(at)
	case v.Tablets == nil:
		at.Refuse("needs vitessCluster or, with no operator, tablets")
	default:
		v.validatePlain(at)
	}
}

// validateCluster checks a tier that rolls a VitessCluster of vitess-operator.
func (v *Vitess) validateCluster(at strict.Field) {
	checkObjectName(at.Key("vitessCluster"), v.VitessCluster)
	at.AtMostOne(strict.If("images", len(v.Images) > 0), strict.If("patch", v.Patch != nil), strict.If("expect", v.Expect != nil))
	checkComponents(at.Key("images"), v.Images)
	checkPatch(at.Key("patch"), v.Patch)
	if v.Expect != nil {
		checkComponents(at.Key("expect").Key("images"), v.Expect.Images)
	}
}

// checkComponents checks images whose keys are a VitessCluster's components, not containers.
func checkComponents(at strict.Field, images Images) {
	images.validate(at)
	components := []string{"mysqld", "mysqldExporter", "vtadmin", "vtbackup", "vtctld", "vtgate", "vtorc", "vttablet"}
	for _, name := range slices.Sorted(maps.Keys(images)) {
		if !slices.Contains(components, name) {
			at.Key(name).Refuse("is not a component of a VitessCluster; %s", strict.Hint(name, components))
		}
	}
}

// validatePlain checks a tier that rolls plain workloads, with no operator.
func (v *Vitess) validatePlain(at strict.Field) {
	for _, key := range []string{"images", "patch"} {
		if at.Key(key).Written() {
			at.Key(key).Refuse("changes a vitessCluster; with no operator, put images under tablets and gates")
		}
	}
	if v.Expect != nil {
		v.Expect.Images.validate(at.Key("expect").Key("images"))
	}
	v.Tablets.validate(at.Key("tablets"), v.Expect)
	v.Control.validate(at.Key("control"), v.Expect)
	v.Gates.validate(at.Key("gates"), v.Expect)
}

func (w *VitessWorkloads) validate(at strict.Field, expect *Expect) {
	if w == nil {
		return
	}
	checkSelector(at.Key("selector"), w.Selector)
	w.Images.validate(at.Key("images"))
	if expect != nil && len(w.Images) > 0 {
		at.Key("images").Refuse("can't be combined with expect; keep only one")
	}
}

func (d VitessDrain) validate(at strict.Field) {
	if d.Vtctld != "" {
		checkEndpoint(at.Key("vtctld"), withStandIns(d.Vtctld))
	}
	checkPositive(at.Key("bufferCooldown"), d.BufferCooldown)
	checkPositive(at.Key("maxReplicationLag"), d.MaxReplicationLag)
}
