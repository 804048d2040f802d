package plan

import "stagger.dev/stagger/config/strict"

func (v *Vitess) validate(at strict.Field) {
	checkNamespace(at.Key("namespace"), v.Namespace)
	if v.Vtctld != "" {
		checkEndpoint(at.Key("vtctld"), withStandIns(v.Vtctld))
	}
	checkPositive(at.Key("maxParallelShards"), v.MaxParallelShards)
	checkPositive(at.Key("bufferCooldown"), v.BufferCooldown)
	plain := v.Tablets != nil || v.Gates != nil
	switch {
	case v.VitessCluster != "" && plain:
		at.Key("vitessCluster").Refuse("can't be combined with tablets or gates, which are for an installation with no operator")
	case v.VitessCluster != "":
		checkObjectName(at.Key("vitessCluster"), v.VitessCluster)
		at.AtMostOne(strict.If("images", len(v.Images) > 0), strict.If("patch", v.Patch != nil))
		v.Images.validate(at.Key("images"))
		checkPatch(at.Key("patch"), v.Patch)
	case v.Tablets == nil:
		at.Refuse("needs vitessCluster or, with no operator, tablets")
	default:
		v.validatePlain(at)
	}
}

func (v *Vitess) validatePlain(at strict.Field) {
	for _, key := range []string{"images", "patch"} {
		if at.Key(key).Written() {
			at.Key(key).Refuse("changes a vitessCluster; with no operator, put images under tablets and gates")
		}
	}
	v.Tablets.validate(at.Key("tablets"))
	if v.Gates != nil {
		v.Gates.validate(at.Key("gates"))
	}
}

func (w VitessWorkloads) validate(at strict.Field) {
	checkSelector(at.Key("selector"), w.Selector)
	w.Images.validate(at.Key("images"))
}
