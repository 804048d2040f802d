package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// TargetChange says in a few words what a tier does to some targets, which all get the same change. Unlike a Change it is small, and
// has no value that could be a secret, so it may enter a history and the status.
type TargetChange struct {
	// Namespace is empty for targets that have none, such as node pools.
	Namespace string `json:"namespace,omitempty"`
	// Targets lists the first of them, and MoreTargets counts the rest.
	Targets     []string `json:"targets"`
	MoreTargets int      `json:"moreTargets,omitempty"`
	// Action words what no field shows: "created", "restarted", "3 nodes are replaced".
	Action string `json:"action,omitempty"`
	// Fields lists the first fields that differ, images first, and MoreFields counts the rest.
	Fields     []FieldChange `json:"fields,omitempty"`
	MoreFields int           `json:"moreFields,omitempty"`
}

// FieldChange is one field that differs. From and To are both empty if its values are kept out of the status.
type FieldChange struct {
	Field string `json:"field"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

// ChangeStatus is a TargetChange of one tier, in all the clusters that have it alike.
type ChangeStatus struct {
	Tier string `json:"tier"`
	// Clusters lists the first of them, and MoreClusters counts the rest.
	Clusters     []string `json:"clusters"`
	MoreClusters int      `json:"moreClusters,omitempty"`
	TargetChange
}

// Equal reports whether two changes have the same targets, and do the same to them.
func (c TargetChange) Equal(other TargetChange) bool {
	return c.DoesTheSame(other) && slices.Equal(c.Targets, other.Targets) && c.MoreTargets == other.MoreTargets
}

// DoesTheSame reports whether two changes differ in nothing but their targets.
func (c TargetChange) DoesTheSame(other TargetChange) bool {
	sameFields := slices.Equal(c.Fields, other.Fields) && c.MoreFields == other.MoreFields
	return c.Namespace == other.Namespace && c.Action == other.Action && sameFields
}

// Subject names the targets: "statefulset/db in namespace shop".
func (c TargetChange) Subject() string {
	const maxNamed = 5
	text := enumerateWithMore(c.Targets, c.MoreTargets, maxNamed)
	if c.Namespace != "" {
		text += " in namespace " + c.Namespace
	}
	return text
}

// Lines says what happens to the targets, with a line for each field.
func (c TargetChange) Lines() []string {
	var lines []string
	if c.Action != "" {
		lines = append(lines, c.Action)
	}
	for _, field := range c.Fields {
		lines = append(lines, field.String())
	}
	if c.MoreFields > 0 {
		lines = append(lines, "and "+Count(c.MoreFields, "more field"))
	}
	return lines
}

// Reversed is what undoing the change does.
func (c TargetChange) Reversed() TargetChange {
	c.Fields = slices.Clone(c.Fields)
	for i, field := range c.Fields {
		c.Fields[i].From, c.Fields[i].To = field.To, field.From
	}
	switch c.Action {
	case "":
	case Created:
		c.Action = "deleted again, unless it may hold data"
	case Restarted:
		c.Action = "restarted again, where it has been restarted"
	default:
		c.Action = "taken back, as far as it has come"
	}
	return c
}

// Abridged cuts a list down to some entries with some targets each. The last entry then stands for all the rest.
func Abridged(changes []TargetChange, maxEntries, maxTargets int) []TargetChange {
	kept := slices.Clone(changes)
	if len(changes) > maxEntries {
		rest := TargetChange{Action: "changed too; `stagger plan` has the details"}
		for _, change := range changes[maxEntries-1:] {
			rest.Targets = append(rest.Targets, change.Targets...)
			rest.MoreTargets += change.MoreTargets
		}
		kept = append(kept[:maxEntries-1], rest)
	}
	for i, change := range kept {
		named := min(len(change.Targets), maxTargets)
		kept[i].Targets, kept[i].MoreTargets = change.Targets[:named], change.MoreTargets+len(change.Targets)-named
	}
	return kept
}

// The actions that a comparison of two objects finds.
const (
	Created   = "created"
	Restarted = "restarted"
)

// HasValues reports whether the field is shown with what it goes from and to.
func (f FieldChange) HasValues() bool { return f.From != "" || f.To != "" }

// Values is "app:1 → app:2".
func (f FieldChange) Values() string {
	return cmp.Or(f.From, "(none)") + " → " + cmp.Or(f.To, "(none)")
}

func (f FieldChange) String() string {
	if !f.HasValues() {
		return f.Field + " changes"
	}
	return f.Field + ": " + f.Values()
}

// ClusterNames words the clusters of a change.
func (c ChangeStatus) ClusterNames() string {
	const maxNamed = 3
	return enumerateWithMore(c.Clusters, c.MoreClusters, maxNamed)
}

// enumerateWithMore is Enumerate for a list of which more items have been left out already.
func enumerateWithMore(items []string, more, limit int) string {
	named := items[:min(len(items), limit)]
	text := strings.Join(named, ", ")
	if more += len(items) - len(named); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
