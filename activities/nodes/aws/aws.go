// Package aws is the provider for Auto Scaling groups.
//
// Begin with Provider.Read. It describes each group as an asg (describe.go, observe.go), and sets that against the goal's
// version (versions.go, target.go) and the group's journal, with no further I/O (judge.go, proof.go). AWS takes no
// preconditions, so each write opens a session, which reads the group afresh and enters the write in the journal before
// it is sent.
package aws

import (
	"context"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	"stagger.dev/stagger/activities/kube"
	"stagger.dev/stagger/activities/nodes/pool"
	"stagger.dev/stagger/config"
	"stagger.dev/stagger/config/plan"
	"stagger.dev/stagger/rollout"
)

const (
	idPrefix = "autoscalinggroup/"
	// readEvery is how long an answer from AWS serves surveys, unless a node comes or goes or the pool is written to.
	readEvery   = 3 * time.Second
	readTimeout = 30 * time.Second
)

// Provider implements pool.Provider. It is safe for concurrent use, and waits for AWS under no lock.
type Provider struct {
	// mu protects clients.
	mu        sync.Mutex
	clients   map[config.AWS]*clients
	snapshots snapshots
	lookups   lookups
}

var (
	_ pool.Preparer = (*Provider)(nil)
	_ pool.Surger   = (*Provider)(nil)
	_ pool.Balancer = (*Provider)(nil)
	_ pool.Cleaner  = (*Provider)(nil)
)

// New returns the provider. It reads no configuration until a plan has an aws pool.
func New() *Provider {
	return &Provider{clients: map[config.AWS]*clients{}}
}

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.AWS != nil }

// Check implements pool.Provider. AWS offers no dry run for the writes, so their permissions can't be checked.
func (*Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	need := kube.Need{Verbs: "get list watch create update delete", Resource: "configmaps", Namespace: scope.Cluster.LockNamespace}
	return scope.Cluster.Missing(ctx, need)
}

// Read implements pool.Provider.
func (p *Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	stored, err := journals(scope).List(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string]journal{}
	for _, object := range stored {
		byName[object.Name], err = decodeJournal(object)
		if err != nil {
			return nil, err
		}
	}
	journalOf := func(id string) journal { return byName[journalName(id)] }
	described, err := p.snapshots.get(ctx, questionOf(scope, stored), func() ([]*asg, error) {
		return p.observe(ctx, scope, journalOf)
	})
	if err != nil {
		return nil, err
	}
	groups := make([]pool.Group, len(described))
	for i, g := range described {
		t, err := targetOf(ctx, scope, g)
		if err != nil {
			return nil, err
		}
		t.local, err = g.readLocalTraffic(ctx, scope.Cluster)
		if err != nil {
			return nil, err
		}
		groups[i] = g.judge(scope, t, journalOf(g.id), time.Now())
	}
	return groups, nil
}

// targetOf returns what the request's goal asks of a group.
func targetOf(ctx context.Context, scope pool.Scope, g *asg) (target, error) {
	baseline, err := scope.Baseline(ctx, g.id)
	if err != nil {
		return target{}, err
	}
	return g.aim(scope, baseline)
}

// run identifies one run of a plan toward one goal.
func run(scope pool.Scope) string {
	request := scope.Request
	began := request.Began.UTC().Format(time.RFC3339Nano)
	return string(rollout.Pack([]string{request.Owner.ID, began, request.Tier.Name, fmt.Sprint(request.Goal.Undo)}))
}

// nodeKey is the instance ID in a provider ID such as aws:///us-west-2a/i-0abc. A node's name says nothing.
func nodeKey(providerID string) string {
	if !strings.HasPrefix(providerID, "aws://") {
		return ""
	}
	return path.Base(providerID)
}
