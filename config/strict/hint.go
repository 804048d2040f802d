package strict

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Hint suggests the option that a misspelt word is nearest to, or lists the options if none is near.
func Hint(word string, options []string) string {
	if option, ok := Nearest(word, options); ok {
		return fmt.Sprintf("did you mean %q?", option)
	}
	return "use one of " + strings.Join(options, ", ")
}

// Nearest finds the option that a misspelt word is closest to, if any is close: within two edits, or for a long word within
// a third of its length.
func Nearest(word string, options []string) (option string, near bool) {
	word = strings.ToLower(clip(word, 64))
	length := utf8.RuneCountInString(word)
	best := max(2, length/3) + 1
	for _, candidate := range options {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		// An abbreviation is close however much it leaves out, as Mon is to Monday.
		oneBeginsTheOther := strings.HasPrefix(word, lower) || strings.HasPrefix(lower, word)
		if oneBeginsTheOther && min(length, len(lower)) >= 3 {
			distance = min(distance, 2)
		}
		sharesALetter := distance < max(length, len(lower))
		if distance < best && sharesALetter {
			best = distance
			option, near = candidate, true
		}
	}
	return option, near
}
