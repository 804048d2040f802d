package strict

import (
	"fmt"
	"strings"
	"unicode"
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

// problemAt makes one problem, which has no path.
func problemAt(line int, format string, args ...any) Problems {
	return Problems{{Line: line, Message: printable(fmt.Sprintf(format, args...), 500)}}
}

// Quote shows a user's text in a message, shortened if it is long.
func Quote(text string) string { return fmt.Sprintf("%q", clip(text, 80)) }

// clip shortens a text to about limit bytes, and splits no character.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// printable clips a text, and blanks whatever in it could drive a terminal.
func printable(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, clip(text, limit))
}
