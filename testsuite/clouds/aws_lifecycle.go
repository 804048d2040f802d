package clouds

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"stagger.dev/stagger/testsuite/sandbox"
)

func (a *AWS) reconcile(ctx context.Context) error {
	var errs []error
	for _, group := range a.groups {
		for _, instance := range group.Instances {
			a.checkTarget(group, instance)
			errs = append(errs, a.advance(ctx, group, instance))
		}
		a.scale(group)
		group.autoscale(a.broken != "")
	}
	return errors.Join(errs...)
}

// seed adds an instance that has been in service since before the test.
func (a *AWS) seed(ctx context.Context, group *Group, zone string) error {
	instance := group.launch(zone)
	group.putInService(instance)
	instance.Target = "healthy"
	if group.NeverJoin {
		return nil
	}
	instance.registered = true
	return a.Cluster.AddNode(ctx, a.nodeOf(group, instance))
}

// advance takes an instance one state further, once its time has come.
func (a *AWS) advance(ctx context.Context, group *Group, instance *Instance) error {
	waited := time.Since(instance.since)
	draining := group.TargetGroup && instance.Target == "draining"
	switch state := instance.State; {
	case state == "Pending" && waited >= a.Boot:
		return a.join(ctx, group, instance)
	case state == "Pending:Wait" && group.LaunchHook == "":
		group.putInService(instance)
	case state == "Terminating" && draining:
	case state == "Terminating" && group.TerminationHook != "":
		instance.enter("Terminating:Wait")
	case state == "Terminating:Wait" && group.Retain:
		instance.enter("Terminating:Retained")
	case state == "Terminating:Wait" && group.TerminationHook == "":
		instance.enter("Terminating:Proceed")
	case state == "Terminating", state == "Terminating:Proceed":
		if waited >= a.Boot/2 {
			return a.remove(ctx, group, instance)
		}
	}
	return nil
}

// join starts an instance's kubelet, which a launch hook doesn't hold. AWS doesn't wait for the node either.
func (a *AWS) join(ctx context.Context, group *Group, instance *Instance) error {
	if !group.NeverJoin {
		if err := a.register(ctx, a.nodeOf(group, instance)); err != nil {
			return err
		}
		instance.registered = true
	}
	if group.LaunchHook != "" {
		instance.enter("Pending:Wait")
		return nil
	}
	group.putInService(instance)
	return nil
}

func (a *AWS) remove(ctx context.Context, group *Group, instance *Instance) error {
	if instance.registered {
		if err := a.Cluster.RemoveNode(ctx, instance.Node); err != nil {
			return err
		}
	}
	instance.enter("Terminated")
	group.history = append(group.history, activity{description: terminating + instance.ID, status: "Successful"})
	return nil
}

func (a *AWS) nodeOf(group *Group, instance *Instance) sandbox.Node {
	node := a.node(instance.Node, group.Pool, instance.Zone, strconv.Itoa(instance.Version), nil)
	node.ProviderID = "aws:///" + instance.Zone + "/" + instance.ID
	return node
}

// scale launches into the zone that has the fewest instances. Like AWS, it picks the victims of a scale-in itself.
func (a *AWS) scale(group *Group) {
	serving := group.serving()
	switch {
	case len(serving) > group.Desired:
		a.retire(group, serving[0])
	case len(serving) == group.Desired, slices.Contains(group.Suspended, "Launch"):
	case a.broken != "":
		group.noteFailure(a.broken)
	default:
		perZone := map[string]int{}
		for _, instance := range serving {
			perZone[instance.Zone]++
		}
		group.launch(slices.MinFunc(group.Zones, func(x, y string) int { return perZone[x] - perZone[y] }))
	}
}

// retire terminates an instance, and notes that for Cloud.Retired.
func (a *AWS) retire(group *Group, instance *Instance) {
	a.retired = append(a.retired, instance.Node)
	instance.Undrained = group.TargetGroup && instance.Target != "unused"
	instance.terminate()
}

func (g *Group) launch(zone string) *Instance {
	instance := &Instance{
		ID: "i-" + suffix(), Node: g.Name + "-" + suffix(), Zone: zone, Type: FirstType, Target: "unused",
		Version: g.resolve(g.Version), LaunchConfiguration: g.LaunchConfiguration, Image: g.Image, launched: time.Now(),
	}
	if g.Override != "" && len(g.Instances)%2 == 1 {
		instance.Type = SecondType
		instance.Version = g.resolve(g.Override)
	}
	instance.Unhealthy = instance.Version == g.UnhealthyVersion
	instance.enter("Pending")
	g.Instances = append(g.Instances, instance)
	return instance
}

func (g *Group) putInService(instance *Instance) {
	instance.enter("InService")
	g.history = append(g.history, activity{description: launching + instance.ID, status: "Successful"})
	if !slices.Contains(g.Suspended, "AddToLoadBalancer") {
		instance.addTarget()
	}
}

func (i *Instance) enter(state string) { i.State, i.since = state, time.Now() }

func (i *Instance) pending() bool { return strings.HasPrefix(i.State, "Pending") }

func (i *Instance) terminate() {
	i.enter("Terminating")
	i.removeTarget()
}
