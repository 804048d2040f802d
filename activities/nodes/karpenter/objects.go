package karpenter

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	hashAnnotation        = "karpenter.sh/nodepool-hash"
	hashVersionAnnotation = "karpenter.sh/nodepool-hash-version"
)

// nodePool is what Stagger reads of a NodePool.
type nodePool struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		// Replicas is set on a static pool, which keeps its size whatever the demand.
		Replicas *int                `json:"replicas"`
		Limits   corev1.ResourceList `json:"limits"`
		Template struct {
			Spec struct {
				Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
			} `json:"spec"`
		} `json:"template"`
		Disruption struct {
			ConsolidationPolicy string   `json:"consolidationPolicy"`
			ConsolidateAfter    string   `json:"consolidateAfter"`
			Budgets             []budget `json:"budgets"`
		} `json:"disruption"`
	} `json:"spec"`
	Status struct {
		Resources  corev1.ResourceList `json:"resources"`
		Conditions pool.Conditions     `json:"conditions"`
	} `json:"status"`
}

// A budget limits how many nodes Karpenter disrupts by itself.
type budget struct {
	Nodes    string   `json:"nodes"`
	Reasons  []string `json:"reasons"`
	Schedule string   `json:"schedule"`
}

// nodeClaim is what Stagger reads of a NodeClaim, which is one machine.
type nodeClaim struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		ProviderID string              `json:"providerID"`
		Capacity   corev1.ResourceList `json:"capacity"`
		Conditions pool.Conditions     `json:"conditions"`
	} `json:"status"`
}
