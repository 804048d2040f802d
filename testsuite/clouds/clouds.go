// Package clouds simulates what stands behind a sandbox's nodes: AWS, Cluster API, Karpenter, managed pools and bare
// metal. It follows their published protocols, and shares no code with the product.
//
// Begin with Cloud, which is what a test may ask of any of them. A new provider gets a simulation that embeds simulation.
package clouds

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stagger.dev/stagger/testsuite/sandbox"
)

// The labels of a simulated node. VersionLabel is the number of the machine template that it was made from.
const (
	PoolLabel    = "clouds.test/pool"
	VersionLabel = "clouds.test/version"
	SiteLabel    = "clouds.test/site"
)

// A Site is one test's share of a sandbox.
type Site struct {
	Cluster *sandbox.Cluster
	// Name is a namespace. It prefixes the site's cluster-wide names, and is its nodes' SiteLabel.
	Name string
	// Boot is how long a machine takes to join.
	Boot time.Duration
}

// A Pool describes a group of machines.
type Pool struct {
	Name string
	// Zones has the zone of each machine.
	Zones []string
}

// A Cloud is any of the simulations.
type Cloud interface {
	// AddPool creates a pool whose nodes are Ready at version 1. It returns the pool's entry in a plan.
	AddPool(pool Pool) string
	// Publish gives every pool a new version to roll to.
	Publish()
	// Break keeps further machines from joining, for a reason that the provider reports. An empty reason mends it.
	Break(reason string)
	// Spoil gives the nodes that boot from now on a flaw.
	Spoil(flaw Flaw)
	// Retired names the node of each machine that the provider was asked to replace, once for each time.
	Retired() []string
	// Machines counts the machines that exist, joined or not.
	Machines() int
}

// simulation is what the clouds have in common.
type simulation struct {
	Site
	tb testing.TB

	mu      sync.Mutex
	broken  string
	flaw    Flaw
	booting map[string]*boot
	retired []string
}

// Break implements Cloud.
func (s *simulation) Break(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = reason
}

// Retired implements Cloud.
func (s *simulation) Retired() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.retired)
}

// run calls reconcile, with the lock held, until the test ends. Like a controller, it tries again after an error.
func (s *simulation) run(every time.Duration, reconcile func(context.Context) error) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(every); ctx.Err() == nil; <-ticks {
			s.mu.Lock()
			err := errors.Join(reconcile(ctx), s.advanceBoots(ctx))
			s.mu.Unlock()
			if err != nil && ctx.Err() == nil {
				s.tb.Logf("simulated cloud: %v", err)
			}
		}
	})
	s.tb.Cleanup(func() {
		stop()
		running.Wait()
	})
}

// scoped makes a pool's name unique in the sandbox, and fit for Kubernetes.
func (s *simulation) scoped(pool string) string { return s.Name + "-" + strings.ToLower(pool) }

func (s *simulation) node(name, pool, zone, version string, more map[string]string) sandbox.Node {
	labels := map[string]string{SiteLabel: s.Name, PoolLabel: pool, VersionLabel: version}
	maps.Copy(labels, more)
	return sandbox.Node{Name: name, Zone: zone, Labels: labels}
}

func suffix() string { return strings.ToLower(rand.Text()[:6]) }
