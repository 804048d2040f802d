// Package strict decodes YAML and JSON into Go types. It is strict about meaning and kind about form, and reports all
// problems at once, each with its line and the path of its field.
package strict

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Problem is one reason to refuse a text.
type Problem struct {
	// Line counts from 1. It is 0 for a problem that has no place in the text.
	Line int `json:"line,omitempty"`
	// Path leads to the field: tiers[0].workloads.order.
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	text := p.Message
	if p.Path != "" {
		text = p.Path + ": " + text
	}
	if p.Line > 0 {
		text = fmt.Sprintf("line %d: %s", p.Line, text)
	}
	return text
}

// Problems is all that is wrong with a text, in the order of its lines.
type Problems []Problem

// Strings gives a line of text for each problem.
func (p Problems) Strings() []string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return lines
}

func (p Problems) Error() string { return strings.Join(p.Strings(), "\n") }

func problemAt(line int, format string, args ...any) Problems {
	return Problems{{Line: line, Message: printable(fmt.Sprintf(format, args...), 500)}}
}

// Quote shows a user's text in a message, shortened if it is long.
func Quote(text string) string { return fmt.Sprintf("%q", clip(text, 80)) }

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

func printable(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, clip(text, limit))
}

// Hint suggests the option that a misspelt word is nearest to, or lists the options if none is near.
func Hint(word string, options []string) string {
	if option, ok := Nearest(word, options); ok {
		return fmt.Sprintf("did you mean %q?", option)
	}
	return "use one of " + strings.Join(options, ", ")
}

// Nearest finds the option that a misspelt word is closest to, if any is close.
func Nearest(word string, options []string) (option string, near bool) {
	word = strings.ToLower(clip(word, 64))
	length := utf8.RuneCountInString(word)
	best := max(2, length/3) + 1
	for _, candidate := range options {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if min(length, len(lower)) >= 3 && (strings.HasPrefix(word, lower) || strings.HasPrefix(lower, word)) {
			distance = min(distance, 2)
		}
		if distance < best && distance < max(length, len(lower)) {
			option, near, best = candidate, true, distance
		}
	}
	return option, near
}
