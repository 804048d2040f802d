package plan

// Vitess rolls a Vitess cluster: a VitessCluster of vitess-operator, or plain workloads.
type Vitess struct {
	// Namespace defaults to "default".
	Namespace string `json:"namespace,omitempty"`
	// Order says whether tablets or gates roll first. A rollback takes the other order.
	Order VitessOrder `json:"order,omitempty"`
	// Vtctld names an endpoint in the settings. Without it, vtctld is reached through its pod.
	Vtctld string `json:"vtctld,omitempty"`
	// MaxParallelShards is how many shards roll at once after the first. It defaults to 1.
	MaxParallelShards int `json:"maxParallelShards,omitempty"`
	// BufferCooldown is the least time between two reparents of a shard. It defaults to what the gates are configured with.
	BufferCooldown Duration `json:"bufferCooldown,omitempty"`
	// MaxReplicationLag is how far a replica may trail and count as caught up. It defaults to 5s.
	MaxReplicationLag Duration `json:"maxReplicationLag,omitempty"`
	// AllowBlockedWrites accepts that writes stop while a shard's last semi-sync acker, or its only primary, restarts.
	AllowBlockedWrites bool `json:"allowBlockedWrites,omitempty"`
	// AllowCutConnections accepts that gates stop without letting their clients leave first.
	AllowCutConnections bool `json:"allowCutConnections,omitempty"`
	// AllowUnbufferedReparents accepts that queries fail during a reparent, because a gate buffers too briefly or not at all.
	AllowUnbufferedReparents bool `json:"allowUnbufferedReparents,omitempty"`
	// AllowFailedReplicaReads accepts that reads fail while the only replica or rdonly tablet that a gate reads from restarts.
	AllowFailedReplicaReads bool `json:"allowFailedReplicaReads,omitempty"`
	// IgnoreDisruptionBudgets deletes tablet pods instead of evicting them.
	IgnoreDisruptionBudgets bool `json:"ignoreDisruptionBudgets,omitempty"`
	// OverrideGitOps allows writing fields that Argo CD or Flux manages.
	OverrideGitOps bool `json:"overrideGitOps,omitempty"`

	// VitessCluster names a VitessCluster of vitess-operator.
	VitessCluster string `json:"vitessCluster,omitempty"`
	// Images sets the VitessCluster's images, by component: vttablet, mysqld, vtgate, vtctld and so on.
	Images Images `json:"images,omitempty"`
	// Patch is a JSON merge patch or a JSON Patch for the VitessCluster.
	Patch Document `json:"patch,omitempty"`
	// Expect waits for images that something else sets, in place of setting them.
	Expect *Expect `json:"expect,omitempty"`

	// Tablets are the OnDelete StatefulSets of a Vitess cluster that has no operator.
	Tablets *VitessWorkloads `json:"tablets,omitempty"`
	// Control are its Deployments of vtctld, VTOrc and vtadmin.
	Control *VitessWorkloads `json:"control,omitempty"`
	// Gates are its Deployments of vtgate.
	Gates *VitessWorkloads `json:"gates,omitempty"`
}

// VitessWorkloads is one component of a Vitess cluster that has no operator.
type VitessWorkloads struct {
	// Selector matches the workloads' own labels.
	Selector string `json:"selector"`
	// Images maps container names to images. Without it, what is already pending is rolled.
	Images Images `json:"images,omitempty"`
}

// VitessDrain says how a drain treats the Vitess tablets that it meets. Its fields mean what those of a vitess tier do.
type VitessDrain struct {
	// Vtctld names an endpoint in the settings. Without it, vtctld is reached through its pod.
	Vtctld string `json:"vtctld,omitempty"`
	// BufferCooldown defaults to what the gates are configured with.
	BufferCooldown Duration `json:"bufferCooldown,omitempty"`
	// MaxReplicationLag defaults to 5s.
	MaxReplicationLag Duration `json:"maxReplicationLag,omitempty"`
	// AllowBlockedWrites accepts that writes stop while a shard's last semi-sync acker, or its only primary, moves.
	AllowBlockedWrites bool `json:"allowBlockedWrites,omitempty"`
	// AllowCutConnections accepts that gates stop without letting their clients leave first.
	AllowCutConnections bool `json:"allowCutConnections,omitempty"`
	// AllowUnbufferedReparents accepts that queries fail during a reparent, because a gate buffers too briefly or not at all.
	AllowUnbufferedReparents bool `json:"allowUnbufferedReparents,omitempty"`
	// AllowFailedReplicaReads accepts that reads fail while the only replica or rdonly tablet that a gate reads from restarts.
	AllowFailedReplicaReads bool `json:"allowFailedReplicaReads,omitempty"`
}

// VitessOrder says whether tablets or gates roll first.
type VitessOrder string

// The orders of a Vitess tier. The empty value means TabletsFirst.
const (
	TabletsFirst VitessOrder = "TabletsFirst"
	GatesFirst   VitessOrder = "GatesFirst"
)

// Values lists the valid spellings.
func (VitessOrder) Values() []string { return []string{string(TabletsFirst), string(GatesFirst)} }
