package clouds

import (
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
	// Image, if set, is an AMI that both of the policy's instance types have in place of the template's.
	Image string
	// LaunchConfiguration, if set, is used in place of the template.
	LaunchConfiguration string
	Tags                map[string]string
	Suspended           []string
	Refreshing          bool
	// TargetGroup attaches one. Its targets drain until KeepDraining is cleared.
	TargetGroup, KeepDraining bool
	// TargetPort is the port of the targets. UnhealthyVersion is a version whose instances are launched Unhealthy.
	TargetPort, UnhealthyVersion int
	// LaunchHook and TerminationHook name lifecycle hooks. Each holds its instances until it is cleared.
	LaunchHook, TerminationHook string
	// Retain abandons the termination hook, under a policy that keeps such instances for good.
	Retain bool
	// ScalingPolicy names one, which does nothing.
	ScalingPolicy string
	// NeverJoin lets instances launch, but not become nodes.
	NeverJoin bool
	Instances []*Instance

	// history has the scaling activities that have ended, oldest first.
	history []activity
	// autoscaled and patience are set by Autoscale.
	autoscaled bool
	patience   time.Duration
}

// An Instance is a member of a group. It keeps the version that it was launched with.
type Instance struct {
	ID, Zone, Type, Node string
	// State is the lifecycle state, and Target the state in the target group.
	State, Target       string
	Version             int
	LaunchConfiguration string
	Image               string
	// Unhealthy makes it fail the target group's health check.
	Unhealthy bool
	// Undrained says that it was terminated while its target group still sent it requests.
	Undrained bool

	registered bool
	// since is when State last changed, and targetSince when the instance was added to the target group.
	launched, since, targetSince time.Time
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
		Min: size, Max: size, Desired: size, Version: "1", Latest: 1, Default: 1, TargetPort: 80,
		ARN: "arn:aws:autoscaling:us-west-2:111122223333:autoScalingGroup:" + suffix(),
	}
	edit(group)
	for _, zone := range pool.Zones {
		require.NoError(a.tb, a.seed(a.tb.Context(), group, zone))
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
	return slices.DeleteFunc(g.listed(), func(i *Instance) bool { return !i.pending() && i.State != "InService" })
}
