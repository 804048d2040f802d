// Package cache keeps local copies of a cluster's objects, so that a survey costs no request.
//
// Begin with Cache, the handle that surveys read through. Behind each Scope is one mirror (mirror.go), which a feed keeps
// current by list and watch (feed.go). Observe tells a reader when what it has read changes.
//
// It stands in for client-go's informers, because it makes two promises that they don't. A read fails while the watch
// is broken, so that nothing is decided on stale data. And a read shows every write that this process made before it:
// the connection reports each one to Mirrors.Expect, and readers wait until the watch has caught up.
package cache
