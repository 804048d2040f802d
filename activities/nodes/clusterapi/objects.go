package clusterapi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"stagger.dev/stagger/activities/nodes/pool"
)

const (
	apiGroup                = "cluster.x-k8s.io"
	deploymentLabel         = "cluster.x-k8s.io/deployment-name"
	setLabel                = "cluster.x-k8s.io/set-name"
	pausedAnnotation        = "cluster.x-k8s.io/paused"
	disableCreateAnnotation = "cluster.x-k8s.io/disable-machine-create"
	skipChecksAnnotation    = "machineset.cluster.x-k8s.io/skip-preflight-checks"
	topologyLabel           = "topology.cluster.x-k8s.io/owned"
	revisionAnnotation      = "machinedeployment.clusters.x-k8s.io/revision"
)

// The types here have the fields of v1beta1 and v1beta2 side by side.

type machineDeployment struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ClusterName string   `json:"clusterName"`
		Replicas    int      `json:"replicas"`
		Paused      bool     `json:"paused"`
		Template    template `json:"template"`
		Strategy    strategy `json:"strategy"`
		Rollout     struct {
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
	Conditions []condition `json:"conditions"`
	V1Beta2    struct {
		Conditions []condition `json:"conditions"`
	} `json:"v1beta2"`
}

type condition struct {
	pool.Condition `json:",inline"`
	// ObservedGeneration is zero in the conditions of v1beta1.
	ObservedGeneration int64 `json:"observedGeneration"`
}

// all returns the conditions, those of v1beta2 first. A message that is a list becomes one line.
func (c Conditioned) all() (all pool.Conditions) {
	for _, entry := range slices.Concat(c.V1Beta2.Conditions, c.Conditions) {
		lines := strings.Split(entry.Message, "\n")
		for i, line := range lines {
			lines[i] = strings.TrimLeft(line, " *")
		}
		entry.Message = strings.ReplaceAll(strings.Join(lines, "; "), ":;", ":")
		all = append(all, entry.Condition)
	}
	return all
}

// lags reports whether a condition was set for an earlier spec than the object has now.
func (c Conditioned) lags(conditionType string, metadata metav1.ObjectMeta) bool {
	return slices.ContainsFunc(slices.Concat(c.V1Beta2.Conditions, c.Conditions), func(entry condition) bool {
		return entry.Type == conditionType && entry.ObservedGeneration > 0 && entry.ObservedGeneration < metadata.Generation
	})
}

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
	APIGroup   string `json:"apiGroup"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

func (r reference) groupKind() schema.GroupKind {
	group, _, _ := strings.Cut(r.APIVersion, "/")
	return schema.GroupKind{Group: cmp.Or(r.APIGroup, group), Kind: r.Kind}
}

type machine struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ProviderID string `json:"providerID"`
	} `json:"spec"`
	Status struct {
		Phase          string `json:"phase"`
		FailureMessage string `json:"failureMessage"`
		Deprecated     struct {
			V1Beta1 struct {
				FailureMessage string `json:"failureMessage"`
			} `json:"v1beta1"`
		} `json:"deprecated"`
		Conditioned `json:",inline"`
	} `json:"status"`
}

// String spells the fields whose change makes a machine outdated. The text is stored in baselines and enters the revision,
// so its form must stay.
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

// versionIn returns the Kubernetes version in a template's String, or "".
func versionIn(spelled string) string {
	first, _, _ := strings.Cut(spelled, ", ")
	if version, found := strings.CutPrefix(first, "version "); found {
		return version
	}
	return ""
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
