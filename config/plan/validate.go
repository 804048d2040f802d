package plan

import (
	"stagger.dev/stagger/config/strict"
)

// validate walks the decoded values beside the fields of the document, and refuses each mistake at its field. It also
// rewrites what has several spellings, such as 9:00 or sts/db, so that equal plans have equal digests.
func (p *Plan) validate(root strict.Field) {
	if p.APIVersion != APIVersion {
		root.Key("apiVersion").Refuse("%s is not known; use %s", strict.Quote(p.APIVersion), APIVersion)
	}
	CheckName(root.Key("name"), p.Name)
	for i := range p.Windows {
		p.Windows[i].validate(root.Key("windows").Index(i))
	}
	endpoints := unique{}
	for i, endpoint := range p.Notify {
		checkEndpoint(root.Key("notify").Index(i), endpoint)
		endpoints.add(root.Key("notify").Index(i), endpoint)
	}
	approvals := unique{}
	p.validateSteps(root.Key("steps"), approvals)
	p.validateTiers(root.Key("tiers"), approvals)
	p.validateCommand(root.Key("tiers"))
}

// validateTiers checks the tiers. approvals has the names of the approvals so far, which are unique in the whole plan.
func (p *Plan) validateTiers(at strict.Field, approvals unique) {
	if len(p.Tiers) == 0 {
		at.Refuse("needs at least one tier")
	}
	names := unique{}
	for i, tier := range p.Tiers {
		at := at.Index(i)
		CheckName(at.Key("name"), tier.Name)
		names.add(at.Key("name"), tier.Name)
		if at.Key("clusters").Written() && len(tier.Clusters) == 0 {
			at.Key("clusters").Refuse("is empty; leave it out to roll the tier in every cluster reached")
		}
		checkClusterTerms(at.Key("clusters"), tier.Clusters)
		checkPositive(at.Key("progressTimeout"), tier.ProgressTimeout)
		tier.validateKind(at, i == len(p.Tiers)-1)

		validateHolds(at.Key("before"), tier.Before, approvals)
		validateDuring(at.Key("during"), tier.During)
		validateHolds(at.Key("betweenUnits"), tier.BetweenUnits, approvals)
		validateHolds(at.Key("afterFirstWave"), tier.AfterFirstWave, approvals)
		validateHolds(at.Key("betweenWaves"), tier.BetweenWaves, approvals)
		validateHolds(at.Key("after"), tier.After, approvals)
	}
}

// validateKind checks the part of the tier that belongs to its kind. last says that no tier follows.
func (t Tier) validateKind(at strict.Field, last bool) {
	specFields.requireOne(at, t)
	t.checkVariables(at)
	for _, spec := range specFields.setIn(t) {
		spec.option.validate(at.Key(spec.key), last)
	}
}
