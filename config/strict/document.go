package strict

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
)

// JSON returns a written field's value as JSON with sorted keys, read as kubectl reads YAML. If that fails, the reason
// is among the document's Problems.
func (f Field) JSON() (text []byte, ok bool) {
	before := len(f.report.problems)
	value := f.untyped()
	if len(f.report.problems) > before || f.report.overflow {
		f.node.broken = true
		return nil, false
	}
	text, err := Marshal(value)
	if err != nil {
		f.reject("%v", err)
	}
	return text, err == nil
}

// Marshal is json.Marshal, except that it leaves <, > and & as they are.
func Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// untyped returns the value as maps, slices and scalars.
func (f Field) untyped() any {
	if f.node.flaw != "" {
		f.reject("%s", f.node.flaw)
		return nil
	}
	switch f.node.kind {
	case object:
		values := map[string]any{}
		for _, entry := range f.entries() {
			values[entry.key] = entry.untyped()
		}
		return values
	case list:
		values := make([]any, len(f.node.children))
		for i := range values {
			values[i] = f.Index(i).untyped()
		}
		return values
	case scalar:
		return f.untypedScalar()
	default:
		return nil
	}
}

// untypedScalar returns text, a boolean or a number.
func (f Field) untypedScalar() any {
	source := f.node.source
	// Kubernetes tools read YAML 1.1, in which these words are booleans unless quoted.
	unquoted := source.Style == 0
	switch {
	case unquoted && slices.Contains([]string{"y", "Y", "yes", "Yes", "YES", "on", "On", "ON"}, source.Value):
		return true
	case unquoted && slices.Contains([]string{"n", "N", "no", "No", "NO", "off", "Off", "OFF"}, source.Value):
		return false
	case !slices.Contains([]string{"!!int", "!!float", "!!bool"}, source.ShortTag()):
		return source.Value
	}
	var value any
	err := source.Decode(&value)
	number, isFloat := value.(float64)
	switch {
	case err != nil, math.IsNaN(number), math.IsInf(number, 0):
		f.reject("is not a value that JSON can hold; quote it if it is text")
		return nil
	case isFloat:
		return unsignedZero(number)
	}
	return value
}
