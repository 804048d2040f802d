package strict

import (
	"slices"
	"strings"
)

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

// If makes a Choice.
func If(key string, set bool) Choice { return Choice{Key: key, Set: set} }

func keysOf(choices []Choice) string {
	keys := make([]string, len(choices))
	for i, choice := range choices {
		keys[i] = choice.Key
	}
	return strings.Join(keys, ", ")
}
