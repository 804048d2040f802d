package strict

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxProblems = 100

// Field is a place in a document, whether or not anything is written there. Validation walks fields beside the decoded
// value, so that each problem gets its line and its path.
type Field struct {
	report *report
	parent *Field
	key    string
	// index is the place in a list, or -1 in an object.
	index int
	node  *node
	line  int
}

type report struct {
	problems Problems
	overflow bool
	discreet bool
}

func newDocument(root *node) Field { return Field{report: &report{}, node: root, line: root.line} }

// Key is the field of that name in an object.
func (f Field) Key(name string) Field {
	var child *node
	if f.node != nil {
		child = f.node.byKey[name]
	}
	return f.child(name, -1, child)
}

// Index is an item of a list.
func (f Field) Index(i int) Field {
	var child *node
	if f.node != nil && f.node.kind == list && i < len(f.node.children) {
		child = f.node.children[i]
	}
	return f.child("", i, child)
}

func (f Field) child(key string, index int, n *node) Field {
	child := Field{report: f.report, parent: &f, key: key, index: index, node: n, line: f.line}
	if n != nil {
		child.line = n.line
	}
	return child
}

// Written reports whether the document gives the field a value, be it zero or empty.
func (f Field) Written() bool { return f.node != nil && f.node.kind != null }

// Line is the line of the field or, if it is not written, of the nearest one that holds it.
func (f Field) Line() int { return f.line }

var (
	plainKey    = regexp.MustCompile(`^[\w-]{1,63}$`)
	harmlessKey = regexp.MustCompile(`^[\w./ -]{1,80}$`)
)

// Path leads from the top of the document to the field.
func (f Field) Path() string {
	switch {
	case f.parent == nil:
		return ""
	case f.index >= 0:
		return fmt.Sprintf("%s[%d]", f.parent.Path(), f.index)
	case plainKey.MatchString(f.key):
		return strings.TrimPrefix(f.parent.Path()+"."+f.key, ".")
	case f.report.discreet && !harmlessKey.MatchString(f.key):
		return f.parent.Path() + "[…]"
	}
	return f.parent.Path() + "[" + Quote(f.key) + "]"
}

// Refuse records a problem with the field, unless it may only follow from a value that could not be decoded.
func (f Field) Refuse(format string, args ...any) {
	if f.node != nil && f.node.incomplete {
		return
	}
	for at := &f; at != nil; at = at.parent {
		if at.node != nil && at.node.broken {
			return
		}
	}
	f.record(format, args...)
}

// Choice is one of several fields that exclude each other.
type Choice struct {
	Key string
	Set bool
}

// ExactlyOne refuses an object unless exactly one of the choices is set.
func (f Field) ExactlyOne(choices ...Choice) {
	if !slices.ContainsFunc(choices, func(c Choice) bool { return c.Set }) {
		f.Refuse("needs one of %s", keysOf(choices))
	}
	f.AtMostOne(choices...)
}

// AtMostOne refuses an object in which more than one of the choices is set.
func (f Field) AtMostOne(choices ...Choice) {
	set := slices.DeleteFunc(slices.Clone(choices), func(c Choice) bool { return !c.Set })
	if len(set) > 1 {
		f.Key(set[1].Key).Refuse("can't be combined with %s; give only one of %s", set[0].Key, keysOf(choices))
	}
}

// If is a Choice.
func If(key string, set bool) Choice { return Choice{Key: key, Set: set} }

func keysOf(choices []Choice) string {
	keys := make([]string, len(choices))
	for i, choice := range choices {
		keys[i] = choice.Key
	}
	return strings.Join(keys, ", ")
}

// reject records that the field's value can't be decoded.
func (f Field) reject(format string, args ...any) {
	f.node.broken = true
	if f.parent != nil {
		f.parent.node.incomplete = true
	}
	f.record(format, args...)
}

func (f Field) record(format string, args ...any) {
	if len(f.report.problems) == maxProblems {
		f.report.overflow = true
		return
	}
	problem := problemAt(f.line, format, args...)[0]
	problem.Path = clip(f.Path(), 500)
	f.report.problems = append(f.report.problems, problem)
}

// Problems returns what has been recorded in the field's whole document.
func (f Field) Problems() Problems {
	problems := slices.Clone(f.report.problems)
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	if f.report.overflow {
		problems = append(problems, Problem{Message: "there are more problems; fix these first"})
	}
	return problems
}
