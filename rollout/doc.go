// Package rollout is the pure core of Stagger: goals, moves, claims, admission and the status document.
//
// Begin with Survey (survey.go), which a tier kind makes of a cluster, and Move (move.go), which it offers. Admit
// (admit.go) picks the moves that may start, and Cursor (cursor.go) is what the engine remembers between two surveys.
// Nothing here does I/O or reads the clock.
//
// Its types are also the messages between workflows and activities. They are stored in workflow histories as JSON, so
// fields may be added, but never renamed or given another meaning.
package rollout
