package plan

import "slices"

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

// Pool is a group of nodes. Exactly one provider is set.
type Pool struct {
	// Name is unique among the tier's pools.
	Name       string          `json:"name"`
	AWS        *AWSPool        `json:"aws,omitempty"`
	ClusterAPI *ClusterAPIPool `json:"clusterAPI,omitempty"`
	Karpenter  *KarpenterPool  `json:"karpenter,omitempty"`
	InPlace    *InPlacePool    `json:"inPlace,omitempty"`
	Migrate    *MigratePool    `json:"migrate,omitempty"`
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
	// IgnorePreDrainHooks rolls Machines that have pre-drain hooks, which then run after the drain.
	IgnorePreDrainHooks bool `json:"ignorePreDrainHooks,omitempty"`
	// IgnoreDrainRules evicts pods whatever the MachineDrainRules say of them.
	IgnoreDrainRules bool `json:"ignoreDrainRules,omitempty"`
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

// MigratePool is a pool whose pods move to its successor.
type MigratePool struct {
	// From matches the labels of the old pool's nodes.
	From string `json:"from"`
	// To matches the labels of the new pool's nodes, of which there need be none yet if an autoscaler adds them.
	To string `json:"to"`
	// Action names a node action in the settings that removes a drained machine. Without one, the node stays cordoned.
	Action string `json:"action,omitempty"`
}

// ReservesRoom reports whether one of the pools may grow on demand, so that room for a node's pods is reserved before its drain.
func (n *NodePools) ReservesRoom() bool {
	return slices.ContainsFunc(n.Pools, func(p Pool) bool { return p.Karpenter != nil || p.Migrate != nil })
}
