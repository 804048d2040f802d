package rollout

import "time"

// AutorollID is the workflow ID of the Autoroll that runs the plan of this name.
func AutorollID(name string) string { return "autoroll/" + name }

// AutorollStatus answers the status query of an Autoroll.
type AutorollStatus struct {
	// Name is the name of the plan, and so of its rollouts.
	Name       string `json:"name"`
	PlanDigest string `json:"planDigest,omitempty"`
	// Watching says that the plan has been accepted.
	Watching bool   `json:"watching"`
	Reason   string `json:"reason"`
	Rollouts int    `json:"rollouts"`
}

// PendingRequest asks whether tiers have a pending change in a cluster.
type PendingRequest struct {
	PreflightRequest
	// Wait makes the activity return only once a change is pending at another revision than Settled.
	Wait    bool   `json:"wait,omitempty"`
	Settled string `json:"settled,omitempty"`
	// Limit, if set, lets Settled lapse after this much watching.
	Limit time.Duration `json:"limit,omitempty"`
}

// Drift answers a PendingRequest.
type Drift struct {
	Pending bool `json:"pending,omitempty"`
	// Revision is a digest of what the targets are meant to run. It is set if a change is pending.
	Revision string `json:"revision,omitempty"`
}
