package plan

// NodePools rolls the nodes of one or more pools.
type NodePools struct {
	Order Order `json:"order,omitempty"`
	// ZoneOrder names the zones that go first. The rest follow by name.
	ZoneOrder []string `json:"zoneOrder,omitempty"`
	// ZoneLabel is the node label that names a zone. It defaults to topology.kubernetes.io/zone.
	ZoneLabel string `json:"zoneLabel,omitempty"`
	// MaxSurge defaults to 1 where the provider can surge, else 0.
	MaxSurge *Amount `json:"maxSurge,omitempty"`
	// MaxUnavailable defaults to 0 with surge, else 1.
	MaxUnavailable *Amount `json:"maxUnavailable,omitempty"`
	Drain          Drain   `json:"drain,omitzero"`
	Pools          []Pool  `json:"pools"`
}

// Drain says which pods may be taken off a node, and how.
type Drain struct {
	// DeleteEmptyDirData allows evicting pods that have an emptyDir volume.
	DeleteEmptyDirData bool `json:"deleteEmptyDirData,omitempty"`
	// DeleteUnmanagedPods allows evicting pods that no controller would replace.
	DeleteUnmanagedPods bool `json:"deleteUnmanagedPods,omitempty"`
	// IgnoreDisruptionBudgets deletes pods in place of evicting them.
	IgnoreDisruptionBudgets bool `json:"ignoreDisruptionBudgets,omitempty"`
	// WaitForZeroBudgets accepts disruption budgets that allow no eviction, for operators that act on a cordon.
	WaitForZeroBudgets bool `json:"waitForZeroBudgets,omitempty"`
	// ForceDeleteAfter force-deletes a pod that is still there this long after its grace period. The default is never.
	ForceDeleteAfter Duration `json:"forceDeleteAfter,omitempty"`
	// LoadBalancerDelay is the least time from a node's cordon to its replacement, for load balancers to let go of it.
	LoadBalancerDelay Duration `json:"loadBalancerDelay,omitempty"`
	// StopFirst selects pods that must be gone before their replacements start.
	StopFirst string `json:"stopFirst,omitempty"`
	// Vitess says how to move the Vitess tablets that the drain meets.
	Vitess VitessDrain `json:"vitess,omitzero"`
}

// Pool is a group of nodes. Exactly one provider is set.
type Pool struct {
	// Name is unique among the tier's pools.
	Name       string          `json:"name"`
	AWS        *AWSPool        `json:"aws,omitempty"`
	ClusterAPI *ClusterAPIPool `json:"clusterAPI,omitempty"`
	Karpenter  *KarpenterPool  `json:"karpenter,omitempty"`
	InPlace    *InPlacePool    `json:"inPlace,omitempty"`
	// OlderThan also replaces the nodes that are older than this when the rollout begins.
	OlderThan Duration `json:"olderThan,omitempty"`
}

// AWSPool is an Auto Scaling group, found by name or by tags.
type AWSPool struct {
	// AutoScalingGroup is the group's name.
	AutoScalingGroup string `json:"autoScalingGroup,omitempty"`
	// Tags select every group that has them all, in place of a name.
	Tags map[string]string `json:"tags,omitempty"`
	// LaunchTemplateVersion is the version to give the group: a number, $Latest or $Default. The default is to keep its own.
	LaunchTemplateVersion string `json:"launchTemplateVersion,omitempty"`
}

// ClusterAPIPool is a MachineDeployment under OnDelete.
type ClusterAPIPool struct {
	// MachineDeployment is namespace/name.
	MachineDeployment string `json:"machineDeployment"`
	// ManagementCluster names the cluster that holds it, if that is another one.
	ManagementCluster string `json:"managementCluster,omitempty"`
}

// KarpenterPool is the drifted NodeClaims of a NodePool.
type KarpenterPool struct {
	// NodePool is the NodePool's name.
	NodePool string `json:"nodePool"`
}

// InPlacePool is a set of nodes that each get a node action from the settings.
type InPlacePool struct {
	// Selector matches the nodes' labels.
	Selector string `json:"selector"`
	// Action names a node action in the settings.
	Action string `json:"action"`
}
