package rollout

import (
	"fmt"
	"strings"
	"time"

	"stagger.dev/stagger/config/plan"
)

// Failure is why a rollout halts. As an error it is permanent: activities return it instead of retrying.
type Failure struct {
	// Cluster and Tier are filled in by the engine.
	Cluster string `json:"cluster,omitempty"`
	Tier    string `json:"tier,omitempty"`
	// Object is what failed: "pod/ingester-a-3".
	Object string `json:"object,omitempty"`
	// Unit is the name that `resume --skip-unit` takes, if one unit is at fault.
	Unit  string `json:"unit,omitempty"`
	Cause string `json:"cause"`
	// Evidence is further lines for the report, such as events and the tail of a log.
	Evidence []string `json:"evidence,omitempty"`
	// TimedOut tells a slow unit from a hopeless one.
	TimedOut bool `json:"timedOut,omitempty"`
	// Superseded says that the cause is a newer change, and not the one that was being rolled.
	Superseded bool `json:"superseded,omitempty"`
}

// Fail returns a failure of an object.
func Fail(object, format string, args ...any) *Failure {
	return &Failure{Object: object, Cause: fmt.Sprintf(format, args...)}
}

// TimedOutWaiting returns the failure of a wait that has used up its time. waitsFor is worded like the field of Progress.
func TimedOutWaiting(after time.Duration, waitsFor string) *Failure {
	return &Failure{TimedOut: true, Cause: fmt.Sprintf("timed out after %s, waiting for %s", plan.Duration(after), waitsFor)}
}

// faultCause begins the cause of a failure that is a panic.
const faultCause = "a fault in Stagger itself; please report it: "

// Fault returns the failure for a panic.
func Fault(panicked string) *Failure { return &Failure{Cause: faultCause + panicked} }

// IsFault reports whether the failure comes from Fault. A nil failure does not.
func (f *Failure) IsFault() bool { return f != nil && strings.Contains(f.Cause, faultCause) }

func (f *Failure) Error() string {
	if f.Object == "" {
		return f.Cause
	}
	return f.Object + ": " + f.Cause
}
