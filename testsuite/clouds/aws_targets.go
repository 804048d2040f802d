package clouds

import (
	"net/url"
	"slices"
	"time"
)

func (g *Group) targetGroupARN() string { return targetPrefix + g.Name + "/1" }

func (i *Instance) addTarget() { i.Target, i.targetSince = "initial", time.Now() }

func (i *Instance) removeTarget() {
	if i.Target != "unused" {
		i.Target = "draining"
	}
}

// checkTarget is the load balancer's health check. A target passes it no sooner than Site.Boot after its node is up.
func (a *AWS) checkTarget(group *Group, instance *Instance) {
	up := instance.registered && a.isUp(instance.Node)
	switch {
	case instance.Target == "draining" && !group.KeepDraining:
		instance.Target = "unused"
	case instance.Target == "draining", instance.Target == "unused":
	case instance.Target == "initial" && !up:
		instance.targetSince = time.Now()
	case time.Since(instance.targetSince) < a.Boot && instance.Target == "initial":
	case instance.Unhealthy:
		instance.Target = "unhealthy"
	default:
		instance.Target = "healthy"
	}
}

// changeTarget carries out RegisterTargets or DeregisterTargets.
func (a *AWS) changeTarget(action, id string) *apiError {
	_, instance := a.instance(id)
	switch {
	case instance == nil:
		return invalidTarget(id)
	case action == "DeregisterTargets":
		instance.removeTarget()
	case instance.Target == "draining", instance.Target == "unused":
		instance.addTarget()
	}
	return nil
}

func invalidTarget(id string) *apiError {
	return &apiError{"InvalidTarget", "The following targets are not valid instances: " + id}
}

// describeTargets describes the target that is asked for, or else all that are registered.
func (a *AWS) describeTargets(form url.Values) (string, *apiError) {
	i := slices.IndexFunc(a.groups, func(g *Group) bool { return g.targetGroupARN() == form.Get("TargetGroupArn") })
	if i < 0 {
		return "", &apiError{"TargetGroupNotFound", "One or more target groups not found"}
	}
	group, id := a.groups[i], form.Get("Targets.member.1.Id")
	var items []string
	for _, instance := range group.listed() {
		oneOfAll := id == "" && instance.Target != "unused"
		if oneOfAll || instance.ID == id {
			items = append(items, element("member",
				element("Target", text("Id", instance.ID), text("Port", group.TargetPort)), targetHealth(instance.Target)))
		}
	}
	if id != "" && len(items) == 0 {
		return "", invalidTarget(id)
	}
	return element("TargetHealthDescriptions", items...), nil
}

func targetHealth(state string) string {
	var reason, description string
	switch state {
	case "initial":
		reason, description = "Elb.InitialHealthChecking", "Initial health checks in progress"
	case "unhealthy":
		reason, description = "Target.FailedHealthChecks", "Health checks failed"
	case "draining":
		reason, description = "Target.DeregistrationInProgress", "Target deregistration is in progress"
	case "unused":
		reason, description = "Target.NotRegistered", "Target is not registered to the target group"
	}
	return element("TargetHealth", text("State", state), text("Reason", reason), text("Description", description))
}
