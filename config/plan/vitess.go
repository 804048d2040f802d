package plan

// Vitess rolls a Vitess cluster: a VitessCluster of vitess-operator, or plain workloads.
type Vitess struct {
	// Namespace defaults to "default".
	Namespace string      `json:"namespace,omitempty"`
	Order     VitessOrder `json:"order,omitempty"`
	// Vtctld names an endpoint in the settings. Without it, vtctld is reached by port-forward.
	Vtctld            string `json:"vtctld,omitempty"`
	MaxParallelShards int    `json:"maxParallelShards,omitempty"`
	// BufferCooldown defaults to what the gates are configured with.
	BufferCooldown Duration `json:"bufferCooldown,omitempty"`

	VitessCluster string   `json:"vitessCluster,omitempty"`
	Images        Images   `json:"images,omitempty"`
	Patch         Document `json:"patch,omitempty"`

	Tablets *VitessWorkloads `json:"tablets,omitempty"`
	Gates   *VitessWorkloads `json:"gates,omitempty"`
}

// VitessWorkloads is one component of an installation that has no operator.
type VitessWorkloads struct {
	Selector string `json:"selector"`
	Images   Images `json:"images,omitempty"`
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
