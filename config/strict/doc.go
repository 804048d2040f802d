// Package strict decodes YAML and JSON into Go types. It refuses whatever could change the meaning, such as an unknown or a
// duplicate key, and forgives mere form, such as letter case or the encoding. It reports all problems at once, each with its
// line and the path of its field.
//
// Begin with [Field]. A caller goes through four stages:
//
//	root, err := strict.Parse(text)                           // the syntax
//	strict.Decode(root, &value, strict.Options{Tag: "json"})  // the types
//	root.Key("port").Refuse("must be from 1 to 65535")        // its own rules
//	problems := root.Problems()                               // all that the last two have found
package strict
