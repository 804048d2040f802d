package strict

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the most bytes that a text may have.
const MaxSize = 1 << 20

// Parse reads a text that holds one YAML or JSON document.
func Parse(text []byte) (Field, error) {
	documents, err := ParseAll(text)
	switch {
	case err != nil:
		return Field{}, err
	case len(documents) == 0:
		return newDocument(&node{line: 1}), nil
	case len(documents) > 1:
		return Field{}, problemAt(documents[1].line, "a second document begins here; a file holds only one")
	}
	return documents[0], nil
}

// ParseAll reads a text that holds any number of documents, and leaves out the empty ones.
func ParseAll(text []byte) ([]Field, error) {
	if len(text) > MaxSize {
		return nil, problemAt(0, "the text is larger than 1 MiB")
	}
	text, err := normalize(text)
	if err != nil {
		return nil, err
	}
	roots, err := syntaxTrees(text)
	if err != nil {
		return nil, err
	}
	var documents []Field
	var expansion expander
	for _, root := range roots {
		expanded, err := expansion.expand(root, 0)
		if err != nil {
			return nil, err
		}
		if expanded.kind != null || expanded.flaw != "" {
			documents = append(documents, newDocument(expanded))
		}
	}
	return documents, nil
}

// syntaxTrees returns the tree of each document in a text.
func syntaxTrees(text []byte) ([]*yaml.Node, error) {
	// The YAML parser knows neither JSON's \/ nor its surrogate pairs.
	if json.Valid(text) {
		root, err := parseJSON(text)
		return []*yaml.Node{root}, err
	}
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, syntaxProblem(text, err)
		}
		roots = append(roots, document.Content...)
	}
}
