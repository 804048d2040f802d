// Package rollout is the pure core of Stagger: goals, moves, claims, admission and the status document.
//
// Its types are also the messages between workflows and activities. They are stored in workflow histories as JSON, so
// fields may be added, but never renamed or given another meaning.
package rollout
