package clouds

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// page returns the part of a list that a request's token asks for.
func page(form url.Values, name string, items []string) string {
	first, _ := strconv.Atoi(form.Get("NextToken"))
	part := element(name, items[min(first, len(items)):min(first+pageSize, len(items))]...)
	if first+pageSize < len(items) {
		return part + text("NextToken", first+pageSize)
	}
	return part
}

// describeTemplates fails as a whole if one of the templates is missing.
func (a *AWS) describeTemplates(form url.Values) (string, *apiError) {
	var items []string
	for _, key := range append(numbered(form, "LaunchTemplateName"), numbered(form, "LaunchTemplateId")...) {
		group := a.group(strings.TrimPrefix(key, templatePrefix))
		if group == nil {
			return "", &apiError{"InvalidLaunchTemplateId.NotFound", "The launch template does not exist"}
		}
		items = append(items, element("item", text("launchTemplateId", templatePrefix+group.Name), text("launchTemplateName", group.Name),
			text("defaultVersionNumber", group.Default), text("latestVersionNumber", group.Latest)))
	}
	return element("launchTemplates", items...), nil
}

func hook(name, transition string) string {
	if name == "" {
		return ""
	}
	return element("member", text("LifecycleHookName", name), text("LifecycleTransition", "autoscaling:EC2_INSTANCE_"+transition))
}

func (a *AWS) describeGroups(form url.Values) string {
	names := members(form, "AutoScalingGroupNames")
	var found []string
	for _, group := range a.groups {
		named := len(names) == 0 || slices.Contains(names, group.Name)
		if named && group.passes(form) {
			found = append(found, group.xml())
		}
	}
	return page(form, "AutoScalingGroups", found)
}

// passes reports whether the group has the tags that a request filters by.
func (g *Group) passes(form url.Values) bool {
	for i := 1; form.Has(fmt.Sprintf("Filters.member.%d.Name", i)); i++ {
		filter := fmt.Sprintf("Filters.member.%d.", i)
		key, byTag := strings.CutPrefix(form.Get(filter+"Name"), "tag:")
		if value, tagged := g.Tags[key]; !byTag || !tagged || !slices.Contains(members(form, filter+"Values"), value) {
			return false
		}
	}
	return true
}

func (g *Group) xml() string {
	var zones, instances, suspended, tags, targets string
	for _, zone := range g.Zones {
		zones += text("member", zone)
	}
	for _, i := range g.listed() {
		instances += element("member", text("InstanceId", i.ID), text("AvailabilityZone", i.Zone), text("InstanceType", i.Type),
			text("LifecycleState", i.State), text("HealthStatus", "Healthy"), text("ImageId", i.Image),
			cmp.Or(text("LaunchConfigurationName", i.LaunchConfiguration), g.template("LaunchTemplate", strconv.Itoa(i.Version))))
	}
	for _, process := range g.Suspended {
		suspended += element("member", text("ProcessName", process))
	}
	for key, value := range g.Tags {
		tags += element("member", text("Key", key), text("Value", value))
	}
	if g.TargetGroup {
		targets = text("member", g.targetGroupARN())
	}
	return element("member", text("AutoScalingGroupName", g.Name), text("AutoScalingGroupARN", g.ARN), g.source(),
		text("MinSize", g.Min), text("MaxSize", g.Max), text("DesiredCapacity", g.Desired),
		element("AvailabilityZones", zones), element("Instances", instances), element("SuspendedProcesses", suspended),
		element("Tags", tags), element("TargetGroupARNs", targets))
}

func (g *Group) source() string {
	const specification = "LaunchTemplateSpecification"
	if !g.Mixed {
		return cmp.Or(text("LaunchConfigurationName", g.LaunchConfiguration), g.template("LaunchTemplate", g.Version))
	}
	first := text("InstanceType", FirstType) + text("ImageId", g.Image)
	second := text("InstanceType", SecondType) + text("ImageId", g.Image)
	if g.Override != "" {
		second += g.template(specification, g.Override)
	}
	return element("MixedInstancesPolicy", element("LaunchTemplate", g.template(specification, g.Version),
		element("Overrides", element("member", first), element("member", second))))
}

func (g *Group) template(name, version string) string {
	return element(name, text("LaunchTemplateId", templatePrefix+g.Name), text("LaunchTemplateName", g.Name), text("Version", version))
}
