// Package vitess is the tier kind that rolls a Vitess cluster, and the guard that lets other tier kinds stop its tablets.
//
// A planned reparent goes unnoticed only while the gates (the vtgate pods) buffer queries. So tablets and gates never roll
// together, a shard restarts one tablet at a time, and a primary restarts only after a reparent.
//
// Begin with survey.go. A survey has three parts, of which only the first does I/O:
//
//   - A source reads Kubernetes into a snapshot, which looks the same for vitess-operator (operator.go) and for plain
//     workloads (plain.go). An assessor asks vtctld and the gates about the few shards that matter right now.
//   - A follower says how far each move in flight has come (follow.go).
//   - A planner finds the first phase that is not complete, and offers its moves (planner.go). What a single shard allows
//     is decided in package shard.
//
// start.go begins a move, preview.go is the preflight, and guard.go applies the same rules to a drain or a workloads tier.
// protocol.go explains how a change passes through the operator.
package vitess
