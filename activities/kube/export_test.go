package kube

import "time"

// SetIdleTimeout must come before the first read of a cache.
func (c *Cluster) SetIdleTimeout(timeout time.Duration) { c.mirrors.idleTimeout = timeout }

// Watches counts the running watches.
func (c *Cluster) Watches() int {
	c.mirrors.mu.Lock()
	defer c.mirrors.mu.Unlock()
	return len(c.mirrors.running)
}
