package kube

import (
	"time"

	"stagger.dev/stagger/activities/kube/cache"
)

// SetIdleTimeout must come before the first read of a cache.
func (c *Cluster) SetIdleTimeout(timeout time.Duration) {
	c.mirrors = cache.NewMirrors(c.Settings.Name, source{c}, timeout)
	c.transport.wrote = c.mirrors.Expect
}

// Watches counts the running watches.
func (c *Cluster) Watches() int { return c.mirrors.Running() }
