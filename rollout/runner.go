package rollout

import (
	"cmp"
	"strings"
)

// Hosting says what kind of Temporal runs a rollout.
type Hosting string

// The kinds of hosting. Release 4a7444d stored none.
const (
	// Embedded is the server of a state folder, which runs only while a command does.
	Embedded Hosting = "embedded"
	// Service is a Temporal service, which is never taken to be gone.
	Service Hosting = "service"
)

// Runner says who runs a rollout. It is zero for a rollout that release 4a7444d began.
type Runner struct {
	Hosting Hosting `json:"hosting,omitempty"`
	User    string  `json:"user,omitempty"`
	Host    string  `json:"host,omitempty"`
	// CI says that the variable CI was set, and Job is the URL of the job, if the system gives one.
	CI  bool   `json:"ci,omitempty"`
	Job string `json:"job,omitempty"`
}

// Known reports whether the rollout keeps an Account in its records, and says in its locks who runs it.
func (r Runner) Known() bool { return r.Hosting != "" }

// String words the runner for people: "ada@laptop", or "runner@fv-az1, CI job https://...". It is empty if nothing is known.
func (r Runner) String() string {
	var parts []string
	if who := strings.Trim(r.User+"@"+r.Host, "@"); who != "" {
		parts = append(parts, who)
	}
	if r.CI || r.Job != "" {
		parts = append(parts, strings.TrimSpace("CI job "+r.Job))
	}
	return Plain(strings.Join(parts, ", "))
}

// takenOverCause begins the cause of the failure of a rollout that another installation has taken over.
const takenOverCause = "another run of this name has taken the rollout over: "

// TakenOver returns the failure of a rollout that another installation has taken over.
func TakenOver(by Runner) *Failure {
	return &Failure{Cause: takenOverCause + cmp.Or(by.String(), "on a Temporal service")}
}

// Takeover returns the words of TakenOver that a failure has, or "" if it has another cause.
func (f *Failure) Takeover() string {
	if at := strings.Index(f.Cause, takenOverCause); at >= 0 {
		return f.Cause[at:]
	}
	return ""
}
