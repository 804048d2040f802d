// Package config reads the settings: the worker's own configuration of clusters, endpoints and node actions.
//
// Begin with [Settings], and then [Load], which takes each value from a flag, else a variable, else the file. The connection
// to Temporal is not a setting: [Temporal] reads it as Temporal's own tools do. What users write for one rollout is in
// package plan.
//
// To add a setting, give its field a mapstructure tag. Unless it is inside a list, it gets a STAGGER_* variable. One
// whose key ends in File or Dir is a path, and is made absolute.
//
// No error of this package repeats a value, since any may be a credential in the wrong place.
package config
