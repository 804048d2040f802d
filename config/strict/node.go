package strict

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// maxWeight bounds a text with its aliases expanded. A value weighs nodeWeight and a byte for each of its own.
	maxWeight  = 2 * MaxSize
	nodeWeight = 4
)

// kind is the shape of a value.
type kind int

const (
	null kind = iota
	scalar
	list
	object
)

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "an object"}[k]
}

// node is a value with its aliases and merge keys expanded.
type node struct {
	kind kind
	line int
	// source is the scalar as it was written.
	source *yaml.Node
	// children are a list's items, or an object's values in the order written, duplicates included.
	children []*node
	// key is the name under which an object holds the node. The node's line is then the key's.
	key   string
	byKey map[string]*node
	// flaw is a problem that waits to be reported with the node's path.
	flaw string
	// broken marks a value that could not be decoded, and incomplete the value that holds it.
	broken, incomplete bool
}

// expander turns syntax trees into nodes. It weighs all that it makes, since aliases let a small text grow without bound.
type expander struct{ weight int }

// expand makes the node of a value, with a copy of its own of whatever an alias refers to.
func (e *expander) expand(source *yaml.Node, depth int) (*node, error) {
	if depth > maxDepth {
		return nil, problemAt(source.Line, "nested more than %d levels deep", maxDepth)
	}
	if source.Kind == yaml.AliasNode {
		return e.expand(source.Alias, depth+1)
	}
	e.weight += nodeWeight + len(source.Value)
	if e.weight > maxWeight {
		return nil, problemAt(source.Line, "too many values, counting each use of an alias")
	}
	n := &node{line: source.Line}
	tag := source.ShortTag()
	if !slices.Contains([]string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}, tag) {
		n.flaw = "YAML tags are not supported; quote a value that begins with !"
	}
	switch {
	case source.Kind == yaml.MappingNode:
		return n, e.object(n, source, depth)
	case source.Kind == yaml.SequenceNode:
		return n, e.list(n, source, depth)
	case tag != "!!null":
		n.kind = scalar
		n.source = source
	}
	return n, nil
}

func (e *expander) list(n *node, source *yaml.Node, depth int) error {
	n.kind = list
	for _, item := range source.Content {
		child, err := e.expand(item, depth+1)
		if err != nil {
			return err
		}
		n.children = append(n.children, child)
	}
	return nil
}

func (e *expander) object(n *node, source *yaml.Node, depth int) error {
	n.kind = object
	n.byKey = map[string]*node{}
	var merged *node
	for pair := range slices.Chunk(source.Content, 2) {
		key, err := e.expand(pair[0], depth+1)
		if err != nil {
			return err
		}
		if key.kind != scalar {
			return problemAt(pair[0].Line, "a key must be text, not %s; is a {{ template }} left unfilled?", key.kind)
		}
		value, err := e.expand(pair[1], depth+1)
		if err != nil {
			return err
		}
		value.key = key.source.Value
		value.line = pair[0].Line
		switch {
		case pair[0].Tag != "!!merge":
			n.add(value)
		case merged != nil:
			return problemAt(value.line, "duplicate key <<; merge several objects as <<: [*a, *b]")
		default:
			merged = value
		}
	}
	return n.merge(merged)
}

// add appends a value to an object. Of two values with one key, byKey keeps the first.
func (n *node) add(child *node) {
	n.children = append(n.children, child)
	if n.byKey[child.key] == nil {
		n.byKey[child.key] = child
	}
}

// merge adds what the object lacks from the value of its << key, where an earlier object wins.
func (n *node) merge(merged *node) error {
	if merged == nil {
		return nil
	}
	sources := []*node{merged}
	if merged.kind == list {
		sources = merged.children
	}
	for _, source := range sources {
		if source.kind != object {
			return problemAt(merged.line, "<< merges objects, not %s", source.kind)
		}
		lacking := slices.DeleteFunc(source.children, func(child *node) bool { return n.byKey[child.key] != nil })
		for _, child := range lacking {
			n.add(child)
		}
	}
	return nil
}
