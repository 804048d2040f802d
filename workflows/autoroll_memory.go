package workflows

import (
	"slices"
	"time"

	"stagger.dev/stagger/rollout"
)

// retryRefused is how long a change that was refused is left. Its cause may pass with no edit.
const retryRefused = 5 * time.Minute

// autorollMemory is what one run of an Autoroll hands to the next, so its JSON must keep its form. Its methods decide
// whether to start a rollout.
type autorollMemory struct {
	Rollouts int `json:"rollouts,omitempty"`
	// Following and Run are the ID and the run of the rollout that was open at the last look.
	Following string `json:"following,omitempty"`
	Run       string `json:"run,omitempty"`
	// Concluded is the ID of the last rollout whose end has been taken in, and Last says how it ended.
	Concluded string `json:"concluded,omitempty"`
	Last      string `json:"last,omitempty"`

	Bars rollout.Bars `json:"bars,omitempty"`
	// Started is the last start of a rollout, and Offered the last renewal.
	Started attempt `json:"started,omitzero"`
	Offered attempt `json:"offered,omitzero"`
}

// attempt keeps what achieved nothing from being repeated at once.
type attempt struct {
	// Of is a digest of what was tried.
	Of string `json:"of"`
	// Until is when it may be tried again. Zero means never.
	Until   time.Time `json:"until,omitzero"`
	Refusal string    `json:"refusal,omitempty"`
}

// covers reports whether what a digest identifies has been tried, and is not to be tried again yet.
func (a attempt) covers(digest string, now time.Time) bool {
	tooSoon := a.Until.IsZero() || now.Before(a.Until)
	return a.Of == digest && tooSoon
}

// takeInEnd learns, once, from the end of the latest rollout of the plan's name, whoever started it.
func (m *autorollMemory) takeInEnd(ended rollout.Overview, planDigest string, reading rollout.Reading, now time.Time) {
	m.Following, m.Run = "", ""
	m.Offered = attempt{}
	if ended.ID == "" || ended.ID == m.Concluded {
		return
	}
	m.Concluded = ended.ID
	m.Last = rollout.Clip(ended.Reason, maxLine)
	m.Bars = m.Bars.With(ended.Bars...)
	triedThisReading := ended.PlanDigest == planDigest && len(ended.Checked) > 0 && !slices.ContainsFunc(reading, ended.Checked.Differs)
	if triedThisReading {
		m.Started = attempt{Of: reading.Digest()}
	}
	switch {
	case ended.Outcome == rollout.Completed && ended.Skipped:
		// What was skipped is still pending, and is left until the next edit.
	case ended.Outcome == rollout.Completed && ended.Changed:
		m.Started = attempt{}
	case ended.Outcome == rollout.Completed, ended.Refused:
		m.Started.Until = now.Add(retryRefused)
	}
}

// idleness is why an Autoroll starts no rollout now.
type idleness struct {
	reason string
	// until is when to look again even with no news. Zero means never.
	until time.Time
}

// whyNotStart returns nil if a rollout is to be started. It first forgets the bars and the attempt that the reading shows
// to be of no more use.
func (m *autorollMemory) whyNotStart(clusters []rollout.Itinerary, reading rollout.Reading, now time.Time) *idleness {
	const noChange = "waiting for a change"
	// A cluster that has no worker is missing from the reading, and may still have a barred revision.
	unread := slices.IndexFunc(clusters, func(itinerary rollout.Itinerary) bool {
		return len(reading.In(itinerary.Cluster.Name)) < len(itinerary.Tiers)
	})
	if unread < 0 {
		m.Bars = m.Bars.Outstanding(reading)
	}
	if reading.Done() {
		m.Started = attempt{}
	}
	revision, barred := m.Bars.Against(reading)
	switch {
	case !reading.Pending():
		return &idleness{reason: noChange}
	case unread >= 0:
		return &idleness{reason: "waiting for a worker of cluster " + clusters[unread].Cluster.Name, until: now.Add(queueTimeout)}
	case barred:
		return &idleness{reason: "waiting for an edit: " + describeBarred(revision)}
	case m.Started.covers(reading.Digest(), now):
		return &idleness{reason: noChange, until: m.Started.Until}
	}
	return nil
}
