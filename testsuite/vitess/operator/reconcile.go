package operator

import (
	"context"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/testsuite/sandbox"
	"stagger.dev/stagger/testsuite/vitess"
)

type images struct {
	Vtctld   string            `json:"vtctld,omitempty"`
	Vtgate   string            `json:"vtgate,omitempty"`
	Vttablet string            `json:"vttablet,omitempty"`
	Vtorc    string            `json:"vtorc,omitempty"`
	Mysqld   map[string]string `json:"mysqld,omitempty"`
}

type clusterSpec struct {
	Images           images
	Cells            []cellSpec
	Keyspaces        []keyspaceSpec
	GlobalLockserver struct{ Etcd *struct{ Image string } }
}

type cellSpec struct {
	Name     string   `json:"name"`
	AllCells []string `json:"allCells"`
	Images   images   `json:"images"`
	Gateway  struct {
		Replicas       int32                     `json:"replicas"`
		ExtraFlags     map[string]string         `json:"extraFlags"`
		Strategy       appsv1.DeploymentStrategy `json:"strategy"`
		Lifecycle      *corev1.Lifecycle         `json:"lifecycle,omitempty"`
		GracePeriod    *int64                    `json:"terminationGracePeriodSeconds,omitempty"`
		Authentication struct {
			Static struct {
				Secret struct {
					Name string `json:"name"`
				} `json:"secret"`
			} `json:"static"`
		} `json:"authentication"`
	} `json:"gateway"`
}

type keyspaceSpec struct {
	Name          string `json:"name"`
	Images        images `json:"images"`
	Partitionings []struct {
		Equal struct {
			Parts         int       `json:"parts"`
			ShardTemplate shardSpec `json:"shardTemplate"`
		} `json:"equal"`
	} `json:"partitionings"`
}

type shardSpec struct {
	Name        string `json:"name"`
	Images      images `json:"images"`
	TabletPools []struct {
		Cell     string `json:"cell"`
		Type     string `json:"type"`
		Replicas int    `json:"replicas"`
	} `json:"tabletPools"`
}

// mysqlVersion matches the tags that the operator takes for a version of MySQL.
var mysqlVersion = regexp.MustCompile(`^\d+\.\d+\.\d+`)

// GateSecret names the Secret whose every change the stand-in passes on to the gates at once, released or not.
const GateSecret = "gate-users"

// Version214 is an annotation of the VitessCluster under which the stand-in, like vitess-operator 2.14, never writes the gates' strategy.
const Version214 = "sandbox.test/operator-2.14"

// Stalled is an annotation that keeps the stand-in from finishing the drain of a pod.
const Stalled = "sandbox.test/stalled"

func labelled(parent *object, pairs ...string) map[string]string {
	labels := map[string]string{"planetscale.com/cluster": parent.GetName()}
	maps.Copy(labels, parent.GetLabels())
	for pair := range slices.Chunk(pairs, 2) {
		labels["planetscale.com/"+pair[0]] = pair[1]
	}
	return labels
}

func (o *standIn) pod(labels map[string]string, containers ...corev1.Container) corev1.PodSpec {
	pod := corev1.PodSpec{Containers: containers}
	if o.complete != nil {
		o.complete(labels, &pod)
	}
	return pod
}

func (o *standIn) deployment(parent *object, cell string, replicas int32, container corev1.Container, annotations map[string]string) child {
	labels := labelled(parent, "component", container.Name, "cell", cell)
	name := strings.TrimSuffix(parent.GetName(), "-"+cell) + "-" + cell + "-" + container.Name
	return child{kind: deploymentKind, name: name, labels: labels, spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, RevisionHistoryLimit: new(int32),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: annotations},
			Spec:       o.pod(labels, container),
		},
	}}
}

func (o *standIn) reconcileCluster(ctx context.Context, cluster *object, spec clusterSpec) fields {
	name := cluster.GetName()
	for _, cell := range spec.Cells {
		for _, other := range spec.Cells {
			cell.AllCells = append(cell.AllCells, other.Name)
		}
		cell.Images = images{Vtgate: spec.Images.Vtgate}
		o.withhold(ctx, cluster, child{cellKind, name + "-" + cell.Name, labelled(cluster, "cell", cell.Name), cell})
	}
	keyspaces := fields{}
	for _, keyspace := range spec.Keyspaces {
		keyspace.Images = images{Vttablet: spec.Images.Vttablet, Vtorc: spec.Images.Vtorc, Mysqld: spec.Images.Mysqld}
		o.withhold(ctx, cluster, child{keyspaceKind, name + "-" + keyspace.Name, labelled(cluster, "keyspace", keyspace.Name), keyspace})
		// The operator counts shards that have no marked tablet, which is all of them until a shard is released.
		keyspaces[keyspace.Name] = fields{"updatedShards": keyspace.Partitionings[0].Equal.Parts}
	}
	o.withhold(ctx, cluster, o.deployment(cluster, spec.Cells[0].Name, 1, vitess.Container("vtctld", spec.Images.Vtctld, nil), nil))
	if etcd := spec.GlobalLockserver.Etcd; etcd != nil {
		o.withhold(ctx, cluster, child{podKind, name + "-etcd-1", labelled(cluster, "component", "etcd"),
			corev1.PodSpec{Containers: []corev1.Container{{Name: "etcd", Image: etcd.Image}}}})
	}
	return fields{"keyspaces": keyspaces}
}

// reconcileCell has the operator's two side doors: a Secret, and the MySQL version of whichever shard it lists first.
// Here that is the one that rolls first. While a Secret that the cell names is missing, it writes nothing.
func (o *standIn) reconcileCell(ctx context.Context, cell *object, spec cellSpec) fields {
	shards := o.stores[shardKind].ListKeys()
	if len(shards) == 0 {
		return nil
	}
	if name := spec.Gateway.Authentication.Static.Secret.Name; name != "" && o.get(secretKind, name) == nil {
		return fields{"gateway": fields{"available": "Unknown"}}
	}
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(spec.Gateway.ExtraFlags)) {
		flags = append(flags, "--"+name+"="+spec.Gateway.ExtraFlags[name])
	}
	first := convert[shardSpec](o.get(shardKind, strings.TrimPrefix(slices.Max(shards), o.namespace+"/")).Object["spec"])
	if _, tag, _ := strings.Cut(first.Images.Mysqld["mysql80Compatible"], ":"); mysqlVersion.MatchString(tag) {
		flags = append(flags, "--mysql_server_version="+tag+"-Vitess")
	}
	annotations := map[string]string{"planetscale.com/secret-hash": "none"}
	if secret := o.get(secretKind, GateSecret); secret != nil {
		annotations["planetscale.com/secret-hash"] = digest(secret.Object["data"])
	}
	container := vitess.Container("vtgate", spec.Images.Vtgate, vitess.GateArgs(spec.Name, spec.AllCells, flags))
	container.Lifecycle = spec.Gateway.Lifecycle
	gates := o.deployment(cell, spec.Name, spec.Gateway.Replicas, container, annotations)
	rolled := gates.spec.(appsv1.DeploymentSpec)
	rolled.Strategy, rolled.Template.Spec.TerminationGracePeriodSeconds = spec.Gateway.Strategy, spec.Gateway.GracePeriod
	gates.spec = rolled
	if cluster := o.get(clusterKind, vitess.ClusterName); cluster != nil && has(cluster, Version214) {
		written := convert[fields](rolled)
		delete(written, "strategy")
		gates.spec = written
	}
	o.follow(ctx, cell, gates)
	return nil
}

func (o *standIn) reconcileKeyspace(ctx context.Context, keyspace *object, spec keyspaceSpec) fields {
	equal := spec.Partitionings[0].Equal
	for _, name := range vitess.ShardNames(equal.Parts) {
		shard, safe := equal.ShardTemplate, vitess.SafeName(name)
		shard.Name, shard.Images = name, spec.Images
		o.withhold(ctx, keyspace, child{shardKind, keyspace.GetName() + "-" + safe, labelled(keyspace, "shard", safe), shard})
	}
	return nil
}

func (o *standIn) reconcileShard(ctx context.Context, shard *object, spec shardSpec) fields {
	keyspace := shard.GetLabels()["planetscale.com/keyspace"]
	wanted := map[string]child{}
	for _, pool := range spec.TabletPools {
		for index := range pool.Replicas {
			place := strings.Join([]string{pool.Cell, keyspace, spec.Name, pool.Type, strconv.Itoa(index)}, " ")
			tablet := vitess.Tablet{Cell: pool.Cell, UID: crc32.ChecksumIEEE([]byte(place)), Keyspace: keyspace, Shard: spec.Name, Type: pool.Type}
			wanted[tablet.Alias()] = child{podKind, vitess.ClusterName + "-vttablet-" + tablet.Alias(),
				labelled(shard, "component", "vttablet", "cell", pool.Cell, "tablet-uid", strconv.FormatUint(uint64(tablet.UID), 10)),
				o.pod(nil, tablet.Containers(spec.Images.Vttablet, spec.Images.Mysqld["mysql80Compatible"])...)}
		}
	}
	tablets, healthy := fields{}, true
	for alias, want := range wanted {
		pod, available := o.get(podKind, want.name), "False"
		if pod != nil && sandbox.IsReady(convert[*corev1.Pod](pod)) {
			available = "True"
		}
		tablets[alias], healthy = fields{"ready": available, "available": available}, healthy && available == "True"
	}
	for _, want := range wanted {
		o.reconcileTablet(ctx, shard, want, healthy)
	}
	o.withhold(ctx, shard, o.deployment(shard, spec.TabletPools[0].Cell, 1, vitess.Container("vtorc", spec.Images.Vtorc, nil), nil))
	return fields{"tablets": tablets}
}

// reconcileTablet drains a released pod only while every tablet of its shard is available. Unlike the operator it
// doesn't reparent, so that releasing a primary shows as harm.
func (o *standIn) reconcileTablet(ctx context.Context, shard *object, want child, healthy bool) {
	current, edited := o.ensure(ctx, shard, want)
	if current == nil || current.GetDeletionTimestamp() != nil {
		return
	}
	annotate(edited, observed, strconv.FormatInt(shard.GetGeneration(), 10))
	switch mark(edited, want); {
	case !has(edited, scheduled):
		annotate(edited, released, "")
	case !has(current, released):
	case !has(current, started):
		annotate(edited, started, "rolling update")
	case healthy && !has(current, Stalled):
		_ = o.client(podKind).Delete(ctx, want.name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(current.GetUID()))})
		return
	}
	o.save(ctx, current, edited)
}
