package rollout

// AutorollID is the workflow ID of the Autoroll that runs the plan of this name.
func AutorollID(name string) string { return "autoroll/" + name }

// AutorollStatus answers the status query of an Autoroll.
type AutorollStatus struct {
	// Name is the name of the plan, and so of its rollouts.
	Name       string `json:"name"`
	PlanDigest string `json:"planDigest,omitempty"`
	// Cluster is set if the plan has only one.
	Cluster *Cluster `json:"cluster,omitempty"`
	// Watching says that the plan has been accepted.
	Watching bool   `json:"watching"`
	Reason   string `json:"reason"`
	Rollouts int    `json:"rollouts"`
}

// PendingRequest asks for the revisions of a cluster's tiers.
type PendingRequest struct {
	PreflightRequest
	// Wait makes the activity return only once it has news for somebody who has seen Known.
	Wait  bool    `json:"wait,omitempty"`
	Known Reading `json:"known,omitempty"`
	// Rolling says that a rollout is at work on the tiers. Only their revisions are read then.
	Rolling bool `json:"rolling,omitempty"`
}

// FollowRequest asks for the Overview of a rollout.
type FollowRequest struct {
	Name string `json:"name"`
	// ID and Run are those of an earlier Overview. Without them, the latest rollout of the name is meant.
	ID  string `json:"id,omitempty"`
	Run string `json:"run,omitempty"`
	// Known, if set, makes the activity wait for an Overview with another Digest, or another Idle.
	Known string `json:"known,omitempty"`
	Idle  bool   `json:"idle,omitempty"`
}

// Overview is what an Autoroll needs to know of a rollout. The zero value says that there is none.
type Overview struct {
	// ID is Temporal's ID of the rollout's first run, Run that of its latest, and Owner its Owner.ID.
	ID    string `json:"id,omitempty"`
	Run   string `json:"run,omitempty"`
	Owner string `json:"owner,omitempty"`
	Open  bool   `json:"open,omitempty"`

	PlanDigest string `json:"planDigest,omitempty"`
	// Checked has the revisions that the preflight saw, in the clusters that are not skipped.
	Checked Reading `json:"checked,omitempty"`
	// Bars has the revisions that halted or were given up.
	Bars Bars `json:"bars,omitempty"`

	// LeaveAlone says why an Autoroll must leave the open rollout alone.
	LeaveAlone string `json:"held,omitempty"`
	// Halted says that it has halted, and Superseded is the cause if that is a newer change.
	Halted     bool   `json:"halted,omitempty"`
	Superseded string `json:"superseded,omitempty"`
	// Idle says that it has been standing still, so that the Autoroll's waits may be idle too.
	Idle bool `json:"idle,omitempty"`

	// Outcome and Reason are set once the rollout has ended, unless it was terminated.
	Outcome State  `json:"outcome,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Changed says that it started a move, and Skipped that it went on without something.
	Changed bool `json:"changed,omitempty"`
	Skipped bool `json:"skipped,omitempty"`
	Refused bool `json:"refused,omitempty"`
}

// Digest changes with whatever an Autoroll would act on.
func (o Overview) Digest() string {
	o.Run = ""
	o.Changed = false
	o.Idle = false
	return shortDigest(o)
}

// Renewal asks a rollout that an Autoroll started to begin its plan again, for what the targets now have.
type Renewal struct {
	Plan       string `json:"plan"`
	PlanDigest string `json:"planDigest"`
	// Seen is what the Autoroll has read. The rollout goes by its own preflight.
	Seen Reading `json:"seen,omitempty"`
	Bars Bars    `json:"bars,omitempty"`
}

// RenewRequest sends a Renewal to the rollout with this name and Overview.ID.
type RenewRequest struct {
	Name    string  `json:"name"`
	ID      string  `json:"id"`
	Renewal Renewal `json:"renewal"`
}

// Renewed answers a RenewRequest.
type Renewed struct {
	// Refusal says why the rollout was not replaced.
	Refusal string `json:"refusal,omitempty"`
}
