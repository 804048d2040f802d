package plan

import (
	"reflect"

	"stagger.dev/stagger/config/strict"
)

// oneOf lists the fields of an Owner of which a plan sets exactly one: the kinds of a Tier, or the providers of a Pool.
// They are found by their type, so that whoever adds one has no list to remember.
type oneOf[Owner, Option any] []strict.Member

// fieldsThatAre finds the fields of an Owner that implement the interface Option. Each must be a pointer.
func fieldsThatAre[Owner, Option any]() (fields oneOf[Owner, Option]) {
	owner := reflect.TypeFor[Owner]()
	for _, member := range strict.Members(owner, "json") {
		if owner.FieldByIndex(member.Index).Type.Implements(reflect.TypeFor[Option]()) {
			fields = append(fields, member)
		}
	}
	return fields
}

// chosen is a field of a oneOf that is set.
type chosen[Option any] struct {
	key    string
	option Option
}

// setIn returns the fields that are set, in the order of the struct. A valid owner has one.
func (o oneOf[Owner, Option]) setIn(owner Owner) (set []chosen[Option]) {
	fields := reflect.ValueOf(owner)
	for _, member := range o {
		if value := fields.FieldByIndex(member.Index); !value.IsNil() {
			set = append(set, chosen[Option]{key: member.Key, option: value.Interface().(Option)})
		}
	}
	return set
}

// requireOne refuses an owner unless exactly one of the fields is set.
func (o oneOf[Owner, Option]) requireOne(at strict.Field, owner Owner) {
	fields := reflect.ValueOf(owner)
	var choices []strict.Choice
	for _, member := range o {
		choices = append(choices, strict.If(member.Key, !fields.FieldByIndex(member.Index).IsNil()))
	}
	at.ExactlyOne(choices...)
}
