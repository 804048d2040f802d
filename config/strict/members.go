package strict

import (
	"reflect"
	"strings"
)

// Member is a field of a struct, as documents name it.
type Member struct {
	Key string
	// Index is for reflect.Value.FieldByIndex.
	Index []int
	// Optional says that the tag has omitempty or omitzero.
	Optional bool
}

// Members lists the fields of a struct that have the tag, with those of embedded structs.
func Members(structure reflect.Type, tag string) []Member {
	var members []Member
	for _, field := range reflect.VisibleFields(structure) {
		key, flags, _ := strings.Cut(field.Tag.Get(tag), ",")
		if key != "" && key != "-" {
			members = append(members, Member{Key: key, Index: field.Index, Optional: strings.Contains(flags, "omit")})
		}
	}
	return members
}
