package strict

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// jsonParser builds a YAML syntax tree, with lines, from valid JSON.
type jsonParser struct {
	text    []byte
	decoder *json.Decoder
	// offset is how much of the text has been read, and line is the line there.
	offset int64
	line   int
}

func parseJSON(text []byte) (*yaml.Node, error) {
	parser := jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	parser.decoder.UseNumber()
	return parser.value()
}

// value reads the next value or key.
func (p *jsonParser) value() (*yaml.Node, error) {
	token, err := p.decoder.Token()
	if err != nil {
		return nil, problemAt(p.line, "not valid JSON: %v", err)
	}
	p.line += bytes.Count(p.text[p.offset:p.decoder.InputOffset()], []byte("\n"))
	p.offset = p.decoder.InputOffset()
	value := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		return value, p.collection(value, token)
	case string:
		value.Value, value.Style = token, yaml.DoubleQuotedStyle
	case nil:
		value.Value = "null"
	default:
		value.Value = fmt.Sprint(token)
	}
	return value, nil
}

// collection reads the rest of an object or a list, up to and with its closing bracket.
func (p *jsonParser) collection(into *yaml.Node, opening json.Delim) error {
	into.Kind = yaml.SequenceNode
	if opening == '{' {
		into.Kind = yaml.MappingNode
	}
	for p.decoder.More() {
		child, err := p.value()
		if err != nil {
			return err
		}
		into.Content = append(into.Content, child)
	}
	_, err := p.decoder.Token()
	return err
}
