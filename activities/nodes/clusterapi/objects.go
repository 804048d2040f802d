package clusterapi

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	apiGroup                = "cluster.x-k8s.io"
	deploymentLabel         = "cluster.x-k8s.io/deployment-name"
	setLabel                = "cluster.x-k8s.io/set-name"
	pausedAnnotation        = "cluster.x-k8s.io/paused"
	disableCreateAnnotation = "cluster.x-k8s.io/disable-machine-create"
	revisionAnnotation      = "machinedeployment.clusters.x-k8s.io/revision"
)

// The types here hold the fields of v1beta1 and v1beta2 side by side.

type machineDeployment struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas int      `json:"replicas"`
		Paused   bool     `json:"paused"`
		Template template `json:"template"`
		Strategy strategy `json:"strategy"`
		Rollout  struct {
			Strategy strategy `json:"strategy"`
		} `json:"rollout"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		Conditioned        `json:",inline"`
	} `json:"status"`
}

// Conditioned is the conditions in a status. It is exported so that decoding can reach it where it is embedded.
type Conditioned struct {
	Conditions pool.Conditions `json:"conditions"`
	V1Beta2    struct {
		Conditions pool.Conditions `json:"conditions"`
	} `json:"v1beta2"`
}

func (c Conditioned) all() pool.Conditions { return slices.Concat(c.V1Beta2.Conditions, c.Conditions) }

type strategy struct {
	Type string `json:"type"`
}

type machineSet struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Template template `json:"template"`
	} `json:"spec"`
	Status Conditioned `json:"status"`
}

type template struct {
	Spec struct {
		Version           string    `json:"version"`
		FailureDomain     string    `json:"failureDomain"`
		InfrastructureRef reference `json:"infrastructureRef"`
		Bootstrap         struct {
			ConfigRef      reference `json:"configRef"`
			DataSecretName string    `json:"dataSecretName"`
		} `json:"bootstrap"`
	} `json:"spec"`
}

type reference struct {
	Name string `json:"name"`
}

type machine struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ProviderID string `json:"providerID"`
	} `json:"spec"`
	Status struct {
		Phase          string `json:"phase"`
		FailureMessage string `json:"failureMessage"`
		Conditioned    `json:",inline"`
	} `json:"status"`
}

// String spells the fields whose change makes a machine outdated.
func (t template) String() string {
	var parts []string
	for _, field := range [][2]string{
		{"version", t.Spec.Version},
		{"infrastructureRef", t.Spec.InfrastructureRef.Name},
		{"bootstrap", cmp.Or(t.Spec.Bootstrap.ConfigRef.Name, t.Spec.Bootstrap.DataSecretName)},
		{"failureDomain", t.Spec.FailureDomain},
	} {
		if field[1] != "" {
			parts = append(parts, field[0]+" "+field[1])
		}
	}
	return strings.Join(parts, ", ")
}

func revision(metadata metav1.ObjectMeta) int {
	number, _ := strconv.Atoi(metadata.Annotations[revisionAnnotation])
	return number
}

func (d machineDeployment) refusal(apiVersion string) string {
	_, paused := d.Metadata.Annotations[pausedAnnotation]
	switch {
	case cmp.Or(d.Spec.Rollout.Strategy.Type, d.Spec.Strategy.Type) != "OnDelete":
		field := "spec.rollout.strategy"
		if apiVersion == "v1beta1" {
			field = "spec.strategy"
		}
		return fmt.Sprintf("Cluster API would replace its machines itself, with no regard for other pools' zones; set %s to {type: OnDelete}", field)
	case paused, d.Spec.Paused, d.Status.all().Find("Paused").Status == "True":
		return "it is paused, so a deleted machine would not be replaced; unpause it"
	}
	return ""
}

// member finds the node by its provider ID: a name may belong to a node of another cluster. The set is nil if the
// cache doesn't show it yet.
func (m machine) member(deployment machineDeployment, set *machineSet, nodes pool.Nodes) pool.Member {
	conditions := m.Status.all()
	upToDate := conditions.Find("UpToDate")
	member := pool.Member{
		ID: m.Metadata.Name, Node: nodes.ByProviderID[m.Spec.ProviderID],
		Leaving: m.Metadata.DeletionTimestamp != nil, Hopeless: m.Status.Phase == "Failed" && m.Metadata.DeletionTimestamp == nil,
		// Older releases lack the condition, and on newer ones it follows the revision only after a while.
		Outdated: upToDate.Status == "False" && upToDate.Reason == "NotUpToDate" ||
			set != nil && revision(set.Metadata) > 0 && revision(set.Metadata) < revision(deployment.Metadata),
		Trouble: cmp.Or(m.Status.FailureMessage, conditions.Trouble("InfrastructureReady", "BootstrapConfigReady", "BootstrapReady", "NodeHealthy", "Ready")),
	}
	if deleting := conditions.Find("Deleting"); member.Leaving {
		member.Trouble = deleting.Message
	}
	// Until then, the old set would replace a deleted machine with another outdated one.
	if member.Outdated && (set == nil || set.Metadata.Annotations[disableCreateAnnotation] != "true") {
		member.Hold = fmt.Sprintf("MachineSet %s to stop creating machines", m.setName())
	}
	return member
}

// setName prefers the owner, since a long name is hashed to fit the label.
func (m machine) setName() string {
	if owner := metav1.GetControllerOfNoCopy(&m.Metadata); owner != nil {
		return owner.Name
	}
	return m.Metadata.Labels[setLabel]
}
