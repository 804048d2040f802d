// Package activities is where Stagger touches the world. It has what is the same for every tier kind: waiting,
// revalidating a move, locks, windows and freezes. The kinds themselves live in packages below it.
//
// Begin with Kind (kind.go), which is the contract of a tier kind. look.go turns its survey into the moves that may start
// now, and await.go and start.go are built on that. register.go lists every activity.
package activities
