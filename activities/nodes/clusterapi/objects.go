package clusterapi

import (
	"cmp"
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

// The types here have the fields of v1beta1 and v1beta2 side by side.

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

// revision is the number that the controller gives each template of a deployment, or zero.
func revision(metadata metav1.ObjectMeta) int {
	number, _ := strconv.Atoi(metadata.Annotations[revisionAnnotation])
	return number
}

// setName names the machine's set. It prefers the owner, since a long name is hashed to fit the label.
func (m machine) setName() string {
	if owner := metav1.GetControllerOfNoCopy(&m.Metadata); owner != nil {
		return owner.Name
	}
	return m.Metadata.Labels[setLabel]
}

// trouble is the set's own reason why it lacks a machine.
func (s machineSet) trouble() string {
	if scaling := s.Status.all().Find("ScalingUp"); scaling.Status == "True" {
		return scaling.Message
	}
	return s.Status.all().Trouble("MachinesCreated")
}
