package strict

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxProblems is how many problems of one document are reported.
	maxProblems = 100
	// notInList is the index of a field of an object.
	notInList = -1
)

// Field is a position in a document, whether or not anything is written there. Validation walks fields beside the decoded
// value, so that each problem gets its line and its path.
type Field struct {
	report *report
	parent *Field
	key    string
	// index is the position in a list, or notInList.
	index int
	// node is nil if the document does not have the field.
	node *node
	line int
}

// report collects the problems of one document. All its fields share it.
type report struct {
	problems Problems
	// overflow says that there were more than maxProblems.
	overflow bool
	// discreet is Options.Discreet.
	discreet bool
}

func newDocument(root *node) Field { return Field{report: &report{}, node: root, line: root.line} }

// Key is the field of that name in an object.
func (f Field) Key(name string) Field {
	var child *node
	if f.node != nil {
		child = f.node.byKey[name]
	}
	return f.child(name, notInList, child)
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
	// plainKey needs no quotes in a path.
	plainKey = regexp.MustCompile(`^[\w-]{1,63}$`)
	// harmlessKey may be shown in a discreet path. Any other key may be a credential in the wrong place.
	harmlessKey = regexp.MustCompile(`^[\w./ -]{1,80}$`)
)

// Path leads from the top of the document to the field.
func (f Field) Path() string {
	switch {
	case f.parent == nil:
		return ""
	case f.index != notInList:
		return fmt.Sprintf("%s[%d]", f.parent.Path(), f.index)
	case plainKey.MatchString(f.key):
		return strings.TrimPrefix(f.parent.Path()+"."+f.key, ".")
	case f.report.discreet && !harmlessKey.MatchString(f.key):
		return f.parent.Path() + "[…]"
	}
	return f.parent.Path() + "[" + Quote(f.key) + "]"
}

// Refuse records a problem with the field. It keeps silent if the field, a value directly in it or a value around it could
// not be decoded, since the problem may only follow from that one.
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

// reject records that the field's value can't be decoded.
func (f Field) reject(format string, args ...any) {
	f.node.broken = true
	if f.parent != nil {
		f.parent.node.incomplete = true
	}
	f.record(format, args...)
}

// record adds a problem to the report, whatever else is wrong with the field.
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
