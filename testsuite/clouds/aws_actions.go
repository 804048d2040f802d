package clouds

import (
	"net/url"
	"slices"
	"strconv"
)

const (
	// pageSize is far below AWS's, so that any list of groups or of activities needs paging.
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
		return a.describeTemplates(form)
	case "TerminateInstanceInAutoScalingGroup":
		return "", a.terminate(form.Get("InstanceId"), form.Get("ShouldDecrementDesiredCapacity") == "true")
	case "DescribeTargetHealth":
		return a.describeTargets(form)
	case "DeregisterTargets", "RegisterTargets":
		return "", a.changeTarget(call.Action, form.Get("Targets.member.1.Id"))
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
		return page(form, "Activities", g.activities()), nil
	case "DescribeLifecycleHooks":
		return element("LifecycleHooks", hook(g.LaunchHook, "LAUNCHING"), hook(g.TerminationHook, "TERMINATING")), nil
	case "DescribePolicies":
		if g.ScalingPolicy != "" {
			return element("ScalingPolicies", element("member", text("PolicyName", g.ScalingPolicy), text("Enabled", "true"))), nil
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
		next.Image = form.Get(mixedTemplate + "Overrides.member.1.ImageId")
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
	a.retire(group, instance)
	return nil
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
