// Package changes writes to Kubernetes objects so that each write can be undone.
//
// Every write is an Operation. It is stored as an Entry in the rollback record before the object is touched, and followed
// by a Receipt. An object's entries and receipts are its History, from which a survey tells what has been applied, whether
// somebody else has changed the object since, and what a rollback still has to do.
//
// Begin with history.go and due.go, which decide and do no I/O. A Ledger reads the histories, and its Do (do.go) carries
// an operation out. DryRun and Ledger.Preflight show what an Edit would do. manifest.go writes a whole object.
package changes
