package rollout

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Verb names a control. Each is both a signal and an update.
type Verb string

// The controls.
const (
	Approve  Verb = "approve"
	Pause    Verb = "pause"
	Resume   Verb = "resume"
	Abort    Verb = "abort"
	Rollback Verb = "rollback"
)

// Control is the payload of a control. Every field is optional.
type Control struct {
	Approval string `json:"approval,omitempty"`
	Cluster  string `json:"cluster,omitempty"`
	// By is who the sender claims to be.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	ToStep string `json:"toStep,omitempty"`
	// Command is the CommandName of `stagger rollback NAME -- COMMAND...`.
	Command      string   `json:"command,omitempty"`
	SkipUnits    []string `json:"skipUnits,omitempty"`
	SkipClusters []string `json:"skipClusters,omitempty"`
}

// Verdict answers a control that was sent as an update and accepted. A refused update fails with the reason.
type Verdict struct {
	Message string `json:"message"`
	// Repeats is set if a replacement's idempotency key was used up, so that nothing was replaced. It says how that rollout closed.
	Repeats State `json:"repeats,omitempty"`
}

// ControlRecord is one entry of the audit trail.
type ControlRecord struct {
	At   time.Time `json:"at"`
	Verb Verb      `json:"control"`
	Control
	Refused bool `json:"refused,omitempty"`
	// Verdict is what the control did, or why it was refused.
	Verdict string `json:"verdict"`
}

const maxControlSize = 4 << 10

// ParseControl reads the JSON payload of a control: nothing, an object, or a bare string, which is the approval for
// approve and otherwise the reason. A misspelt or misplaced field is an error, because ignoring it could approve or undo
// more than was meant. Only pause never fails: stopping is always safe.
func ParseControl(verb Verb, data []byte) (Control, error) {
	control, err := parseControl(verb, bytes.TrimSpace(data))
	if err != nil && verb == Pause {
		return Control{Reason: "unreadable payload: " + Clip(err.Error(), 200)}, nil
	}
	return control, err
}

func parseControl(verb Verb, data []byte) (Control, error) {
	var control Control
	if len(data) == 0 {
		return control, nil
	}
	if len(data) > maxControlSize {
		return control, fmt.Errorf("the payload has %d bytes, and the limit is %d", len(data), maxControlSize)
	}
	if data[0] == '"' {
		text := &control.Reason
		if verb == Approve {
			text = &control.Approval
		}
		if err := json.Unmarshal(data, text); err != nil {
			return Control{}, fmt.Errorf("the payload is not valid JSON: %w", err)
		}
		return control, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&control); err != nil {
		return Control{}, fmt.Errorf("the payload must be a string, or an object with "+
			"approval, cluster, by, reason, toStep, skipUnits or skipClusters: %w", err)
	}
	if decoder.InputOffset() != int64(len(data)) {
		return Control{}, errors.New("the payload has text after its JSON value")
	}
	return control, control.suits(verb)
}

// suits refuses a field that belongs to another control.
func (c Control) suits(verb Verb) error {
	narrowsAnApproval := c.Approval != "" || c.Cluster != ""
	switch {
	case verb != Approve && narrowsAnApproval:
		return fmt.Errorf("approval and cluster belong to approve, not to %s", verb)
	case verb != Rollback && c.ToStep != "":
		return fmt.Errorf("toStep belongs to rollback, not to %s", verb)
	case verb != Rollback && c.Command != "":
		return fmt.Errorf("command belongs to rollback, not to %s", verb)
	case verb != Resume && len(c.SkipUnits)+len(c.SkipClusters) > 0:
		return fmt.Errorf("skipUnits and skipClusters belong to resume, not to %s", verb)
	}
	return nil
}
