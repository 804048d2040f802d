package rollout

import (
	"cmp"
	"slices"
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

// Runner says who has started a rollout, where and why. It is zero for a rollout that release 4a7444d began.
type Runner struct {
	Hosting Hosting `json:"hosting,omitempty"`
	// By and Reason are what `stagger run` was given. Like all the fields, they are what the starter claims.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	User   string `json:"user,omitempty"`
	Host   string `json:"host,omitempty"`
	// CI says that the variable CI was set. Job is the URL of the job and Commit what it has checked out, if the system says.
	CI     bool   `json:"ci,omitempty"`
	Job    string `json:"job,omitempty"`
	Commit string `json:"commit,omitempty"`
}

// Known reports whether the rollout keeps an Account in its records, and says in its locks who runs it.
func (r Runner) Known() bool { return r.Hosting != "" }

// Clipped bounds each field, since a runner travels with every request of its rollout.
func (r Runner) Clipped() Runner {
	const maxName, maxURL, maxReason = 64, 200, 300
	r.By, r.User, r.Host, r.Commit = Clip(r.By, maxName), Clip(r.User, maxName), Clip(r.Host, maxName), Clip(r.Commit, maxName)
	r.Job, r.Reason = Clip(r.Job, maxURL), Clip(r.Reason, maxReason)
	return r
}

// Who is the person: "ada@laptop", or with --by "oncall as ada@laptop". It is empty if nothing is known.
func (r Runner) Who() string {
	account := strings.Trim(r.User+"@"+r.Host, "@")
	if r.By == "" || r.By == r.User || account == "" {
		return Plain(cmp.Or(account, r.By))
	}
	return Plain(r.By + " as " + account)
}

// Origin is the job: "CI job https://..., commit 4f2a91c0d3e7". It is empty outside CI.
func (r Runner) Origin() string {
	const shortCommit = 12
	var parts []string
	if r.CI || r.Job != "" {
		parts = append(parts, strings.TrimSpace("CI job "+r.Job))
	}
	if r.Commit != "" {
		parts = append(parts, "commit "+strings.ToValidUTF8(r.Commit[:min(len(r.Commit), shortCommit)], ""))
	}
	return Plain(strings.Join(parts, ", "))
}

// String is Who and Origin. It is empty if nothing is known.
func (r Runner) String() string { return joinPresent(", ", r.Who(), r.Origin()) }

// WithReason is String, and why: `ada@laptop, for "CVE fix"`.
func (r Runner) WithReason() string {
	if r.Reason == "" {
		return r.String()
	}
	return cmp.Or(r.String(), "somebody") + `, for "` + Plain(r.Reason) + `"`
}

func joinPresent(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// Authors says whose rollout it is. Both are left out where nothing is known.
type Authors struct {
	StartedBy Runner `json:"startedBy,omitzero"`
	// ReplacedBy gave the plan that runs now, if that is not the first.
	ReplacedBy Runner `json:"replacedBy,omitzero"`
}

// Lines words the authors: "Started by ada@laptop".
func (a Authors) Lines() []string {
	var lines []string
	if who := a.StartedBy.WithReason(); who != "" {
		lines = append(lines, "Started by "+who)
	}
	if who := a.ReplacedBy.WithReason(); who != "" {
		lines = append(lines, "Plan replaced by "+who)
	}
	return lines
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
