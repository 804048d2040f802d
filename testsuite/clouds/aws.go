package clouds

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// AWS is Auto Scaling, EC2 launch templates, target groups and STS, served over HTTP on loopback.
type AWS struct {
	simulation
	server *httptest.Server

	groups []*Group
	faults map[string][]Fault
	calls  []Call
}

// A Group is an Auto Scaling group with a launch template of its own, which has the group's name.
type Group struct {
	Name, Pool, ARN   string
	Zones             []string
	Min, Max, Desired int
	// Version is a number, $Latest, $Default or empty.
	Version         string
	Latest, Default int
	// Mixed puts the template in a mixed-instances policy.
	Mixed bool
	// Override gives the policy's second instance type a version of its own.
	Override string
	// LaunchConfiguration, if set, is used in place of the template.
	LaunchConfiguration string
	Tags                map[string]string
	Suspended           []string
	Refreshing          bool
	// TargetGroup attaches one. Its targets drain until KeepDraining is cleared.
	TargetGroup, KeepDraining bool
	// NeverJoin lets instances launch, but not become nodes.
	NeverJoin bool
	Instances []*Instance

	lastFailure string
}

// An Instance is a member of a group. It keeps the version that it was launched with.
type Instance struct {
	ID, Zone, Type, Node string
	// State is the lifecycle state, and Target the state in the target group.
	State, Target       string
	Version             int
	LaunchConfiguration string
	// Undrained says that it was terminated while its target group still sent it requests.
	Undrained bool

	since time.Time
}

// The instance types of a mixed-instances policy.
const (
	FirstType  = "m7i.large"
	SecondType = "m7g.large"
)

// NewAWS starts the simulation for a test.
func NewAWS(tb testing.TB, site Site) *AWS {
	a := &AWS{simulation: simulation{Site: site, tb: tb}, faults: map[string][]Fault{}}
	a.server = httptest.NewServer(a)
	tb.Cleanup(a.server.Close)
	a.run(20*time.Millisecond, a.reconcile)
	return a
}

// Environment points the AWS SDK at the simulation, and at nothing else.
func (a *AWS) Environment() map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL": a.server.URL, "AWS_REGION": "us-west-2", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ACCESS_KEY_ID": "TESTKEY", "AWS_SECRET_ACCESS_KEY": "test-secret",
	}
}

// AddPool implements Cloud. The group has no room to grow, and names version 1 by number.
func (a *AWS) AddPool(pool Pool) string {
	a.AddGroup(pool, func(*Group) {})
	return fmt.Sprintf("{name: %s, aws: {autoScalingGroup: %s, launchTemplateVersion: $Latest}}", pool.Name, a.scoped(pool.Name))
}

// AddGroup is AddPool with a say in the group before its instances are launched. It returns the group's name.
func (a *AWS) AddGroup(pool Pool, edit func(*Group)) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	size := len(pool.Zones)
	group := &Group{
		Name: a.scoped(pool.Name), Pool: pool.Name, Zones: slices.Compact(slices.Sorted(slices.Values(pool.Zones))),
		Min: size, Max: size, Desired: size, Version: "1", Latest: 1, Default: 1,
		ARN: "arn:aws:autoscaling:us-west-2:111122223333:autoScalingGroup:" + suffix(),
	}
	edit(group)
	for _, zone := range pool.Zones {
		require.NoError(a.tb, a.join(a.tb.Context(), group, group.launch(zone)))
	}
	a.groups = append(a.groups, group)
	return group.Name
}

// Edit reads or changes a pool's group, as somebody at the console would.
func (a *AWS) Edit(pool string, edit func(*Group)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit(a.group(a.scoped(pool)))
}

// Group returns a copy of a pool's group.
func (a *AWS) Group(pool string) (group Group) {
	a.Edit(pool, func(g *Group) {
		group = *g
		group.Suspended = slices.Clone(g.Suspended)
		group.Instances = nil
		for _, instance := range g.Instances {
			group.Instances = append(group.Instances, new(*instance))
		}
	})
	return group
}

// Publish implements Cloud. It adds a version to each template, and leaves the default where it is.
func (a *AWS) Publish() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, group := range a.groups {
		group.Latest++
	}
}

// Machines implements Cloud.
func (a *AWS) Machines() (count int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, group := range a.groups {
		count += len(group.listed())
	}
	return count
}

func (a *AWS) group(name string) *Group {
	if i := slices.IndexFunc(a.groups, func(g *Group) bool { return g.Name == name }); i >= 0 {
		return a.groups[i]
	}
	return nil
}

func (a *AWS) reconcile(ctx context.Context) error {
	var errs []error
	for _, group := range a.groups {
		for _, instance := range group.Instances {
			errs = append(errs, a.advance(ctx, group, instance))
		}
		a.scale(group)
	}
	return errors.Join(errs...)
}

// advance takes an instance one state further, once its time has come.
func (a *AWS) advance(ctx context.Context, group *Group, instance *Instance) error {
	if instance.Target == "draining" && !group.KeepDraining {
		instance.Target = "unused"
	}
	switch {
	case instance.State == "Pending" && time.Since(instance.since) >= a.Boot:
		return a.join(ctx, group, instance)
	case instance.State == "Terminating" && time.Since(instance.since) >= a.Boot/2:
		if err := a.Cluster.RemoveNode(ctx, instance.Node); err != nil {
			return err
		}
		instance.State = "Terminated"
	}
	return nil
}

func (a *AWS) join(ctx context.Context, group *Group, instance *Instance) error {
	if !group.NeverJoin {
		node := a.node(instance.Node, group.Pool, instance.Zone, strconv.Itoa(instance.Version), nil)
		node.ProviderID = "aws:///" + instance.Zone + "/" + instance.ID
		if err := a.Cluster.AddNode(ctx, node); err != nil {
			return err
		}
	}
	instance.State, instance.Target = "InService", "healthy"
	return nil
}

// scale launches into the zone that has the fewest instances. Like AWS, it picks the victims of a scale-in itself.
func (a *AWS) scale(group *Group) {
	serving := group.serving()
	switch {
	case len(serving) > group.Desired:
		a.retire(serving[0])
	case len(serving) == group.Desired, slices.Contains(group.Suspended, "Launch"):
	case a.broken != "":
		group.lastFailure = a.broken
	default:
		perZone := map[string]int{}
		for _, instance := range serving {
			perZone[instance.Zone]++
		}
		group.launch(slices.MinFunc(group.Zones, func(x, y string) int { return perZone[x] - perZone[y] }))
	}
}

func (a *AWS) retire(instance *Instance) {
	a.retired = append(a.retired, instance.Node)
	instance.State = "Terminating"
	instance.Undrained = instance.Target != "unused"
	instance.since = time.Now()
}

func (g *Group) launch(zone string) *Instance {
	instance := &Instance{
		ID: "i-" + suffix(), Node: g.Name + "-" + suffix(), Zone: zone, Type: FirstType, State: "Pending", Target: "unused",
		Version: g.resolve(g.Version), LaunchConfiguration: g.LaunchConfiguration, since: time.Now(),
	}
	if g.Override != "" && len(g.Instances)%2 == 1 {
		instance.Type = SecondType
		instance.Version = g.resolve(g.Override)
	}
	g.Instances = append(g.Instances, instance)
	g.lastFailure = ""
	return instance
}

func (g *Group) resolve(version string) int {
	switch version {
	case "$Latest":
		return g.Latest
	case "$Default", "":
		return g.Default
	}
	number, _ := strconv.Atoi(version)
	return number
}

func (g *Group) listed() []*Instance {
	return slices.DeleteFunc(slices.Clone(g.Instances), func(i *Instance) bool { return i.State == "Terminated" })
}

func (g *Group) serving() []*Instance {
	return slices.DeleteFunc(g.listed(), func(i *Instance) bool { return i.State != "Pending" && i.State != "InService" })
}
