// Package plan defines what users write: the plan's types, its strict decoding, its validation and its JSON Schema.
// It does no I/O.
//
// Begin with [Plan] and [Tier], and then [Decode]. The types of a tier kind are in a file named after it, and its rules in
// the file beside that one: workloads.go and workloads_validate.go. The rules that several kinds share are in rules.go.
//
// To add a field, give it a json tag, with omitempty or omitzero unless it is required, and a comment, which becomes its
// description in the schema. Decoding and [Tier.Expand] follow the types. `go test ./config/plan -update` writes the schema.
//
// To add a tier kind, give [Tier] a field that points to a type which implements [Spec]. To add a provider of nodes, give
// [Pool] a field that points to a type which implements provider. Then use the field in testdata/full.yaml, and write the
// schema. The tests in spec_test.go name whatever is still missing.
//
// A decoded plan is stored in workflow histories as JSON, so a field's name and meaning never change.
package plan
