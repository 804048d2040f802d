//go:build realnodes && linux

package trial_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"stagger.dev/stagger/testsuite/harness"
	"stagger.dev/stagger/testsuite/programs"
	"stagger.dev/stagger/testsuite/realnodes"
	"stagger.dev/stagger/testsuite/referee"
	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess/live"
)

var (
	nodeNames      = []string{"node-a-0", "node-b-0", "node-c-0"}
	databaseImages = map[string]programs.Bundle{
		"etcd:3.4.9": programs.Etcd("3.4.9"), "etcd:3.4.16": programs.Etcd("3.4.16"),
		"valkey:9.0.3": programs.EarlierValkey(), "valkey:9.1.0": programs.Valkey(),
	}
)

// An upgrade is one workload's part of the work.
type upgrade struct {
	workload, selector string
	containers         []string
	image              string
}

// upgrades are those of testdata/plan.yaml, in its order.
var upgrades = []upgrade{
	{"statefulset/etcd", "app=etcd", []string{"etcd"}, "etcd:3.4.16"},
	{"statefulset/valkey", "app=valkey", []string{"valkey", "sentinel"}, "valkey:9.1.0"},
	{"statefulset/tablet-x-80-zone1-replica", "component=vttablet,shard=x-80", []string{"vttablet", "mysqld"}, live.Image24},
	{"statefulset/tablet-80-x-zone1-replica", "component=vttablet,shard=80-x", []string{"vttablet", "mysqld"}, live.Image24},
	{"deployment/vtctld", "component=vtctld", []string{"vtctld"}, live.Image24},
	{"deployment/vtorc-x-80", "component=vtorc,shard=x-80", []string{"vtorc"}, live.Image24},
	{"deployment/vtorc-80-x", "component=vtorc,shard=80-x", []string{"vtorc"}, live.Image24},
	{"deployment/vtgate-zone1", "component=vtgate", []string{"vtgate"}, live.Image24},
	{"deployment/singleton", "app=singleton", []string{"app"}, "app:2"},
	{"deployment/web", "app=web", []string{"app"}, "app:2"},
}

// A fleet is three real nodes, one in each zone, with the five systems in one namespace.
type fleet struct {
	*harness.Stagger
	t       *testing.T
	nodes   *realnodes.Cluster
	dns     *net.Resolver
	witness *witness
	// outages draws how long each node is off. It gives both tools the same times.
	outages *rand.Rand
}

func startFleet(t *testing.T) *fleet {
	nodes := realnodes.New(t, sandbox.Options{ServiceAccounts: true, Controllers: []string{"endpointslice", "nodelifecycle"}})
	f := &fleet{
		Stagger: new(harness.Suite).On(t, nodes.Cluster), t: t, nodes: nodes,
		dns: nodes.ServeDNS(t), witness: startWitness(t), outages: rand.New(rand.NewPCG(*seed, 0)),
	}
	t.Cleanup(func() { nodes.LogPodsOnFailure(t, f.Namespace) })
	f.say("Starting the fleet")
	f.pushImages()
	manifests, err := filepath.Abs("testdata/fleet")
	require.NoError(t, err)
	f.kubectl("apply", "--filename", manifests)
	vitess, err := live.StartWithNoOperator(t.Context(), nodes, f.Namespace)
	require.NoError(t, err)
	t.Cleanup(vitess.Stop)
	return f
}

func (f *fleet) pushImages() {
	ctx := f.t.Context()
	for name, bundle := range databaseImages {
		paths, err := bundle.Find(ctx)
		require.NoError(f.t, err)
		require.NoError(f.t, f.nodes.Push(ctx, name, realnodes.Image{Programs: slices.Sorted(maps.Values(paths))}))
	}
	for _, name := range []string{"app:1", "app:2"} {
		page := map[string]string{"/www/index.html": name}
		require.NoError(f.t, f.nodes.Push(ctx, name, realnodes.Image{Script: "httpd -p 8080 -h /www; " + realnodes.Idle, Files: page}))
	}
}

// measure has a tool do the work under load, checks that all of it is done, and returns what it has cost. roll describes the
// faults that it has added.
func (f *fleet) measure(tool string, roll func() (faults string)) result {
	require.NoError(f.t, f.Cluster.WaitReady(f.t.Context(), f.Namespace))
	clients := f.startClients()
	ref := referee.Watch(f.t, f.Cluster, f.Namespace)
	bootsBefore := f.bootIDs(ref)
	f.say("Rolling with %s", tool)
	began := time.Now()
	got := result{tool: tool, faults: roll()}
	got.took = time.Since(began)

	got.noteIfBroken("The fleet", f.Cluster.WaitReady(f.t.Context(), f.Namespace))
	for node, id := range f.bootIDs(ref) {
		require.NotEqual(f.t, bootsBefore[node], id, "%s was not rebooted", node)
	}
	f.requireUpgraded()
	clients.stop(&got)
	got.overlaps, got.verdict = f.witness.overlaps(), ref.Seen(f.t).Judge(rules(f.Name)...)
	return got
}

func (f *fleet) bootIDs(ref *referee.Referee) map[string]string {
	state, ids := ref.Seen(f.t).Last(), map[string]string{}
	for _, name := range nodeNames {
		ids[name] = state.Node(name).Status.NodeInfo.BootID
	}
	return ids
}

// requireUpgraded checks the image of each pod that has not ended.
func (f *fleet) requireUpgraded() {
	for _, u := range upgrades {
		pods, err := f.Cluster.Pods(f.t.Context(), f.Namespace, u.selector, sandbox.HasNotEnded)
		require.NoError(f.t, err)
		require.NotEmpty(f.t, pods, u.workload)
		for _, pod := range pods {
			isOutdated := func(container corev1.Container) bool { return container.Image != u.image }
			require.False(f.t, slices.ContainsFunc(pod.Spec.Containers, isOutdated), "%s was not upgraded", pod.Name)
		}
	}
}

// reboot turns a node off for 5 to 20 seconds.
func (f *fleet) reboot(ctx context.Context, name string) error {
	outage := between(f.outages, 5*time.Second, 20*time.Second)
	f.say("%s is off for %s", name, outage)
	node := f.nodes.Node(name)
	node.PowerOff()
	time.Sleep(outage)
	return node.PowerOn(ctx)
}

// address is that of a pod or a Service in the cluster's DNS.
func (f *fleet) address(name string, port int) string {
	return fmt.Sprintf("%s.%s.svc.cluster.local:%d", name, f.Namespace, port)
}

func (f *fleet) say(format string, args ...any) {
	fmt.Println(time.Now().Format(time.TimeOnly), "trial:", fmt.Sprintf(format, args...))
}

// between draws whole seconds.
func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Second)
}
