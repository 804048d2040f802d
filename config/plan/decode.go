package plan

import (
	"crypto/sha256"
	"encoding/hex"

	"stagger.dev/stagger/config/strict"
)

// MaxSize is the most bytes that a plan may have, with its manifests inlined.
const MaxSize = strict.MaxSize

type (
	// Problem is one reason to refuse a plan, with its line and the path of its field.
	Problem = strict.Problem
	// Problems is the error of Decode: all that is wrong with a plan.
	Problems = strict.Problems
)

// Decode reads and validates a plan in YAML or JSON. Its error is Problems.
func Decode(text []byte) (Plan, error) { return DecodeWithFiles(text, nil) }

// DecodeWithFiles is Decode for a plan whose manifests may be paths. It replaces each by the objects that read finds.
func DecodeWithFiles(text []byte, read ReadFiles) (Plan, error) {
	root, err := strict.Parse(text)
	if err != nil {
		return Plan{}, err
	}
	if !root.Written() {
		return Plan{}, Problems{{Message: "the plan is empty; it needs apiVersion, name and tiers"}}
	}
	var p Plan
	strict.Decode(root, &p, strict.Options{Tag: "json", Require: true})
	p.validate(root)
	p.inlineManifests(root, read)
	if problems := root.Problems(); len(problems) > 0 {
		return Plan{}, problems
	}
	if encoded, err := p.Encode(); err != nil || len(encoded) > MaxSize {
		return Plan{}, Problems{{Message: "with its aliases and manifests filled in, the plan is larger than 1 MiB; split it"}}
	}
	return p, nil
}

// Encode writes the plan as JSON, which Decode reads back.
func (p Plan) Encode() ([]byte, error) { return strict.Marshal(p) }

// Digest identifies a decoded plan, whatever the form in which it was written and whichever context it is run with.
func (p Plan) Digest() string {
	p.Destination = nil
	// Only a NaN or a malformed Document fails to encode, and Decode lets neither through.
	encoded, _ := p.Encode()
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}
