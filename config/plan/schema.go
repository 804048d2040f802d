package plan

import _ "embed"

// schema is generated from this package's types and their comments, by `go test ./config/plan -update`.
//
//go:embed schema.json
var schema string

// Schema returns the JSON Schema of a plan, for editors. Decode takes more spellings, and checks more rules.
func Schema() []byte { return []byte(schema) }
