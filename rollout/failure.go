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
	// Namespace is the object's. Node and Images are set for a pod: where it runs, and the images of its failing containers.
	Namespace string   `json:"namespace,omitempty"`
	Node      string   `json:"node,omitempty"`
	Images    []string `json:"images,omitempty"`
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

// Whereabouts words what is known of the object beside its name: "namespace shop, node a-1, image app:2". It may be empty.
func (f *Failure) Whereabouts() string {
	var parts []string
	if f.Namespace != "" {
		parts = append(parts, "namespace "+f.Namespace)
	}
	if f.Node != "" {
		parts = append(parts, "node "+f.Node)
	}
	for _, image := range f.Images {
		parts = append(parts, "image "+image)
	}
	return strings.Join(parts, ", ")
}

// InFull is the error with the object's whereabouts, cut to about limit bytes before those.
func (f *Failure) InFull(limit int) string {
	text := Clip(f.Error(), limit)
	if where := f.Whereabouts(); where != "" {
		text += " (" + where + ")"
	}
	return text
}

func (f *Failure) Error() string {
	if f.Object == "" {
		return f.Cause
	}
	return f.Object + ": " + f.Cause
}
