package plan

import (
	"time"

	"stagger.dev/stagger/config/strict"
)

// Kind names what a tier rolls, as the plan spells it.
type Kind string

// Spec is the part of a tier that belongs to its kind. A field of Tier whose type is a Spec is a tier kind: it is decoded,
// validated, has its variables filled in and is shown to the engine with no further wiring.
type Spec interface {
	// Kind is the JSON name of the field.
	Kind() Kind
	// Traits tells the engine how to treat the tier.
	Traits() Traits
	// validate reports each mistake at its field. last says that no tier follows.
	validate(at strict.Field, last bool)
}

// Traits is all that the engine knows of a tier's kind. Workflows decide by it, so what it says of a stored plan must
// never change.
type Traits struct {
	// UnitTimeout is the time allowed for one unit, unless the tier has a progressTimeout.
	UnitTimeout time.Duration
	// Expects says that the tier waits for somebody else to make its change.
	Expects bool
	// Withholds says that the tier's targets are to be withheld before their turn, since somebody else writes to them.
	Withholds bool
	// AlwaysPending says that the tier has work each time that it runs, as a restart has. Autoroll refuses it.
	AlwaysPending bool
	// TakesShares says that the steps' capacity and traffic apply to the tier, and that a halt withdraws them.
	TakesShares bool
	// HasConfiguration says that the tier writes objects which pods read. A rollback restores those before any pod. Ask the
	// plan's own tier, since a Lean one has lost its manifests.
	HasConfiguration bool
	// MayBeIrreversible says that only a survey can tell whether the tier can be undone.
	MayBeIrreversible bool
	// KeepsMarksOnRenewal says that the tier's marks must stay while autoroll moves on to a newer change.
	KeepsMarksOnRenewal bool
}

// usualUnitTimeout suits a unit that is a pod.
const usualUnitTimeout = 10 * time.Minute

// specFields lists the fields of Tier that are a Spec.
var specFields = fieldsThatAre[Tier, Spec]()

// Kinds lists the tier kinds that a plan may have.
func Kinds() (kinds []Kind) {
	for _, field := range specFields {
		kinds = append(kinds, Kind(field.Key))
	}
	return kinds
}

// Spec returns the part of the tier that belongs to its kind. It is never nil.
func (t Tier) Spec() Spec {
	if set := specFields.setIn(t); len(set) > 0 {
		return set[0].option
	}
	return unknownSpec{}
}

// unknownSpec is what is left of a kind from a later version, whose field was dropped when the tier was decoded. No
// worker rolls it.
type unknownSpec struct{}

func (unknownSpec) Kind() Kind { return "" }

func (unknownSpec) Traits() Traits {
	return Traits{UnitTimeout: usualUnitTimeout, MayBeIrreversible: true}
}

func (unknownSpec) validate(strict.Field, bool) {}
