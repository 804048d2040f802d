package rollout

import (
	"time"

	"stagger.dev/stagger/config/plan"
)

// CheckRequest asks for a check to be sampled for a while. A long check is a series of such requests.
type CheckRequest struct {
	Rollout string     `json:"rollout"`
	Step    string     `json:"step,omitempty"`
	Tier    string     `json:"tier,omitempty"`
	Cluster Cluster    `json:"cluster"`
	Check   plan.Check `json:"check"`
	// Throughout marks a `during` check, which can fail but never passes.
	Throughout bool `json:"throughout,omitempty"`
	// Idle has a steady check sampled until it is steady no more, and Once asks for one sample, at once.
	Idle bool `json:"idle,omitempty"`
	Once bool `json:"once,omitempty"`
	// Since is when the hold began. A sample that was taken earlier doesn't count.
	Since time.Time `json:"since"`
	// Change is what the check is to judge. It is zero while the rollout has not begun in the cluster.
	Change Rolled `json:"change,omitzero"`
	// State is what the previous request returned.
	State CheckState `json:"state,omitzero"`
}

// Rolled is what a rollout has done in a cluster so far, as a check needs to know it.
type Rolled struct {
	// Began is when the rollout started, and Ended when it last worked on a tier. A range must lie after Ended.
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`
	// Owner holds the locks of the workloads whose new pods must be scraped. If it is zero, none need be.
	Owner Owner `json:"owner,omitzero"`
	// Skip names the units that somebody has told the rollout to go on without.
	Skip []string `json:"skip,omitempty"`
}

// CheckState is how far a check has come. Its durations count only time that was watched.
type CheckState struct {
	// Good is the length of the current run of good samples.
	Good time.Duration `json:"good,omitempty"`
	// Waited counts toward the check's timeout.
	Waited time.Duration `json:"waited,omitempty"`
	// Stale is how long scrapes have been missing since the last good sample.
	Stale time.Duration `json:"stale,omitempty"`
	// Early says that the last sample came too soon after the change, so that the time since counts toward no limit.
	Early bool `json:"early,omitempty"`
	// SampledAt is the time of the last sample.
	SampledAt time.Time `json:"sampledAt,omitzero"`
	// WaitsFor is worded like the field of Progress.
	WaitsFor string `json:"waitsFor,omitempty"`
}

// Checked answers a CheckRequest. With neither Passed nor Failure, the check goes on.
type Checked struct {
	State   CheckState `json:"state,omitzero"`
	Passed  bool       `json:"passed,omitempty"`
	Failure *Failure   `json:"failure,omitempty"`
	// Steady says that a `during` check is good, and has used up none of its timeout.
	Steady bool `json:"steady,omitempty"`
}
