package aws

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/rollout"
)

// A source is what an instance is launched from, with aliases resolved. The zero value is none that AWS still knows.
type source struct {
	Template      string `json:"template,omitempty"`
	Version       int    `json:"version,omitempty"`
	Configuration string `json:"configuration,omitempty"`
}

func (s source) String() string {
	switch {
	case s.Template != "":
		return fmt.Sprintf("version %d of launch template %s", s.Version, s.Template)
	case s.Configuration != "":
		return "launch configuration " + s.Configuration
	}
	return "a launch configuration that has been deleted"
}

// earlier is what a rollback needs.
type earlier struct {
	// Spelled is the version as the group named it, and Launched what that meant.
	Spelled  string `json:"spelled,omitempty"`
	Launched source `json:"launched"`
	// Ran lists what the outdated instances were launched from.
	Ran []source `json:"ran,omitempty"`
	// Overridden says that an instance type's own template was among the causes.
	Overridden bool `json:"overridden,omitempty"`
}

// A target is what a goal asks of a group.
type target struct {
	// spelled is the version that the group is to name, and source what instances are to be launched from.
	spelled string
	source  source
	// ours says that it is for Stagger to make the group launch that.
	ours                 bool
	revert, irreversible string
}

// template returns the group's main template, or nil if it has a launch configuration.
func (g *asg) template() *types.LaunchTemplateSpecification {
	if g.LaunchTemplate == nil && g.MixedInstancesPolicy != nil && g.MixedInstancesPolicy.LaunchTemplate != nil {
		return g.MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification
	}
	return g.LaunchTemplate
}

func (g *asg) overrides() []types.LaunchTemplateOverrides {
	if g.MixedInstancesPolicy == nil || g.MixedInstancesPolicy.LaunchTemplate == nil {
		return nil
	}
	return g.MixedInstancesPolicy.LaunchTemplate.Overrides
}

func (g *asg) specifications() []*types.LaunchTemplateSpecification {
	all := []*types.LaunchTemplateSpecification{g.template()}
	for _, override := range g.overrides() {
		all = append(all, override.LaunchTemplateSpecification)
	}
	return slices.DeleteFunc(all, func(s *types.LaunchTemplateSpecification) bool { return s == nil })
}

func templateKey(s *types.LaunchTemplateSpecification) string {
	return cmp.Or(sdk.ToString(s.LaunchTemplateId), sdk.ToString(s.LaunchTemplateName))
}

// resolve turns a version into a number. Compared as text, $Latest would make every fresh instance look outdated.
func (g *asg) resolve(specification *types.LaunchTemplateSpecification, version string) source {
	template := g.templates[templateKey(specification)]
	s := source{Template: cmp.Or(sdk.ToString(template.LaunchTemplateId), templateKey(specification))}
	switch version {
	case "$Latest":
		s.Version = int(sdk.ToInt64(template.LatestVersionNumber))
	case "$Default", "":
		s.Version = int(sdk.ToInt64(template.DefaultVersionNumber))
	default:
		s.Version, _ = strconv.Atoi(version)
	}
	return s
}

func (g *asg) sourceFrom(specification *types.LaunchTemplateSpecification, configuration *string) source {
	if specification == nil {
		return source{Configuration: sdk.ToString(configuration)}
	}
	return g.resolve(specification, sdk.ToString(specification.Version))
}

// launches is what the group launches from now.
func (g *asg) launches() source { return g.sourceFrom(g.template(), g.LaunchConfigurationName) }

func (g *asg) spelled() string {
	if g.template() == nil {
		return ""
	}
	return cmp.Or(sdk.ToString(g.template().Version), "$Default")
}

func (g *asg) sourceOf(instance types.Instance) source {
	return g.sourceFrom(instance.LaunchTemplate, instance.LaunchConfigurationName)
}

// own returns what an instance's type is to be launched from, if that has a template of its own. An override that
// selects types by their attributes names none, so it stands for any instance of its template.
func (g *asg) own(instance types.Instance) (source, bool) {
	for _, override := range g.overrides() {
		if override.LaunchTemplateSpecification == nil {
			continue
		}
		s := g.sourceFrom(override.LaunchTemplateSpecification, nil)
		if sdk.ToString(override.InstanceType) == sdk.ToString(instance.InstanceType) || override.InstanceType == nil && s.Template == g.sourceOf(instance).Template {
			return s, true
		}
	}
	return source{}, false
}

func (g *asg) outdated(instance types.Instance, t target) bool {
	if own, has := g.own(instance); has {
		return g.sourceOf(instance) != own
	}
	return g.sourceOf(instance) != t.source
}

// fingerprint changes whenever the target does, for any instance type.
func (g *asg) fingerprint(t target) string {
	sources := []string{t.source.String()}
	for _, override := range g.overrides() {
		if override.LaunchTemplateSpecification != nil {
			sources = append(sources, g.sourceFrom(override.LaunchTemplateSpecification, nil).String())
		}
	}
	return strings.Join(slices.Compact(sources), " and ")
}

// forward is the plan's version, or else what the group launches anyway.
func (g *asg) forward(version string) target {
	if version == "" || g.template() == nil {
		return target{source: g.launches()}
	}
	return target{spelled: version, source: g.resolve(g.template(), version), ours: true}
}

func (g *asg) earlier(t target) earlier {
	e := earlier{Spelled: g.spelled(), Launched: g.launches()}
	for _, instance := range g.Instances {
		if !counts(instance) || !g.outdated(instance, t) {
			continue
		}
		if _, has := g.own(instance); has {
			e.Overridden = true
		} else if !slices.Contains(e.Ran, g.sourceOf(instance)) {
			e.Ran = append(e.Ran, g.sourceOf(instance))
		}
	}
	return e
}

// backward is what the replaced instances ran. Stagger puts the version back only if the plan names one: otherwise the
// change was somebody else's, and so is its revert.
func (g *asg) backward(version string, baseline *pool.Baseline) (target, error) {
	e, err := rollout.Unpack[earlier](baseline.Earlier)
	t := target{source: e.Launched, spelled: e.Spelled, ours: version != "" && g.template() != nil}
	if t.ours && g.resolve(g.template(), e.Spelled) != e.Launched {
		t.spelled = strconv.Itoa(e.Launched.Version)
	}
	launchedSince := slices.ContainsFunc(g.Instances, func(i types.Instance) bool { return counts(i) && !baseline.Has(sdk.ToString(i.InstanceId)) })
	touched := launchedSince || slices.ContainsFunc(baseline.Outdated, func(id string) bool { return !g.serves(id) })
	// Removing the last new instance must not undo the rollback, and point the group at the new version again.
	touched = touched || len(e.Ran) == 1 && g.launches() == e.Ran[0]
	switch {
	case !touched:
	case e.Overridden:
		t.irreversible = "an instance type has a launch template of its own, which Stagger doesn't change"
	case slices.Contains(e.Ran, e.Launched):
	case len(e.Ran) == 0:
		t.irreversible = "its nodes were replaced for their age, and have no earlier version"
	case len(e.Ran) > 1 || e.Ran[0] == source{}:
		t.irreversible = "its instances had no one earlier version that AWS can name"
	case t.ours && e.Ran[0].Template == e.Launched.Template:
		t.source, t.spelled = e.Ran[0], strconv.Itoa(e.Ran[0].Version)
	default:
		t.source, t.ours = e.Ran[0], false
	}
	if !t.ours && t.irreversible == "" && g.launches() != t.source {
		t.revert = fmt.Sprintf("somebody to make the Auto Scaling group %s launch from %s again", g.name, t.source)
	}
	return t, err
}
