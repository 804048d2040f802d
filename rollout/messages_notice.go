package rollout

import "time"

// Occasion is why a notice is sent.
type Occasion string

// The occasions for a notice.
const (
	OnStart    Occasion = "Started"
	OnApproval Occasion = "ApprovalAwaited"
	OnHalt     Occasion = "Halted"
	OnEnd      Occasion = "Ended"
)

// Notice is one notification. A webhook receives it as it is.
type Notice struct {
	Event    Occasion  `json:"event"`
	Rollout  string    `json:"rollout"`
	ID       string    `json:"id"`
	At       time.Time `json:"at"`
	State    State     `json:"state"`
	Reason   string    `json:"reason"`
	Approval string    `json:"approval,omitempty"`
	Cluster  string    `json:"cluster,omitempty"`
	Next     []string  `json:"next,omitempty"`
	Authors
	// Changes has the first few of the status, in the notice of the start and in that of a halt.
	Changes []ChangeStatus `json:"changes,omitempty"`
}

// NotifyRequest asks for a notice to be sent to an endpoint in the settings.
type NotifyRequest struct {
	Endpoint string `json:"endpoint"`
	Notice   Notice `json:"notice"`
}
