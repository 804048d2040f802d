// Package aws is the provider for Auto Scaling groups.
package aws

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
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
	// readEvery is how long an answer from AWS serves surveys, unless a node comes or goes or a journal changes.
	readEvery   = 3 * time.Second
	readTimeout = 30 * time.Second
)

// Provider implements pool.Provider, pool.Cloud and pool.Cleaner.
type Provider struct {
	mu        sync.Mutex
	clients   map[config.AWS]*clients
	snapshots map[string]snapshot
	// writes counts our writes to AWS. A snapshot that was begun before the latest is of no use.
	writes int
}

type snapshot struct {
	groups []*asg
	err    error
	at     time.Time
	// under is a digest of the cluster's nodes and journals at the time.
	under  uint64
	writes int
}

// New returns the provider. It reads no configuration until a plan has an aws pool.
func New() *Provider {
	return &Provider{clients: map[config.AWS]*clients{}, snapshots: map[string]snapshot{}}
}

// Serves implements pool.Provider.
func (*Provider) Serves(p plan.Pool) bool { return p.AWS != nil }

// Check implements pool.Provider. AWS offers no dry run for the writes, so their permissions can't be checked.
func (*Provider) Check(ctx context.Context, scope pool.Scope) ([]string, error) {
	return scope.Cluster.Missing(ctx, kube.Need{Verbs: "get list watch create update delete", Resource: "configmaps", Namespace: scope.Cluster.LockNamespace})
}

// Read implements pool.Provider.
func (p *Provider) Read(ctx context.Context, scope pool.Scope) ([]pool.Group, error) {
	stored, err := journals(scope).List(ctx)
	if err != nil {
		return nil, err
	}
	digest, byName := fnv.New64a(), map[string]journal{}
	for _, object := range stored {
		fmt.Fprint(digest, object.ResourceVersion)
		if byName[object.Name], err = decodeJournal(object); err != nil {
			return nil, err
		}
	}
	for _, node := range scope.Nodes.All {
		fmt.Fprint(digest, node.UID)
	}
	described, err := p.recent(ctx, scope, byName, digest.Sum64())
	if err != nil {
		return nil, err
	}
	groups := make([]pool.Group, len(described))
	for i, g := range described {
		t, err := targetOf(ctx, scope, g)
		if err != nil {
			return nil, err
		}
		groups[i] = g.judge(scope, t, byName[journalName(g.id)])
	}
	return groups, nil
}

// recent keeps errors too, so that surveys don't add to a throttle. No run of a plan uses another's snapshot: one that
// predates an edit of the launch template would find nothing to roll.
func (p *Provider) recent(ctx context.Context, scope pool.Scope, journals map[string]journal, under uint64) ([]*asg, error) {
	key := fmt.Sprint(run(scope), scope.Request.Cluster.Name, *scope.Pool.AWS)
	p.mu.Lock()
	maps.DeleteFunc(p.snapshots, func(_ string, s snapshot) bool { return time.Since(s.at) >= readEvery || s.writes != p.writes })
	s, found := p.snapshots[key]
	writes := p.writes
	p.mu.Unlock()
	if found && (s.under == under || s.err != nil) {
		return s.groups, s.err
	}
	s = snapshot{at: time.Now(), under: under, writes: writes}
	s.groups, s.err = p.describe(ctx, scope, scope.Pool.AWS, func(id string) journal { return journals[journalName(id)] })
	if ctx.Err() == nil {
		p.mu.Lock()
		p.snapshots[key] = s
		p.mu.Unlock()
	}
	return s.groups, s.err
}

func (p *Provider) describe(ctx context.Context, scope pool.Scope, wanted *plan.AWSPool, journalOf func(id string) journal) ([]*asg, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	c, err := p.connect(ctx, scope)
	if err != nil {
		return nil, err
	}
	groups, err := c.find(ctx, wanted)
	for _, g := range groups {
		if err := c.complete(ctx, g, journalOf(g.id)); err != nil {
			return nil, err
		}
	}
	return groups, err
}

// wrote makes the next survey ask AWS.
func (p *Provider) wrote() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes++
}

// A session is a group as read afresh for a write.
type session struct {
	*clients
	*asg
	scope   pool.Scope
	journal journal
}

func (p *Provider) open(ctx context.Context, scope pool.Scope, id string) (s session, err error) {
	s = session{scope: scope}
	if s.journal, _, err = liveJournal(ctx, scope, id); err != nil {
		return s, err
	}
	_, name, _ := strings.Cut(strings.TrimPrefix(id, idPrefix), "/")
	groups, err := p.describe(ctx, scope, &plan.AWSPool{AutoScalingGroup: name}, func(string) journal { return s.journal })
	if err != nil {
		return s, err
	}
	s.asg = groups[0]
	s.clients, err = p.connect(ctx, scope)
	return s, err
}

func (s session) enter(ctx context.Context, edit func(*journal)) error {
	return enter(ctx, s.scope, s.id, edit)
}

func targetOf(ctx context.Context, scope pool.Scope, g *asg) (target, error) {
	if !scope.Request.Goal.Undo {
		return g.forward(scope.Pool.AWS.LaunchTemplateVersion), nil
	}
	baseline, err := scope.Baseline(ctx, g.id)
	if baseline == nil {
		return g.forward(""), err
	}
	return g.backward(scope.Pool.AWS.LaunchTemplateVersion, baseline)
}

// run identifies one run of a plan toward one goal.
func run(scope pool.Scope) string {
	request := scope.Request
	return string(rollout.Pack([]string{request.Owner.ID, request.Began.UTC().Format(time.RFC3339Nano), request.Tier.Name, fmt.Sprint(request.Goal.Undo)}))
}

// nodeKey is the instance ID in a provider ID such as aws:///us-west-2a/i-0abc. A node's name says nothing.
func nodeKey(providerID string) string {
	if !strings.HasPrefix(providerID, "aws://") {
		return ""
	}
	return path.Base(providerID)
}
