package clouds

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// pageSize is far below AWS's, so that any search by tags needs paging.
	pageSize       = 1
	templatePrefix = "lt-"
	targetPrefix   = "arn:aws:elasticloadbalancing:us-west-2:111122223333:targetgroup/"
	mixedTemplate  = "MixedInstancesPolicy.LaunchTemplate."
)

func (a *AWS) perform(call Call) (string, *apiError) {
	form := call.Form
	switch call.Action {
	case "AssumeRole":
		return element("Credentials", text("AccessKeyId", RoleKey), text("SecretAccessKey", "role-secret"),
			text("SessionToken", "role-token"), text("Expiration", "2100-01-01T00:00:00Z")), nil
	case "DescribeAutoScalingGroups":
		return a.describeGroups(form), nil
	case "DescribeLaunchTemplates":
		return a.describeTemplate(form)
	case "TerminateInstanceInAutoScalingGroup":
		return "", a.terminate(form.Get("InstanceId"), form.Get("ShouldDecrementDesiredCapacity") == "true")
	case "DescribeTargetHealth", "DeregisterTargets", "RegisterTargets":
		return a.target(call.Action, form.Get("Targets.member.1.Id"))
	}
	group := a.group(form.Get("AutoScalingGroupName"))
	if group == nil {
		return "", invalid("AutoScalingGroup name not found")
	}
	return group.perform(call.Action, form)
}

func (g *Group) perform(action string, form url.Values) (string, *apiError) {
	processes := members(form, "ScalingProcesses")
	if len(processes) == 0 {
		processes = []string{"Launch", "Terminate", "AZRebalance", "HealthCheck", "ReplaceUnhealthy"}
	}
	switch action {
	case "UpdateAutoScalingGroup":
		return "", g.update(form)
	case "SuspendProcesses":
		g.Suspended = slices.Compact(slices.Sorted(slices.Values(append(processes, g.Suspended...))))
	case "ResumeProcesses":
		g.Suspended = slices.DeleteFunc(g.Suspended, func(p string) bool { return slices.Contains(processes, p) })
	case "DescribeInstanceRefreshes":
		if g.Refreshing {
			return element("InstanceRefreshes", element("member", text("InstanceRefreshId", "refresh-1"), text("Status", "InProgress"))), nil
		}
	case "DescribeScalingActivities":
		if g.lastFailure != "" {
			return element("Activities", element("member", text("StatusCode", "Failed"), text("StatusMessage", g.lastFailure))), nil
		}
	default:
		return "", &apiError{"InvalidAction", action + " is not simulated"}
	}
	return "", nil
}

func (g *Group) update(form url.Values) *apiError {
	next := *g
	for name, field := range map[string]*int{"MinSize": &next.Min, "MaxSize": &next.Max, "DesiredCapacity": &next.Desired} {
		if form.Has(name) {
			*field, _ = strconv.Atoi(form.Get(name))
		}
	}
	if !form.Has("DesiredCapacity") {
		next.Desired = min(next.Desired, next.Max)
	}
	for prefix, mixed := range map[string]bool{"LaunchTemplate.": false, mixedTemplate + "LaunchTemplateSpecification.": true} {
		if !form.Has(prefix + "Version") {
			continue
		}
		if form.Has(prefix+"LaunchTemplateId") == form.Has(prefix+"LaunchTemplateName") {
			return invalid("Valid requests must contain either launchTemplateId or LaunchTemplateName")
		}
		next.Version = form.Get(prefix + "Version")
		next.Mixed = mixed
		next.Override = form.Get(mixedTemplate + "Overrides.member.2.LaunchTemplateSpecification.Version")
	}
	switch {
	case next.Desired < next.Min || next.Desired > next.Max:
		return invalid("Desired capacity:%d must be between the specified min size:%d and max size:%d", next.Desired, next.Min, next.Max)
	case next.resolve(next.Version) > next.Latest:
		return invalid("The launch template version does not exist")
	}
	*g = next
	return nil
}

// terminate retires an instance. It assumes the worst of a repeated call: that it decrements again.
func (a *AWS) terminate(id string, decrement bool) *apiError {
	group, instance := a.instance(id)
	switch {
	case instance == nil:
		return invalid("Instance Id not found - No managed instance found for instance ID: %s", id)
	case decrement && group.Desired == group.Min:
		return invalid("Currently, desiredSize equals minSize (%d). "+
			"Terminating instance without replacement will violate group's min size constraint.", group.Min)
	case decrement:
		group.Desired--
	}
	a.retire(instance)
	return nil
}

// target carries out an action of Elastic Load Balancing.
func (a *AWS) target(action, id string) (string, *apiError) {
	_, instance := a.instance(id)
	switch {
	case instance == nil:
		return "", &apiError{"InvalidTarget", "The following targets are not valid instances: " + id}
	case action == "RegisterTargets":
		instance.Target = "healthy"
	case action == "DeregisterTargets" && instance.Target == "healthy":
		instance.Target = "draining"
	case action == "DescribeTargetHealth":
		return element("TargetHealthDescriptions", element("member",
			element("Target", text("Id", id), text("Port", 80)), element("TargetHealth", text("State", instance.Target)))), nil
	}
	return "", nil
}

func (a *AWS) instance(id string) (*Group, *Instance) {
	for _, group := range a.groups {
		for _, instance := range group.listed() {
			if instance.ID == id {
				return group, instance
			}
		}
	}
	return nil, nil
}

func (a *AWS) describeTemplate(form url.Values) (string, *apiError) {
	group := a.group(cmp.Or(form.Get("LaunchTemplateName.1"), strings.TrimPrefix(form.Get("LaunchTemplateId.1"), templatePrefix)))
	if group == nil {
		return "", &apiError{"InvalidLaunchTemplateId.NotFound", "The launch template does not exist"}
	}
	return element("launchTemplates", element("item",
		text("launchTemplateId", templatePrefix+group.Name), text("launchTemplateName", group.Name),
		text("defaultVersionNumber", group.Default), text("latestVersionNumber", group.Latest))), nil
}

func (a *AWS) describeGroups(form url.Values) string {
	names := members(form, "AutoScalingGroupNames")
	found := slices.DeleteFunc(slices.Clone(a.groups), func(g *Group) bool {
		named := len(names) == 0 || slices.Contains(names, g.Name)
		return !named || !g.passes(form)
	})
	first, _ := strconv.Atoi(form.Get("NextToken"))
	var page []string
	for _, group := range found[min(first, len(found)):min(first+pageSize, len(found))] {
		page = append(page, group.xml())
	}
	if first+pageSize < len(found) {
		return element("AutoScalingGroups", page...) + text("NextToken", first+pageSize)
	}
	return element("AutoScalingGroups", page...)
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
			text("LifecycleState", i.State), text("HealthStatus", "Healthy"),
			cmp.Or(text("LaunchConfigurationName", i.LaunchConfiguration), g.template("LaunchTemplate", strconv.Itoa(i.Version))))
	}
	for _, process := range g.Suspended {
		suspended += element("member", text("ProcessName", process))
	}
	for key, value := range g.Tags {
		tags += element("member", text("Key", key), text("Value", value))
	}
	if g.TargetGroup {
		targets = text("member", targetPrefix+g.Name+"/1")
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
	second := text("InstanceType", SecondType)
	if g.Override != "" {
		second += g.template(specification, g.Override)
	}
	return element("MixedInstancesPolicy", element("LaunchTemplate", g.template(specification, g.Version),
		element("Overrides", element("member", text("InstanceType", FirstType)), element("member", second))))
}

func (g *Group) template(name, version string) string {
	return element(name, text("LaunchTemplateId", templatePrefix+g.Name), text("LaunchTemplateName", g.Name), text("Version", version))
}
