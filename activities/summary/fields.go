package summary

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"stagger.dev/stagger/rollout"
)

// fieldKind says how a field is shown. The kinds are in the order of their interest.
type fieldKind int

const (
	image fieldKind = iota
	// harmless is a field whose values can be no secret.
	harmless
	// private is any other field. It is named without its values.
	private
	// restart is the annotation by which pods are restarted.
	restart
)

// difference is what one field goes from and to. A value is empty where the field is missing.
type difference struct {
	kind     fieldKind
	from, to string
}

// differences compares the two sides of a diff, and returns the fields that differ by their paths.
func differences(change rollout.Change) map[string]difference {
	found := map[string]difference{}
	for _, field := range fieldsOf(change.Before) {
		found[field.name()] = difference{kind: field.kind(), from: field.value}
	}
	for _, field := range fieldsOf(change.After) {
		found[field.name()] = difference{kind: field.kind(), from: found[field.name()].from, to: field.value}
	}
	for name, differs := range found {
		if differs.from == differs.to {
			delete(found, name)
		}
	}
	return found
}

// field is one value of an object. In its path, an item of a list goes by its name if it has one: "containers[app]".
type field struct {
	path  []string
	value string
}

// name leaves out the beginnings that most paths share, so that a workload's fields and those of its template read alike.
func (f field) name() string {
	name := strings.TrimPrefix(strings.Join(f.path, "."), "spec.template.")
	return strings.TrimPrefix(name, "spec.")
}

// kind goes by the last steps of the path, since a custom resource may keep anything further below a harmless name.
func (f field) kind() fieldKind {
	key, parent := f.step(0), f.step(1)
	isFreeForm := func(step string) bool {
		name, _, _ := strings.Cut(step, "[")
		return slices.Contains([]string{"data", "binaryData", "env", "extraEnv", "extraFlags", "annotations"}, name)
	}
	// A VitessCluster has its images under the names of its programs, and those of MySQL one step further down.
	namesVitessProgram := strings.HasPrefix(key, "vt") || strings.HasPrefix(key, "mysql")
	isVitessImage := namesVitessProgram && slices.Contains([]string{parent, f.step(2)}, "images")
	switch {
	case strings.HasSuffix(key, "/restartedAt"):
		return restart
	case slices.ContainsFunc(f.path, isFreeForm):
		return private
	case key == "image", isVitessImage && !slices.Contains(f.path, "values"):
		return image
	case slices.Contains([]string{"replicas", "version", "cordoned"}, key):
		return harmless
	case slices.Contains([]string{"labels", "limits", "requests", "strategy", "updateStrategy", "launchTemplate", "infrastructureRef"}, parent):
		return harmless
	}
	return private
}

// step returns a step of the path, counted from its end, or "".
func (f field) step(fromEnd int) string {
	if fromEnd >= len(f.path) {
		return ""
	}
	return f.path[len(f.path)-1-fromEnd]
}

// fieldsOf lists the values of a YAML document. One that can't be read has none.
func fieldsOf(text string) []field {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil || len(document.Content) == 0 {
		return nil
	}
	if root := document.Content[0]; root.Kind == yaml.MappingNode {
		return fieldsIn(root, nil)
	}
	return nil
}

func fieldsIn(node *yaml.Node, path []string) (fields []field) {
	switch {
	case node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			fields = append(fields, fieldsIn(pair[1], append(slices.Clone(path), pair[0].Value))...)
		}
	case isListOfObjects(node):
		for i, item := range node.Content {
			itemPath := slices.Clone(path)
			itemPath[len(path)-1] += fmt.Sprintf("[%s]", keyOf(item, i))
			fields = append(fields, fieldsIn(item, itemPath)...)
		}
	case node.Kind == yaml.SequenceNode:
		var values []string
		for _, item := range node.Content {
			values = append(values, item.Value)
		}
		fields = []field{{path, strings.Join(values, ", ")}}
	case node.Tag != "!!null" && !namesItsItem(path, node.Value):
		fields = []field{{path, node.Value}}
	}
	return fields
}

func isListOfObjects(node *yaml.Node) bool {
	return node.Kind == yaml.SequenceNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode
}

// keyOf is the name of an item of a list, or else its index.
func keyOf(item *yaml.Node, index int) string {
	for pair := range slices.Chunk(item.Content, 2) {
		if len(pair) == 2 && pair[0].Value == "name" {
			return pair[1].Value
		}
	}
	return strconv.Itoa(index)
}

// namesItsItem reports whether a value is only the name that its path has already.
func namesItsItem(path []string, value string) bool {
	last := len(path) - 1
	return last > 0 && path[last] == "name" && strings.HasSuffix(path[last-1], "["+value+"]")
}
