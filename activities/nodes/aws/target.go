package aws

import (
	"fmt"
	"slices"
	"strconv"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A target is what a goal asks of a group.
type target struct {
	// spelled is the version that the group is to name, and source what instances are to be launched from.
	spelled string
	source  source
	// ours says that it is for Stagger to make the group launch that.
	ours                 bool
	revert, irreversible string

	// baseline is nil until the group is prepared. served is its account of the target groups.
	baseline *pool.Baseline
	served   []service
	// local has the target groups that stand for a Service with a local traffic policy, by their ARNs.
	local map[string]localTraffic
}

// earlier is what a rollback needs.
type earlier struct {
	// Spelled is the version as the group named it, and Launched what that meant.
	Spelled  string `json:"spelled,omitempty"`
	Launched source `json:"launched"`
	// Ran lists what the outdated instances were launched from.
	Ran []source `json:"ran,omitempty"`
	// Overridden says that an instance type's own template or image was among the causes.
	Overridden bool `json:"overridden,omitempty"`
	// Served has an entry for each target group. A baseline that an earlier release has stored has none.
	Served []service `json:"served,omitempty"`
}

// aim returns the target of the request's goal.
func (g *asg) aim(scope pool.Scope, baseline *pool.Baseline) (target, error) {
	version := scope.Pool.AWS.LaunchTemplateVersion
	undo := scope.Request.Goal.Undo
	switch {
	case baseline == nil && undo:
		return g.forward(""), nil
	case baseline == nil:
		return g.forward(version), nil
	}
	before, err := rollout.Unpack[earlier](baseline.Earlier)
	t := g.forward(version)
	if undo {
		t = g.backward(version, baseline, before)
	}
	t.baseline, t.served = baseline, before.Served
	return t, err
}

// forward returns the target of the rollout: the plan's version, or else what the group launches anyway.
func (g *asg) forward(version string) target {
	if version == "" || g.template() == nil {
		return target{source: g.launches()}
	}
	return target{spelled: version, source: g.resolve(g.template(), version), ours: true}
}

// earlier describes the group for a rollback from a target.
func (g *asg) earlier(t target) earlier {
	before := earlier{Spelled: g.spelled(), Launched: g.launches()}
	for _, instance := range g.Instances {
		if !counts(instance) || !g.outdated(instance, t) {
			continue
		}
		if _, has := g.overrideFor(instance); has || g.lacksImage(instance) {
			before.Overridden = true
		} else if !slices.Contains(before.Ran, g.sourceOf(instance)) {
			before.Ran = append(before.Ran, g.sourceOf(instance))
		}
	}
	return before
}

// backward returns the target of a rollback: what the replaced instances ran. Stagger puts the version back only if the
// plan names one. Otherwise the change was somebody else's, and so is its revert.
func (g *asg) backward(version string, baseline *pool.Baseline, before earlier) target {
	t := target{source: before.Launched, spelled: before.Spelled, ours: version != "" && g.template() != nil}
	// An alias that has moved on since can't be used again.
	if t.ours && g.resolve(g.template(), before.Spelled) != before.Launched {
		t.spelled = strconv.Itoa(before.Launched.Version)
	}
	if g.touched(baseline, before) {
		t = before.towardInstances(t)
	}
	if !t.ours && t.irreversible == "" && g.launches() != t.source {
		t.revert = fmt.Sprintf("somebody to make the Auto Scaling group %s launch from %s again", g.name, t.source)
	}
	return t
}

// touched reports whether the rollout has got as far as the group's instances.
func (g *asg) touched(baseline *pool.Baseline, before earlier) bool {
	launched := len(g.launchedSince(baseline)) > 0
	removed := slices.ContainsFunc(baseline.Outdated, func(id string) bool { return !g.serves(id) })
	// Removing the last new instance must not undo the rollback, and point the group at the new version again.
	rolledBack := len(before.Ran) == 1 && g.launches() == before.Ran[0]
	return launched || removed || rolledBack
}

// launchedSince lists the instances that the rollout has brought about.
func (g *asg) launchedSince(baseline *pool.Baseline) (ids []string) {
	for _, instance := range g.Instances {
		if id := sdk.ToString(instance.InstanceId); counts(instance) && !baseline.Has(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// towardInstances turns a target from what the group launched to what its outdated instances ran, where the two differ.
func (e earlier) towardInstances(t target) target {
	switch {
	case e.Overridden:
		t.irreversible = "an instance type has a launch template or an image of its own, which Stagger doesn't change"
	case slices.Contains(e.Ran, e.Launched):
		// The target is right as it is.
	case len(e.Ran) == 0:
		t.irreversible = "its nodes were replaced for their age, and have no earlier version"
	case len(e.Ran) > 1 || e.Ran[0] == source{}:
		t.irreversible = "its instances had no one earlier version that AWS can name"
	case t.ours && e.Ran[0].Template == e.Launched.Template:
		t.source = e.Ran[0]
		t.spelled = strconv.Itoa(e.Ran[0].Version)
	default:
		t.source = e.Ran[0]
		t.ours = false
	}
	return t
}
