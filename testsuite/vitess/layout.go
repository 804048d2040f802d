// Package vitess describes Vitess clusters for the sandbox. The packages below it run their pods, for real or as
// a fake, play vitess-operator, and send queries.
package vitess

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"stagger.dev/stagger/testsuite/sandbox"
)

// The names and ports of every Vitess cluster.
const (
	Keyspace  = "commerce"
	Image     = "vitess/lite:v24.0.0"
	WebPort   = 15000
	GRPCPort  = 15999
	MySQLPort = 3306
)

// A Pool is some of each shard's tablets.
type Pool struct {
	Cell string
	// Type is "replica" or "rdonly".
	Type     string
	Replicas int32
}

// A Layout is the shape of a Vitess cluster. Its zero value has one shard of three tablets under semi_sync, and two
// gates, in the cell zone1.
type Layout struct {
	// Operator asks for a VitessCluster named shop in place of StatefulSets and Deployments.
	Operator bool
	// Shards is at most 256.
	Shards     int
	Pools      []Pool
	Durability string
	// Gates is their number in each cell, and GateFlags are given to them after the usual ones.
	Gates     int32
	GateFlags []string
	// OperatorsGates leaves the gates the flags that vitess-operator gives them. Otherwise they drain, and buffer again after a second.
	OperatorsGates bool
	// Image is that of Vitess, by default the constant.
	Image string
	// MySQLImage defaults to one whose tag is no version.
	MySQLImage string
}

// WithDefaults fills the zero fields in.
func (l Layout) WithDefaults() Layout {
	l.Shards, l.Gates, l.Durability = cmp.Or(l.Shards, 1), cmp.Or(l.Gates, 2), cmp.Or(l.Durability, "semi_sync")
	l.Image, l.MySQLImage = cmp.Or(l.Image, Image), cmp.Or(l.MySQLImage, "mysql:stable")
	if len(l.Pools) == 0 {
		l.Pools = []Pool{{Cell: "zone1", Type: "replica", Replicas: 3}}
	}
	return l
}

// Cells lists the cells of the pools.
func (l Layout) Cells() []string {
	var cells []string
	for _, pool := range l.Pools {
		if !slices.Contains(cells, pool.Cell) {
			cells = append(cells, pool.Cell)
		}
	}
	return cells
}

// TabletCount is the number of tablets in all shards.
func (l Layout) TabletCount() int {
	count := 0
	for _, pool := range l.Pools {
		count += int(pool.Replicas) * l.Shards
	}
	return count
}

// Label returns the key under which pods carry their component, cell or shard.
func (l Layout) Label(name string) string {
	if l.Operator {
		return "planetscale.com/" + name
	}
	return name
}

// Select returns the selector of a component's pods, such as those of "vtgate".
func (l Layout) Select(component string) string { return l.Label("component") + "=" + component }

// ShardNames divides the key space as evenly as bounds of one byte allow.
func ShardNames(count int) []string {
	names := make([]string, count)
	bound := func(i int) string {
		if i%count == 0 {
			return ""
		}
		return fmt.Sprintf("%02x", i*256/count)
	}
	for i := range names {
		names[i] = bound(i) + "-" + bound(i+1)
	}
	return names
}

// SafeName spells a shard as a label value: "x-80".
func SafeName(shard string) string {
	start, end, _ := strings.Cut(shard, "-")
	return cmp.Or(start, "x") + "-" + cmp.Or(end, "x")
}

// ShardOf is the reverse of SafeName.
func ShardOf(safeName string) string { return strings.ReplaceAll(safeName, "x", "") }

// Objects builds the Vitess cluster.
func (l Layout) Objects() []runtime.Object {
	if l.Operator {
		return []runtime.Object{l.vitessCluster()}
	}
	objects := []runtime.Object{l.deployment("vtctld", "vtctld", l.Pools[0].Cell, 1, nil)}
	for _, cell := range l.Cells() {
		objects = append(objects, l.deployment("vtgate-"+cell, "vtgate", cell, l.Gates, GateArgs(cell, l.Cells(), l.gateFlags())))
	}
	for i, shard := range ShardNames(l.Shards) {
		for j, pool := range l.Pools {
			first := Tablet{Cell: pool.Cell, UID: uint32(100*(i+1) + 10*j), Keyspace: Keyspace, Shard: shard, Type: pool.Type}
			objects = append(objects, sandbox.StatefulSet(fmt.Sprintf("tablet-%s-%s-%s", SafeName(shard), pool.Cell, pool.Type), pool.Replicas,
				sandbox.OnDelete(), sandbox.Label("component", "vttablet"), sandbox.Label("shard", SafeName(shard)),
				sandbox.Template(func(t *corev1.PodTemplateSpec) { t.Spec.Containers = first.Containers(l.Image, l.MySQLImage) })))
		}
	}
	return objects
}

func (l Layout) gateFlags() []string {
	if l.OperatorsGates {
		return l.GateFlags
	}
	return append([]string{"--buffer_min_time_between_failovers=1s", "--mysql-server-drain-onterm=true"}, l.GateFlags...)
}

func (l Layout) deployment(name, component, cell string, replicas int32, args []string) *appsv1.Deployment {
	return sandbox.Deployment(name, replicas, sandbox.Label("component", component), sandbox.Label("cell", cell),
		sandbox.Template(func(t *corev1.PodTemplateSpec) {
			t.Spec.Containers = []corev1.Container{Container(component, l.Image, args)}
		}))
}

// GateArgs is a buffering gate's command line. The clusters that releases have recorded ran with it, so it must stay as it is.
func GateArgs(cell string, watched, further []string) []string {
	return append([]string{"--cell=" + cell, "--cells_to_watch=" + strings.Join(watched, ","), "--enable_buffer=true"}, further...)
}

// Container builds a container of a Vitess server.
func Container(component, image string, args []string) corev1.Container {
	return corev1.Container{Name: component, Image: image, Args: args, Ports: []corev1.ContainerPort{
		{Name: "web", ContainerPort: WebPort}, {Name: "grpc", ContainerPort: GRPCPort},
	}}
}

// A Tablet is the identity that a pod's command line gives it.
type Tablet struct {
	Cell                  string
	UID                   uint32
	Keyspace, Shard, Type string
}

// Alias spells the tablet's alias.
func (t Tablet) Alias() string { return fmt.Sprintf("%s-%010d", t.Cell, t.UID) }

// Containers builds the containers of the tablet's pod.
func (t Tablet) Containers(image, mysqlImage string) []corev1.Container {
	return []corev1.Container{
		Container("vttablet", image, []string{
			"--tablet-path=" + t.Alias(), "--init_keyspace=" + t.Keyspace, "--init_shard=" + t.Shard, "--init_tablet_type=" + t.Type,
		}),
		{Name: "mysqld", Image: mysqlImage},
	}
}

// ParseAlias reads a tablet's alias, whose cell has no dash.
func ParseAlias(alias string) (cell string, uid uint32) {
	cell, digits, _ := strings.Cut(alias, "-")
	number, _ := strconv.ParseUint(digits, 10, 32)
	return cell, uint32(number)
}

// TabletOf reads a pod's identity. The pods of a StatefulSet count up from the alias in its template.
func TabletOf(pod *corev1.Pod) Tablet {
	flags := Flags(pod)
	cell, uid := ParseAlias(flags["tablet-path"])
	ordinal, _ := strconv.ParseUint(pod.Labels[appsv1.PodIndexLabel], 10, 32)
	return Tablet{
		Cell: cell, UID: uid + uint32(ordinal), Keyspace: flags["init-keyspace"], Shard: flags["init-shard"], Type: flags["init-tablet-type"],
	}
}

// Server returns the container of a pod's Vitess server, whose name is the component.
func Server(pod *corev1.Pod) corev1.Container {
	for _, container := range pod.Spec.Containers {
		if strings.HasPrefix(container.Name, "vt") {
			return container
		}
	}
	return pod.Spec.Containers[0]
}

// Flags returns the flags of a pod's Vitess server, spelled with dashes.
func Flags(pod *corev1.Pod) map[string]string {
	flags := map[string]string{}
	for _, arg := range Server(pod).Args {
		name, value, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		flags[strings.ReplaceAll(name, "_", "-")] = value
	}
	return flags
}
